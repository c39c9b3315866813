"""Each landmark's classifier of whether it can be seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gabormark.method.auto.appearance import Visibility
from gabormark.method.auto.detector import Detector
from gabormark.method.auto.fit.augmentation import Augmented
from gabormark.method.auto.fit.cascade import starting_shapes
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.fit.logistic import NO_FOLD, Examples, fit_logistic
from gabormark.method.models.workspace import Shelf, Workspace

_PENALTY = 0.005
_VISIBLE_ODDS = 2.5  # in log odds: a landmark is more often seen than occluded


def fit_visibility(
    detectors: Sequence[Detector], views: Sequence[Augmented], seed: int, workspace: Workspace
) -> Visibility:
    finest = detectors[0].stages[-1].descriptor.stencil
    stencil = replace(finest, wavelengths=(*finest.wavelengths, 2 * finest.wavelengths[-1]))
    untrained = Visibility(stencil, np.empty(0))
    jobs = [(part, detectors[part.fold]) for part in views]
    parts = list(
        workspace.map(_sample, jobs, untrained, seed, workspace.shelf, description="Covering landmarks")
    )
    hidden = np.concatenate([part.hidden for part in views])
    jobs_by_landmark = [
        (np.concatenate([part[..., landmark] for part in parts]), own)
        for landmark, own in enumerate(hidden.T)
    ]
    return Visibility(
        stencil, np.stack(list(workspace.map(_fit, jobs_by_landmark, description="Visibility")))
    )


def _sample(job: tuple[Augmented, Detector], visibility: Visibility, seed: int, shelf: Shelf) -> np.ndarray:
    """The features where the cascade ends, and not at the labels: a cover draws its landmark astray."""
    views, detector = job
    layout, view = detector.layout, views.into(read_crops(shelf, views.batch))
    shapes = starting_shapes(views, layout, np.random.default_rng([seed, views.batch]), 0.5)
    for stage in detector.stages[1:]:
        shapes = stage(view, shapes)[0]
    return visibility.features(view, shapes[:, : layout.landmarks], layout.fit(shapes)[1])


def _fit(job: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    features, hidden = job
    samples = Examples.joined(
        [Examples.of(features[hidden != shown], shown, NO_FOLD) for shown in (True, False)]
    )
    weights = fit_logistic(samples, 0, _PENALTY)[0]
    weights[-1] += _VISIBLE_ODDS
    return weights
