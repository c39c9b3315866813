"""Each frame is searched by the detector that never saw it. That gives the calibration and the accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.detections import Detections
from gabormark.method.auto.detector import Constellations, Detector
from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.fit.scenes import clutter_scene
from gabormark.method.auto.model import Calibration
from gabormark.method.auto.ranking import ranked
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View
from gabormark.method.models.findings import Findings
from gabormark.method.models.workspace import ReadGrey, Workspace

_ON_THE_OBJECT = 0.5  # radii from the label, for half of the landmarks
_CLUTTER_FRAMES = 40
_LOOKALIKE = 0.15  # a quantile of the objects' scores
_TAIL = 0.015
_MARGIN_SHARE = 0.35
_WIDEST_MARGIN = 2.2  # in score
_THRESHOLDS = 0.2, 0.8


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A frame's best constellations, and each one's labelled object, or −1."""

    frame: TrainingImage
    found: Constellations
    matches: np.ndarray

    def findings(self, calibration: Calibration) -> Findings:
        """As much of what `find` would give as measuring takes."""
        (scores, points, poses), every = self.found, np.ones(self.found.points.shape, bool)
        found = Detections(
            points, poses, scores, calibration(scores), np.zeros(len(scores), int), ~every[:, 0]
        )
        objects, ones = int((found.probabilities >= calibration.threshold).sum()), every.astype(np.float32)
        facts = {"ratio": ones, "confidence": ones, "visible": every, "offered": every}
        return ranked(found, objects, **facts, radius=1.0, top_k=len(every))


def search_held_out(
    detectors: Sequence[Detector], batches: Sequence[ImageBatch], seed: int, workspace: Workspace
) -> tuple[list[HeldOut], list[float]]:
    """A trial of each image, in their order, and the best score in each of some frames of clutter."""
    jobs = [(batch, detectors[batch.fold]) for batch in batches]
    arguments = _CLUTTER_FRAMES / len(batches), seed, workspace.read_grey
    results = list(workspace.map(_try_batch, jobs, *arguments, description="Cross-validating"))
    trials = sorted((trial for own, _ in results for trial in own), key=lambda trial: trial.frame.index)
    return trials, [score for _, scores in results for score in scores]


def calibrate(trials: Sequence[HeldOut], in_clutter: Sequence[float]) -> Calibration:
    """Platt's method, on each object found and on each frame's best mistake. The threshold lies between
    the worst of the objects and the best of the mistakes.
    """
    from sklearn.linear_model import LogisticRegression

    right, lookalike = _objects_scores(trials), lookalike_score(trials)
    if not len(right):
        return Calibration(1.0, 0.0, 0.5)
    mistakes = [
        trial.found.scores[
            (trial.matches < 0) & ((trial.found.scores < lookalike) | (len(trial.frame.shapes) == 0))
        ][:1]
        for trial in trials
    ]
    wrong = np.concatenate([*mistakes, in_clutter])
    scores = np.concatenate([right, wrong])
    targets = np.repeat([(len(right) + 1) / (len(right) + 2), 1 / (len(wrong) + 2)], [len(right), len(wrong)])
    fit = LogisticRegression(C=1e4).fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(scores)), np.concatenate([targets, 1 - targets])
    )
    platt = Calibration(max(float(fit.coef_[0, 0]), 0.05), float(fit.intercept_[0]), 0.5)
    # Nearer the mistakes, since new objects differ from the labelled ones more than those do from each other.
    worst_mistake = max(np.quantile(own, 1 - _TAIL) for own in (wrong, in_clutter) if len(own))
    gap = np.quantile(right, _TAIL) - worst_mistake
    least = worst_mistake + min(_MARGIN_SHARE * gap, _WIDEST_MARGIN)
    return replace(platt, threshold=float(platt(np.asarray(least)).clip(*_THRESHOLDS)))


def lookalike_score(trials: Sequence[HeldOut]) -> float:
    """A mistake that scores this well may be an object that nobody labelled."""
    right = _objects_scores(trials)
    return float(np.quantile(right, _LOOKALIKE)) if len(right) else np.inf


def _objects_scores(trials: Sequence[HeldOut]) -> np.ndarray:
    return np.concatenate([trial.found.scores[trial.matches >= 0] for trial in trials])


def _try_batch(
    job: tuple[ImageBatch, Detector], clutter: float, seed: int, read_grey: ReadGrey
) -> tuple[list[HeldOut], list[float]]:
    batch, detector = job
    trials = [_try_frame(frame, detector, Pyramid.of(read_grey(frame.location))) for frame in batch.frames]
    random = np.random.default_rng([seed, batch.number])
    scenes = (clutter_scene(detector.screen.window, random) for _ in range(ceil(clutter)))
    found = (
        detector(View(scene.pyramid), detector.screen.through(scene.window)(scene.pyramid), np.inf)
        for scene in scenes
    )
    return trials, [score for constellations in found for score in constellations.scores[:1].tolist()]


def _try_frame(frame: TrainingImage, detector: Detector, pyramid: Pyramid) -> HeldOut:
    found = detector(View(pyramid), detector.screen(pyramid), np.inf, fewest=len(frame.shapes) + 3)
    points, matches = found.points, np.full(len(found.points), -1)
    distances = np.median(abs(points[:, None] - frame.shapes), axis=2) / abs(frame.poses)
    # A constellation that lies on a wrong or partial label still belongs to it.
    shifts = abs(points.mean(axis=1)[:, None] - frame.centres) / abs(found.poses[:, None])
    distances = np.where(frame.usable, distances, shifts / 2)
    for index, row in enumerate(distances):
        if row.min(initial=np.inf) <= _ON_THE_OBJECT:
            matches[index] = row.argmin()
            distances[:, matches[index]] = np.inf
    return HeldOut(frame, found, matches)
