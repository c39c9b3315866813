"""Each landmark's mixture and visibility classifier, fitted in parallel, and the background's mixture."""

from collections.abc import Sequence

import numpy as np

from gabormark.densities.confidence import Confidence
from gabormark.densities.em import fit_em
from gabormark.densities.mixture import Mixture
from gabormark.gabor.stencil import Stencil
from gabormark.learn.objects.crops import read_crops
from gabormark.learn.objects.logistic import NO_FOLD, Samples, fit_logistic
from gabormark.learn.objects.views import Views, complex_noise
from gabormark.learn.workspace import Shelf, Workspace
from gabormark.locate.objects.appearance import Appearance, observe
from gabormark.locate.objects.layout import Layout

_JITTER = 0.02  # radii
_SHRINKAGE = 0.03
_OBJECTS_A_COMPONENT = 60
_MOST_COMPONENTS = 3
_BACKGROUND_COMPONENTS = 4
_BACKGROUND_SAMPLES = 4000
_LANDMARKS_A_TASK = 4
_VISIBLE_ODDS = 2.5  # in log odds: a landmark is more often seen than covered


def fit_appearance(
    stencil: Stencil, layout: Layout, views: Sequence[Views], objects: int, seed: int, workspace: Workspace
) -> Appearance:
    shelf = workspace.shelf
    around = np.concatenate(
        list(workspace.map(_sample, views, stencil, layout, seed, shelf, description="Sampling jets"))
    )
    around = around[:: len(around) // _BACKGROUND_SAMPLES + 1]
    background = fit_em(around, _BACKGROUND_COMPONENTS, shrinkage=_SHRINKAGE, seed=seed, iterations=10)
    groups = [
        range(start, min(start + _LANDMARKS_A_TASK, layout.landmarks))
        for start in range(0, layout.landmarks, _LANDMARKS_A_TASK)
    ]
    hidden = np.concatenate([part.hidden for part in views])
    components = min(_MOST_COMPONENTS, objects // _OBJECTS_A_COMPONENT + 1)
    arguments = [part.batch for part in views], hidden, components, seed, shelf
    fits = [
        fit
        for group in workspace.map(_fit, groups, *arguments, description="Fitting mixtures")
        for fit in group
    ]
    mixtures, confidences, visibility = zip(*fits, strict=True)
    return Appearance(stencil, mixtures, background, confidences, np.stack(visibility))


def _sample(views: Views, stencil: Stencil, layout: Layout, seed: int, shelf: Shelf) -> np.ndarray:
    """Shelve the landmarks' jets and features, and return jets from anywhere on and around the objects."""
    random, view = np.random.default_rng([seed, views.batch]), views.into(read_crops(shelf, views.batch))
    points, poses = views.truth[:, : layout.landmarks], layout.fit(views.truth)[1]
    points = points + complex_noise(random, points.size, _JITTER).reshape(points.shape).astype(np.complex64)
    jets, _, features = observe(stencil, view(points, poses))
    shelf.put(f"samples/{views.batch}/jets", jets)
    shelf.put(f"samples/{views.batch}/features", features)
    places = random.choice(layout.mean, (len(poses), 2)) + complex_noise(random, 2 * len(poses), 0.3).reshape(
        -1, 2
    )
    turns = np.exp(2j * np.pi * random.random(len(poses)))
    return observe(stencil, view(places.astype(np.complex64), turns.astype(np.complex64)))[0].reshape(
        2 * len(poses), -1
    )


def _fit(
    landmarks: range, batches: list[int], hidden: np.ndarray, components: int, seed: int, shelf: Shelf
) -> list[tuple[Mixture, Confidence, np.ndarray]]:
    jets = np.concatenate([shelf.get(f"samples/{batch}/jets")[:, landmarks] for batch in batches])
    features = np.concatenate([shelf.get(f"samples/{batch}/features")[..., landmarks] for batch in batches])
    features = np.pad(features, ((0, 0), (0, 1), (0, 0)), constant_values=1)
    fits = []
    for column, landmark in enumerate(landmarks):
        shown = ~hidden[:, landmark] | hidden[:, landmark].all()
        mixture = fit_em(jets[shown, column], components, shrinkage=_SHRINKAGE, seed=seed, iterations=10)
        fits.append(
            (mixture, Confidence.of_mixture(mixture, seed), _visibility(features[..., column], shown))
        )
    return fits


def _visibility(features: np.ndarray, shown: np.ndarray) -> np.ndarray:
    samples = Samples.joined([Samples.of(features[shown == side], side, NO_FOLD) for side in (True, False)])
    weights = fit_logistic(samples, 0, 0.01)[0]
    weights[-1] += _VISIBLE_ODDS
    return weights
