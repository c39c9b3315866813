"""Augmented views of the crops. Nothing is redrawn: each view is a map from its own plane into the frame."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.stencil import Sites
from gabormark.learn.objects.batches import Batch
from gabormark.learn.objects.crops import Cropped
from gabormark.learn.objects.support import with_support
from gabormark.locate.objects.cascade import View
from gabormark.locate.objects.layout import Layout

Mirror = tuple[complex, np.ndarray]

_STRETCH = 0.04


@dataclass(frozen=True, eq=False)
class Views:
    """A point z of a view lies at a + b·z + c·conj(z) in its frame, for its row (a, b, c) of `maps`.

    `truth`, (N, points), is the labelled shape in the view, in about the standard pose.
    """

    batch: int
    fold: int
    crops: np.ndarray
    maps: np.ndarray
    truth: np.ndarray
    hidden: np.ndarray

    def into(self, pyramid: Pyramid) -> View:
        origin, straight, mirrored = self.maps.T[..., None]

        def view(points: np.ndarray, poses: np.ndarray) -> Sites:
            axes = poses[:, None] * np.array([1, 1j], np.complex64)
            places = origin + straight * points + mirrored * points.conj()
            return Sites(pyramid, self.crops, places, straight * axes + mirrored * axes.conj())

        return view

    def __getitem__(self, rows: np.ndarray | slice) -> "Views":
        return replace(
            self,
            crops=self.crops[rows],
            maps=self.maps[rows],
            truth=self.truth[rows],
            hidden=self.hidden[rows],
        )


def make_views(
    batch: Batch,
    cropped: Cropped,
    layout: Layout,
    mirror: Mirror | None,
    copies: float,
    covered_share: float,
    random: np.random.Generator,
    stretch: float = _STRETCH,
) -> Views:
    """About `copies` views of each object, of which half are mirrored if there is a `mirror`."""
    plain, covered = batch.objects, len(cropped.objects) - batch.objects
    total = ceil(copies * plain)
    from_covered = round(total * covered_share) if covered else 0
    crops = np.concatenate(
        [np.arange(total - from_covered) % plain, plain + np.arange(from_covered) % max(covered, 1)]
    )
    objects, hidden = cropped.objects[crops], cropped.hidden[crops]
    centres, poses = batch.usable("centres")[objects], batch.usable("poses")[objects]
    standard = (batch.usable("shapes")[objects] - centres[:, None]) / poses[:, None]
    skews = complex_noise(random, len(crops), stretch)
    straight, mirrored = poses.copy(), poses * skews
    if mirror:
        turn, pairs = mirror
        flipped = random.permutation(len(crops)) % 2 == 1
        standard[flipped], hidden[flipped] = (
            turn * standard[flipped][:, pairs].conj(),
            hidden[flipped][:, pairs],
        )
        straight[flipped], mirrored[flipped] = (poses * turn * skews.conj())[flipped], (poses * turn)[flipped]
    landmarks = layout.landmarks
    shapes = with_support(standard, layout.mean[:landmarks], layout.mean[landmarks:])
    truth = (shapes - skews[:, None] * shapes.conj()) / (1 - abs(skews[:, None]) ** 2)
    maps = np.stack([centres, straight, mirrored], axis=1)
    return Views(
        batch.number, batch.fold, crops, maps.astype(np.complex64), truth.astype(np.complex64), hidden
    )


def complex_noise(random: np.random.Generator, count: int, deviation: float | complex) -> np.ndarray:
    """A complex `deviation` gives the real and the imaginary parts their own."""
    spread = deviation if isinstance(deviation, complex) else complex(deviation, deviation)
    return random.normal(0, spread.real, count) + 1j * random.normal(0, spread.imag, count)
