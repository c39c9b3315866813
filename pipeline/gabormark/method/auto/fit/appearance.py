"""Each landmark's complex mixture, fitted in parallel, and the background's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gabormark.method.auto.appearance import Appearance, unit_jets
from gabormark.method.auto.fit.augmentation import Augmented, Objects, complex_noise
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.mixtures.em import fit_em
from gabormark.method.mixtures.mixture import Mixture
from gabormark.method.models.workspace import Shelf, Workspace

_WAVELENGTHS = 0.2, 0.4, 0.8
_ORIENTATIONS = 4  # a mixture's cost and parameters grow with their square
_CONTRAST_FLOOR = 0.25  # grey levels
_JITTER = 0.02  # radii
_SHRINKAGE = 0.3
_EM_STEPS = 6
_OBJECTS_A_COMPONENT = 400  # with fewer, components learn individuals
_MOST_COMPONENTS = 3
_BACKGROUND_COMPONENTS = 4


def fit_appearances(
    like: Stencil, objects: Objects, views: Sequence[Augmented], seed: int, workspace: Workspace
) -> tuple[list[Appearance], tuple[Confidence, ...]]:
    """One without each fold, and last, one of all the data; and each landmark's confidence."""
    stencil = replace(
        like, wavelengths=_WAVELENGTHS, orientations=_ORIENTATIONS, contrast_floor=_CONTRAST_FLOOR
    )
    layout, shelf = objects.layout, workspace.shelf
    around = list(workspace.map(_sample, views, stencil, layout, seed, shelf, description="Sampling jets"))
    (background,) = workspace.map(
        _fit, [np.concatenate(around)], _BACKGROUND_COMPONENTS, seed, description="Background"
    )
    folds = np.concatenate([np.full(len(part.truth), part.fold) for part in views])
    learns = folds != np.arange(objects.batches[-1].fold + 2)[:, None]
    jobs = enumerate(~np.concatenate([part.hidden for part in views]).T)
    components = min(_MOST_COMPONENTS, objects.count // _OBJECTS_A_COMPONENT + 1)
    arguments = [part.batch for part in views], learns, components, seed, shelf
    fitted = workspace.map(_fit_landmark, list(jobs), *arguments, description="Fitting mixtures")
    mixtures, confidences = zip(*fitted, strict=True)
    return [Appearance(stencil, own, background) for own in zip(*mixtures, strict=True)], confidences


def _sample(views: Augmented, stencil: Stencil, layout: Layout, seed: int, shelf: Shelf) -> np.ndarray:
    """Shelve the jets at the labels, and return jets from anywhere on and around the objects."""
    random, count = np.random.default_rng([seed, views.batch]), len(views.truth)
    view = views.into(read_crops(shelf, views.batch))

    def near(points: np.ndarray, deviation: float) -> np.ndarray:
        noise = complex_noise(random, points.size, deviation).reshape(points.shape)
        return (points + noise).astype(np.complex64)

    labels = near(views.truth[:, : layout.landmarks], _JITTER)
    shelf.put(f"samples/{views.batch}", unit_jets(stencil, view, labels, layout.fit(views.truth)[1])[0])
    turns = np.exp(2j * np.pi * random.random(count)).astype(np.complex64)
    return unit_jets(stencil, view, near(random.choice(layout.mean, (count, 1)), 0.3), turns)[0][:, 0]


def _fit_landmark(
    job: tuple[int, np.ndarray],
    batches: list[int],
    learns: np.ndarray,
    components: int,
    seed: int,
    shelf: Shelf,
) -> tuple[list[Mixture], Confidence]:
    """Confidence comes from held-out jets: a mixture's own draws can be far more or less typical."""
    landmark, shown = job
    jets = np.concatenate([shelf.get(f"samples/{batch}")[:, landmark] for batch in batches])
    # A landmark may be shown in one fold only.
    mixtures = [_fit(jets[own & shown if (own & shown).any() else own], components, seed) for own in learns]
    held_out = ~learns & (shown if shown.any() else True)
    scores = [mixture.log_density(jets[own]) for mixture, own in zip(mixtures, held_out, strict=True)]
    return mixtures, Confidence.of_scores(np.concatenate(scores))


def _fit(jets: np.ndarray, components: int, seed: int) -> Mixture:
    return fit_em(jets, components, shrinkage=_SHRINKAGE, seed=seed, iterations=_EM_STEPS)
