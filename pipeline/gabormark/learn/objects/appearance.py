"""Each landmark's mixture and visibility classifier, fitted in parallel, and the background's mixture."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gabormark.densities.confidence import Confidence
from gabormark.densities.em import fit_em
from gabormark.densities.mixture import Mixture
from gabormark.gabor.stencil import Stencil
from gabormark.learn.objects.crops import read_crops
from gabormark.learn.objects.logistic import NO_FOLD, Samples, fit_logistic
from gabormark.learn.objects.regression import starting_shapes
from gabormark.learn.objects.views import Views, complex_noise
from gabormark.learn.workspace import Shelf, Workspace
from gabormark.locate.objects.appearance import Appearance, Visibility, local_features, unit_jets
from gabormark.locate.objects.chain import Chain

_WAVELENGTHS = 0.2, 0.4, 0.8
_JITTER = 0.02  # radii
_SHRINKAGE = 0.03
_EM_STEPS = 10
_OBJECTS_A_COMPONENT = 60
_MOST_COMPONENTS = 3
_BACKGROUND_COMPONENTS = 4
_LANDMARKS_A_TASK = 4
_PENALTY = 0.005
_VISIBLE_ODDS = 2.3  # in log odds: a landmark is more often seen than covered


def fit_appearance(
    chains: Sequence[Chain], views: Sequence[Views], objects: int, seed: int, workspace: Workspace
) -> tuple[Appearance, Visibility]:
    finest, landmarks = chains[0].stages[-1].look.stencil, range(chains[0].layout.landmarks)
    stencil = replace(finest, wavelengths=_WAVELENGTHS)
    detail = replace(finest, wavelengths=(*finest.wavelengths, 2 * finest.wavelengths[-1]))
    jobs, shelf = [(part, chains[part.fold]) for part in views], workspace.shelf
    around = list(workspace.map(_sample, jobs, stencil, detail, seed, shelf, description="Sampling jets"))
    (background,) = workspace.map(_fit_background, [np.concatenate(around)], seed, description="Background")
    groups = [landmarks[start : start + _LANDMARKS_A_TASK] for start in landmarks[::_LANDMARKS_A_TASK]]
    hidden = np.concatenate([part.hidden for part in views])
    components = min(_MOST_COMPONENTS, objects // _OBJECTS_A_COMPONENT + 1)
    arguments = [part.batch for part in views], hidden, components, seed, shelf
    fits = workspace.map(_fit_landmarks, groups, *arguments, description="Fitting mixtures")
    mixtures, confidences, weights = zip(*(fit for group in fits for fit in group), strict=True)
    return Appearance(stencil, mixtures, background, confidences), Visibility(detail, np.stack(weights))


def _sample(
    job: tuple[Views, Chain], stencil: Stencil, detail: Stencil, seed: int, shelf: Shelf
) -> np.ndarray:
    """Shelve the jets at the labels, and the features where the cascade ends, which a cover draws astray.
    Returns jets from anywhere on and around the objects.
    """
    views, chain = job
    layout, random = chain.layout, np.random.default_rng([seed, views.batch])
    view, count = views.into(read_crops(shelf, views.batch)), len(views.truth)

    def near(points: np.ndarray, deviation: float) -> np.ndarray:
        return points + complex_noise(random, points.size, deviation).reshape(points.shape).astype(
            np.complex64
        )

    labels = (near(views.truth[:, : layout.landmarks], _JITTER), layout.fit(views.truth)[1])
    shelf.put(f"samples/{views.batch}/jets", unit_jets(stencil, view, *labels)[0])
    shapes = starting_shapes(views, layout, random, 0.5)
    for stage in chain.stages[1:]:
        shapes = stage(view, shapes)[0]
    ends = (shapes[:, : layout.landmarks], layout.fit(shapes)[1])
    shelf.put(f"samples/{views.batch}/features", local_features(detail, view, *ends))
    places = near(random.choice(layout.mean, (count, 1)).astype(np.complex64), 0.3)
    turns = np.exp(2j * np.pi * random.random(count)).astype(np.complex64)
    return unit_jets(stencil, view, places, turns)[0][:, 0]


def _fit_background(jets: np.ndarray, seed: int) -> Mixture:
    return fit_em(jets, _BACKGROUND_COMPONENTS, shrinkage=_SHRINKAGE, seed=seed, iterations=_EM_STEPS)


def _fit_landmarks(
    landmarks: range, batches: list[int], hidden: np.ndarray, components: int, seed: int, shelf: Shelf
) -> list[tuple[Mixture, Confidence, np.ndarray]]:
    jets = np.concatenate([shelf.get(f"samples/{batch}/jets")[:, landmarks] for batch in batches])
    features = np.concatenate([shelf.get(f"samples/{batch}/features")[..., landmarks] for batch in batches])
    fits = []
    for column, landmark in enumerate(landmarks):
        shown = ~hidden[:, landmark] | hidden[:, landmark].all()
        mixture = fit_em(
            jets[shown, column], components, shrinkage=_SHRINKAGE, seed=seed, iterations=_EM_STEPS
        )
        fits.append(
            (mixture, Confidence.of_mixture(mixture, seed), _visibility(features[..., column], shown))
        )
    return fits


def _visibility(features: np.ndarray, shown: np.ndarray) -> np.ndarray:
    samples = Samples.joined([Samples.of(features[shown == side], side, NO_FOLD) for side in (True, False)])
    weights = fit_logistic(samples, 0, _PENALTY)[0]
    weights[-1] += _VISIBLE_ODDS
    return weights
