"""The linear verifiers, on objects against hard negatives. The network's negatives are kept on the way."""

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
from gabormark.method.auto.fit.patches import ShelvedPatches, copies_of_mistakes, shelve_patches
from gabormark.method.auto.fit.scenes import Scene, SceneBatch
from gabormark.method.auto.network import Patch
from gabormark.method.gabor.view import View
from gabormark.method.models.workspace import ReadGrey, Shelf, Workspace

_SHARES = 0.4, 0.25, 0.15
_WHOLE = 0.25, 0.5, 1.0  # wavelengths
_NEGATIVES = 3000, 3500  # in each round
_MOST_TRACED = 44  # in a scene, past the first verifier
_RIGHT, _WRONG = 0.2, 0.3  # radii from the label, on average
_SAME = 0.15  # radii between two shapes that teach the same
_PENALTY = 0.002
_QUANTILES = 0.004, 0.06  # of the objects' scores, degraded ones too: a stage's floor, and its threshold
# So many of a scene's worst mistakes get so many copies. Those in a frame as it came are the rarest.
_COPIED_IN_FRAMES, _COPIED_ELSEWHERE = (2, 16), (1, 8)


@dataclass(frozen=True, eq=False)
class _ShelvedExamples:
    name: str
    positive: bool
    fold: int
    doubtful: bool | np.ndarray

    def read(self, shelf: Shelf, verifier: int) -> Examples:
        return Examples.of(shelf.get(f"{self.name}/{verifier}"), self.positive, self.fold, self.doubtful)


@dataclass(frozen=True, eq=False)
class _Mining:
    """`lookalike` is the last verifier's score that passes for an object, or None before it is fitted."""

    name: str
    count: int
    patch: Patch
    lookalike: float | None
    seed: list[int]
    shelf: Shelf
    read_grey: ReadGrey


def whole_descriptor(finest: Descriptor) -> Descriptor:
    return replace(finest, stencil=replace(finest.stencil, wavelengths=_WHOLE))


def fit_verifiers(
    detectors: Sequence[Detector],
    views: Sequence[Augmented],
    scenes: Sequence[SceneBatch],
    patch: Patch,
    effort: float,
    seed: int,
    workspace: Workspace,
) -> tuple[list[Detector], list[ShelvedPatches]]:
    """The detectors of each fold and of all the data, with their verifiers; and the negatives' patches."""
    jobs = [(part, detectors[part.fold]) for part in views]
    shelved = list(workspace.map(_positives, jobs, seed, workspace.shelf, description="Verifying"))
    lookalike = None
    for number, count in enumerate(_NEGATIVES):
        searches = [(batch, detectors[batch.fold]) for batch in scenes]
        name, each = f"negatives/{views[0].batch}-{number}", ceil(effort * count / len(scenes))
        mining = _Mining(name, each, patch, lookalike, [seed, number], workspace.shelf, workspace.read_grey)
        mined = list(workspace.map(_negatives, searches, mining, description="Verifying"))
        shelved += [features for features, _ in mined]
        detectors, lookalike = _with_verifiers(detectors, shelved, number + 1 == len(_NEGATIVES), workspace)
    return list(detectors), [patches for _, patches in mined]


def _with_verifiers(
    detectors: Sequence[Detector], shelved: list[_ShelvedExamples], every: bool, workspace: Workspace
) -> tuple[list[Detector], float]:
    """Mining reads only the first verifier and the last, so the others wait until `every` one is wanted.

    Also returns the last one's score that passes for an object.
    """
    shares, arguments = list(_shares(detectors[0]).items()), (shelved, len(detectors) - 1, workspace.shelf)
    wanted = [*range(len(shares) if every else 1), len(shares)]
    *early, (final, (*_, lookalike)) = workspace.map(_fit, wanted, *arguments, description="Verifying")
    fitted = []
    for fold, detector in enumerate(detectors):
        stages = list(detector.stages)
        for (index, share), (weights, (floor, threshold, _)) in zip(shares, early, strict=False):
            stages[index] = replace(
                stages[index], verifier=weights[fold], threshold=threshold, share=share, floor=floor
            )
        fitted.append(replace(detector, stages=tuple(stages), verifier=final[fold]))
    return fitted, lookalike


def _shares(detector: Detector) -> dict[int, float]:
    """The stages that prune, and the share of the screen's peaks that each passes on."""
    return {1: _SHARES[0], len(detector.stages) // 2: _SHARES[1], len(detector.stages) - 2: _SHARES[2]}


def _trace(
    detector: Detector, view: View, shapes: np.ndarray, most: int
) -> tuple[list[np.ndarray], np.ndarray]:
    """What each verifier sees as the shapes go through every stage, and where they end.

    The first verifier, once it is fitted, passes on the `most` best.
    """
    seen: list[np.ndarray] = []
    for index, stage in enumerate(detector.stages):
        shapes, features = stage(view, shapes)
        if not seen and stage.verifier is not None:
            best = np.argsort(-(features @ stage.verifier), kind="stable")[:most]
            shapes, features = shapes[best], features[best]
        if index in _shares(detector):
            seen.append(features)
    return [*seen, detector.descriptor(view, shapes)[0]], shapes


def _positives(job: tuple[Augmented, Detector], seed: int, shelf: Shelf) -> _ShelvedExamples:
    views, detector = job
    starts = starting_shapes(views, detector.layout, np.random.default_rng([seed, views.batch]))
    seen, shapes = _trace(detector, views.into(read_crops(shelf, views.batch)), starts, len(starts))
    errors = abs(shapes - views.truth).mean(axis=1)
    right = errors <= max(_RIGHT, np.median(errors))
    shelved = _ShelvedExamples(f"objects/{views.batch}", True, views.fold, False)
    for verifier, features in enumerate(seen):
        shelf.put(f"{shelved.name}/{verifier}", features[right])
    return shelved


def _negatives(job: tuple[SceneBatch, Detector], mining: _Mining) -> tuple[_ShelvedExamples, ShelvedPatches]:
    (batch, detector), patch = job, mining.patch
    random, each = np.random.default_rng([*mining.seed, batch.number]), ceil(mining.count / batch.count)
    descriptors = [*(detector.stages[index].descriptor for index in _shares(detector)), detector.descriptor]
    seen = [[np.empty((0, descriptor.size), np.float32) for descriptor in descriptors]]
    patches = [np.empty((0, *patch.size), np.uint8)]
    doubtful: list[bool] = []
    for scene in batch.scenes(
        detector.screen.window, mining.read_grey, random, thorough=mining.lookalike is not None
    ):
        features, shapes = _hard_negatives(scene, detector, each)
        if not len(shapes):
            continue
        is_clear = scene.is_clear(detector.layout, shapes)
        seen.append([own[:each] for own in features])
        # What overlaps a labelled object is not one that lacks a label, however well it scores.
        doubtful += (scene.doubtful & is_clear[:each]).tolist()
        if mining.lookalike is not None:
            # Parts of objects are left to the linear verifiers. They would teach the network that a sharp,
            # plain object is as often wrong as right. So would objects that nobody labelled.
            unlabelled = scene.doubtful & (features[-1] @ detector.verifier > mining.lookalike)
            clear = shapes[is_clear & ~unlabelled]
            worst, times = _COPIED_IN_FRAMES if scene.unchanged else _COPIED_ELSEWHERE
            view, repeated = View(scene.pyramid), clear[:worst].repeat(times, axis=0)
            patches.append(patch.draw(view, detector.layout, clear))
            patches.append(copies_of_mistakes(patch, view, detector.layout, repeated, random))
    shelved = _ShelvedExamples(f"{mining.name}-{batch.number}", False, batch.fold, np.array(doubtful, bool))
    for verifier, parts in enumerate(zip(*seen, strict=True)):
        mining.shelf.put(f"{shelved.name}/{verifier}", np.concatenate(parts))
    drawn, name = np.concatenate(patches), f"{shelved.name}/patches"
    shelve_patches(mining.shelf, name, patch, drawn)
    return shelved, ShelvedPatches(name, batch.fold, np.zeros(len(drawn), bool), mined=True)


def _hard_negatives(scene: Scene, detector: Detector, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """What each verifier sees of the distinct wrong shapes that the search likes best, and those shapes."""
    layout, fitted = detector.layout, len(detector.verifier) > 0
    centres, poses, _ = detector.screen.through(scene.window)(scene.pyramid)
    starts = np.flatnonzero(scene.is_negative(centres, poses, _WRONG))[: None if fitted else count + 4]
    if not len(starts):
        return [], starts
    starts = layout.placed(centres[starts], poses[starts])
    seen, shapes = _trace(detector, View(scene.pyramid), starts, _MOST_TRACED)
    wrong = np.flatnonzero(scene.is_wrong(layout, shapes, _WRONG))
    if fitted:
        wrong = wrong[np.argsort(-(seen[-1][wrong] @ detector.verifier), kind="stable")]
    centres, poses = layout.fit(shapes[wrong])
    same = np.hypot(abs(centres[:, None] - centres), abs(poses[:, None] - poses)) < _SAME * abs(poses)
    wrong = wrong[~np.tril(same, -1).any(axis=1)]
    return [features[wrong] for features in seen], shapes[wrong]


def _fit(
    verifier: int, shelved: list[_ShelvedExamples], folds: int, shelf: Shelf
) -> tuple[np.ndarray, list[float]]:
    """Each fold's weights; the `_QUANTILES` of the held-out objects' scores, and a lookalike's score."""
    samples = Examples.joined([part.read(shelf, verifier) for part in shelved])
    weights = fit_logistic(samples, folds, _PENALTY)
    scores = samples.held_out(weights)
    return weights, [*np.quantile(scores[samples.positive], _QUANTILES).tolist(), samples.lookalike(scores)]
