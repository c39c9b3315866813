"""Each landmark's classifier of whether it can be seen."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gabormark.method.auto.appearance import Visibility
from gabormark.method.auto.detector import Detector
from gabormark.method.auto.fit.augmentation import Augmented
from gabormark.method.auto.fit.cascade import near_features, starting_shapes
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.fit.logistic import Examples, fit_logistic
from gabormark.method.models.workspace import Shelf, Workspace

_PENALTY = 0.005
_WRONGLY_HIDDEN = 0.02  # of held-out landmarks with nothing done to them
_VISIBLE_ODDS = 0.0, 2.0  # the least and most log odds that this may add
_NEAR_PROBES = 3


def fit_visibility(
    detectors: Sequence[Detector], views: Sequence[Augmented], seed: int, workspace: Workspace
) -> Visibility:
    finest, context = detectors[0].stages[-1].descriptor.stencil, detectors[0].stages[-3].descriptor
    stencil = replace(finest, wavelengths=(*finest.wavelengths, 2 * finest.wavelengths[-1]))
    untrained = Visibility(stencil, np.empty(0), context, np.empty(0))
    jobs = [(part, detectors[part.fold]) for part in views]
    hidden, shelf = np.concatenate([part.hidden for part in views]).T, workspace.shelf
    near = [near_features(context, landmark, _NEAR_PROBES)[:-1] for landmark in range(len(hidden))]
    names = list(
        workspace.map(_sample, jobs, untrained, near, seed, shelf, description="Occluding landmarks")
    )
    folds = np.concatenate([np.full(len(part.truth), part.fold) for part in views])
    plain = np.concatenate([part.kinds == Kind.PLAIN for part in views])
    arguments = names, folds, plain, shelf
    weights = np.stack(
        list(workspace.map(_fit, list(enumerate(hidden)), *arguments, description="Visibility"))
    )
    context_weights = np.zeros((len(hidden), context.size), np.float32)
    np.put_along_axis(context_weights, np.array(near), weights[:, : len(near[0])], axis=1)
    return Visibility(stencil, weights[:, len(near[0]) :], context, context_weights)


def _sample(
    job: tuple[Augmented, Detector], visibility: Visibility, near: list[np.ndarray], seed: int, shelf: Shelf
) -> str:
    """Shelve the features where the cascade ends, since an occlusion draws its landmark from the label."""
    views, detector = job
    layout, view = detector.layout, views.into(read_crops(shelf, views.batch))
    shapes = starting_shapes(views, layout, np.random.default_rng([seed, views.batch]), 0.5)
    for stage in detector.stages[1:]:
        shapes = stage(view, shapes)[0]
    own = visibility.features(view, shapes[:, : layout.landmarks], layout.fit(shapes)[1])
    around, name = detector.stages[-3].descriptor(view, shapes)[0], f"objects/{views.batch}/visibility"
    for landmark, columns in enumerate(near):
        shelf.put(f"{name}/{landmark}", np.hstack([around[:, columns], own[..., landmark]]))
    return name


def _fit(
    job: tuple[int, np.ndarray], names: list[str], folds: np.ndarray, plain: np.ndarray, shelf: Shelf
) -> np.ndarray:
    landmark, hidden = job
    features = np.concatenate([shelf.get(f"{name}/{landmark}") for name in names])
    samples = Examples(features, ~hidden, folds, np.zeros(len(folds), bool))
    weights = fit_logistic(samples, int(folds.max()) + 1, _PENALTY)
    clear = samples.held_out(weights)[plain & ~hidden]
    weights[-1, -1] += np.clip(-np.quantile(clear, _WRONGLY_HIDDEN) if len(clear) else np.inf, *_VISIBLE_ODDS)
    return weights[-1]
