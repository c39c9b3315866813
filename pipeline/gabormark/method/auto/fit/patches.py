"""The network's examples: the Gabor channels of patches, which wait on the shelf as bytes."""

from dataclasses import dataclass

import numpy as np

from gabormark.method.auto.detector import Detector
from gabormark.method.auto.fit.augmentation import Augmented, complex_noise
from gabormark.method.auto.fit.cascade import starting_shapes
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.fit.degradation import degraded
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.network import Patch
from gabormark.method.gabor.dense import CHANNELS
from gabormark.method.gabor.view import View
from gabormark.method.models.workspace import Shelf

QUANTUM = 1 / 40  # of a channel, for each step of a byte

_BLOCK = 64
_REVERSED, _MILD = 0.2, 0.6  # shares of the copies of mistakes
_REFINED_SHARE = 0.3
_JITTER, _MISTAKES_JITTER = 0.02, 0.04  # radii
_ASTRAY = 0.15  # radii from the label, on average


@dataclass(frozen=True, eq=False)
class ShelvedPatches:
    """`positive` has an entry for each of the patches that are on the shelf as `name`. They were `mined`
    from scenes, or else drawn from copies of the objects.
    """

    name: str
    fold: int
    positive: np.ndarray
    mined: bool


def shelve_patches(shelf: Shelf, name: str, patch: Patch, patches: np.ndarray) -> None:
    channels = np.empty((len(patches), patch.rows - 1, patch.columns - 1, CHANNELS), np.int8)
    for block in (slice(start, start + _BLOCK) for start in range(0, len(patches), _BLOCK)):
        channels[block] = np.rint(patch.channels(patches[block]) / QUANTUM).clip(-127, 127)
    shelf.put(name, channels)


def copies_of_mistakes(
    patch: Patch, view: View, layout: Layout, shapes: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A patch for each shape, (N, points): a little astray, degraded, and some mirrored or reversed.

    The objects come in thousands of copies. A mistake that came once would only be learned by heart.
    """
    centres, poses = (fitted[:, None] for fitted in layout.fit(shapes))
    shifts, turns, slants = complex_noise(random, 3 * len(shapes), _MISTAKES_JITTER).reshape(3, -1, 1)
    moved = centres + (shapes - centres) * np.exp(turns) + poses * (shifts + slants * layout.mean.conj())
    copies = patch.draw(view, layout, moved.astype(np.complex64))
    copies[::2] = copies[::2, :, ::-1]
    for copy in copies:
        grey = ~copy if random.random() < _REVERSED else copy
        copy[:] = degraded(grey, max(copy.shape) / 3, random, mild=random.random() < _MILD)
    return copies


def patches_of_views(
    job: tuple[Augmented, Detector], patch: Patch, seed: int, shelf: Shelf
) -> ShelvedPatches:
    """Refining costs more than drawing, so most shapes are the labels, a little astray."""
    (views, detector), layout = job, job[1].layout
    random, crops = np.random.default_rng([seed, views.batch]), read_crops(shelf, views.batch)
    noise = complex_noise(random, len(views.truth) * layout.landmarks, _JITTER).reshape(-1, layout.landmarks)
    centres, poses = layout.fit(views.truth)
    moved = starting_shapes(views, layout, random, spread=0.3) - layout.placed(centres, poses)
    shapes = (views.truth + moved + noise @ layout.carry).astype(np.complex64)
    rows = np.flatnonzero(random.random(len(shapes)) < _REFINED_SHARE)
    refined, view = starting_shapes(views[rows], layout, random), views[rows].into(crops)
    for stage in detector.stages if len(rows) else ():
        refined = stage(view, refined)[0]
    near = abs(refined - views.truth[rows]).mean(axis=1) < _ASTRAY
    shapes[rows[near]] = refined[near]
    name = f"objects/{views.batch}/patches"
    shelve_patches(shelf, name, patch, patch.draw(views.into(crops), layout, shapes))
    return ShelvedPatches(name, views.fold, views.kinds != Kind.ERASED, mined=False)
