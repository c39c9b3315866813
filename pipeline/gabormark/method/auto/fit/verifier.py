"""The verifiers: the cascade's own features, on labelled objects against the search's mistakes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.cascade import Descriptor
from gabormark.method.auto.detector import Detector
from gabormark.method.auto.fit.augmentation import Augmented
from gabormark.method.auto.fit.cascade import starting_shapes
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.fit.logistic import Examples, fit_logistic
from gabormark.method.auto.fit.scenes import Scene, SceneBatch
from gabormark.method.gabor.view import View
from gabormark.method.models.workspace import ReadGrey, Shelf, Workspace

_SHARES = 0.35, 0.25, 0.2
_WHOLE = 0.25, 0.5, 1.0  # wavelengths
_NEGATIVES = 4000, 3000  # in each round
_MOST_TRACED = 300  # in a scene
_RIGHT = 0.2  # radii from the label, on average
_WRONG = 0.3
_PENALTY = 0.002


@dataclass(frozen=True, eq=False)
class _Shelved:
    name: str
    positive: bool
    fold: int
    doubtful: bool | np.ndarray

    def read(self, shelf: Shelf, verifier: int) -> Examples:
        return Examples.of(shelf.get(f"{self.name}/{verifier}"), self.positive, self.fold, self.doubtful)


def fit_verifiers(
    detectors: Sequence[Detector],
    views: Sequence[Augmented],
    scenes: Sequence[SceneBatch],
    effort: float,
    seed: int,
    workspace: Workspace,
) -> list[Detector]:
    """The detectors of each fold and of all the data, with their verifiers."""
    jobs = [(part, detectors[part.fold]) for part in views]
    shelved = list(workspace.map(_positives, jobs, seed, workspace.shelf, description="Verifying"))
    for number, count in enumerate(_NEGATIVES):
        searches = [(batch, detectors[batch.fold]) for batch in scenes]
        mining = number, int(effort * count) // len(scenes), seed, workspace.shelf, workspace.read_grey
        shelved += workspace.map(_negatives, searches, *mining, description="Verifying")
        detectors = _with_verifiers(detectors, shelved, number + 1 == len(_NEGATIVES), workspace)
    return list(detectors)


def _with_verifiers(
    detectors: Sequence[Detector], shelved: list[_Shelved], every: bool, workspace: Workspace
) -> list[Detector]:
    """Mining reads only the last two verifiers, so the others wait until `every` one is wanted."""
    shares, arguments = list(_shares(detectors[0]).items()), (shelved, len(detectors) - 1, workspace.shelf)
    first = 0 if every else len(shares) - 1
    *early, (final, _) = workspace.map(
        _fit, range(first, len(shares) + 1), *arguments, description="Verifying"
    )
    fitted = []
    for fold, detector in enumerate(detectors):
        stages = list(detector.stages)
        for (index, share), (weights, threshold) in zip(shares[first:], early, strict=True):
            stages[index] = replace(stages[index], verifier=weights[fold], threshold=threshold, share=share)
        fitted.append(
            replace(detector, stages=tuple(stages), verifier=replace(detector.verifier, weights=final[fold]))
        )
    return fitted


def whole_descriptor(finest: Descriptor) -> Descriptor:
    return replace(finest, stencil=replace(finest.stencil, wavelengths=_WHOLE))


def _shares(detector: Detector) -> dict[int, float]:
    """The stages that prune, and the share of the screen's peaks that each passes on."""
    return {1: _SHARES[0], len(detector.stages) // 2: _SHARES[1], len(detector.stages) - 2: _SHARES[2]}


def _trace(detector: Detector, view: View, shapes: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """What each verifier would see as the shapes go through every stage, and where they end."""
    seen = []
    for index, stage in enumerate(detector.stages):
        shapes, features = stage(view, shapes)
        if index in _shares(detector):
            seen.append(features)
    return [*seen, detector.verifier.descriptor(view, shapes)[0]], shapes


def _positives(job: tuple[Augmented, Detector], seed: int, shelf: Shelf) -> _Shelved:
    views, detector = job
    starts = starting_shapes(views, detector.layout, np.random.default_rng([seed, views.batch]))
    seen, shapes = _trace(detector, views.into(read_crops(shelf, views.batch)), starts)
    errors = abs(shapes - views.truth).mean(axis=1)
    right = errors <= max(_RIGHT, np.median(errors))
    shelved = _Shelved(f"verifiers/objects/{views.batch}", True, views.fold, False)
    for verifier, features in enumerate(seen):
        shelf.put(f"{shelved.name}/{verifier}", features[right])
    return shelved


def _negatives(
    job: tuple[SceneBatch, Detector], number: int, count: int, seed: int, shelf: Shelf, read_grey: ReadGrey
) -> _Shelved:
    batch, detector = job
    random, each = np.random.default_rng([seed, number, batch.number]), ceil(count / batch.count)
    descriptors = [
        *(detector.stages[index].descriptor for index in _shares(detector)),
        detector.verifier.descriptor,
    ]
    found = [[np.empty((0, descriptor.size), np.float32) for descriptor in descriptors]]
    doubtful: list[bool] = []
    for scene in batch.scenes(detector.screen.window, read_grey, random):
        if seen := _hard_negatives(scene, detector, each):
            found.append(seen)
            doubtful += [scene.doubtful] * len(seen[0])
    name = f"verifiers/mistakes/{number}-{batch.number}"
    shelved = _Shelved(name, False, batch.fold, np.array(doubtful, bool))
    for verifier, parts in enumerate(zip(*found, strict=True)):
        shelf.put(f"{shelved.name}/{verifier}", np.concatenate(parts))
    return shelved


def _hard_negatives(scene: Scene, detector: Detector, count: int) -> list[np.ndarray]:
    """What each verifier sees of the screen's favourite mistakes or, once there are verifiers, of theirs."""
    centres, poses, _ = detector.screen.through(scene.window)(scene.pyramid)
    detailed = detector.stages[max(_shares(detector))].verifier
    mistakes = np.flatnonzero(scene.is_negative(centres, poses, _WRONG))
    mistakes = mistakes[: count + 4 if detailed is None else _MOST_TRACED]
    if not len(mistakes):
        return []
    seen, shapes = _trace(
        detector, View(scene.pyramid), detector.layout.placed(centres[mistakes], poses[mistakes])
    )
    wrong = np.flatnonzero(scene.is_negative(*detector.layout.fit(shapes), _WRONG))
    if detailed is not None:
        scores = seen[-2] @ detailed + seen[-1] @ detector.verifier.weights
        wrong = wrong[np.argsort(-scores[wrong], kind="stable")[:count]]
    return [features[wrong] for features in seen]


def _fit(verifier: int, shelved: list[_Shelved], folds: int, shelf: Shelf) -> tuple[np.ndarray, float]:
    """Each fold's weights, and the score that nearly every object reaches."""
    samples = Examples.joined([part.read(shelf, verifier) for part in shelved])
    weights = fit_logistic(samples, folds, _PENALTY)
    return weights, float(np.quantile(samples.held_out(weights)[samples.positive], 0.02))
