"""Each frame is searched by the model that never saw it. That gives the calibration and the accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.detections import Detections
from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.fit.scenes import Scene, clutter_scene, degraded_part
from gabormark.method.auto.model import AutoModel, Calibration
from gabormark.method.auto.ranking import ranked
from gabormark.method.models.findings import Findings
from gabormark.method.models.workspace import ReadGrey, Workspace

_ON_THE_OBJECT = 0.5  # radii from the label, on average
_CLUTTER_FRAMES = 40
_DEGRADED_FRAMES = 300
_LOOKALIKE = 0.15  # a quantile of the objects' scores
# A score is mostly the network's log odds, and so means much the same in every model. Where the labels hold
# few individuals, the held-out models are far worse than the final one, and these bounds keep it sound.
# Where their backgrounds are plain, the held-out mistakes are far weaker than those in other scenes will be.
_SLOPES, _EVEN_ODDS = (0.5, 2.0), (0.3, 4.0)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A frame's best detections, with their scores, and each one's labelled object, or −1."""

    frame: TrainingImage
    found: Detections
    matches: np.ndarray

    def findings(self, calibration: Calibration) -> Findings:
        """As much of what `find` would give as measuring takes."""
        found = replace(self.found, probabilities=calibration(self.found.scores))
        objects = int((found.probabilities >= calibration.threshold).sum())
        every = np.ones(found.points.shape, bool)
        facts = {
            "ratio": every.astype(np.float32),
            "confidence": every.astype(np.float32),
            "visible": every,
            "offered": every,
        }
        return ranked(found, objects, **facts, radius=1.0, top_k=len(every))


@dataclass(frozen=True, eq=False)
class Validation:
    """Each image as it is, in order; degraded parts of them; and the best score in frames of clutter."""

    plain: list[HeldOut]
    degraded: list[HeldOut]
    in_clutter: list[float]


def search_held_out(
    models: Sequence[AutoModel], batches: Sequence[ImageBatch], effort: float, seed: int, workspace: Workspace
) -> Validation:
    jobs = [(batch, models[batch.fold]) for batch in batches]
    counts = effort * _DEGRADED_FRAMES / len(batches), effort * _CLUTTER_FRAMES / len(batches)
    parts = list(
        workspace.map(_try_batch, jobs, *counts, seed, workspace.read_grey, description="Cross-validating")
    )
    plain = sorted((own for part in parts for own in part.plain), key=lambda own: own.frame.index)
    degraded = [own for part in parts for own in part.degraded]
    return Validation(plain, degraded, [score for part in parts for score in part.in_clutter])


def calibrate(validation: Validation) -> Calibration:
    """Platt's method, on each object found and on each frame's best false alarm."""
    from scipy.optimize import minimize

    searched = [*validation.plain, *validation.degraded]
    right = _objects_scores(searched)
    if not len(right):
        return Calibration()
    wrong = np.array([*_false_alarms(searched, lookalike_score(validation.plain)), *validation.in_clutter])
    scores = np.concatenate([right, wrong], dtype=float)
    targets = np.repeat([(len(right) + 1) / (len(right) + 2), 1 / (len(wrong) + 2)], [len(right), len(wrong)])

    def cross_entropy(line: np.ndarray) -> float:
        odds = line[0] * scores + line[1]
        return float(np.mean(np.logaddexp(0, odds) - targets * odds))

    slope, intercept = minimize(cross_entropy, [1.0, 0.0]).x
    even = float(np.clip(-intercept / max(slope, 1e-6), *_EVEN_ODDS))
    slope = float(np.clip(slope, *_SLOPES))
    return Calibration(slope, -slope * even)


def _false_alarms(searched: Sequence[HeldOut], lookalike: float) -> list[float]:
    """The best in each frame, but for those that may be objects with no label."""
    believed = (
        own.found.scores[(own.matches < 0) & ((own.found.scores < lookalike) | (len(own.frame.shapes) == 0))]
        for own in searched
    )
    return [score for scores in believed for score in scores[:1].tolist()]


def lookalike_score(searched: Sequence[HeldOut]) -> float:
    """A false alarm that scores this well may be an object that nobody labelled."""
    right = _objects_scores(searched)
    return float(np.quantile(right, _LOOKALIKE)) if len(right) else np.inf


def _objects_scores(searched: Sequence[HeldOut]) -> np.ndarray:
    return np.concatenate([own.found.scores[own.matches >= 0] for own in searched])


def _try_batch(
    job: tuple[ImageBatch, AutoModel], degraded: float, clutter: float, seed: int, read_grey: ReadGrey
) -> Validation:
    (batch, model), result = job, Validation([], [], [])
    random, window = np.random.default_rng([seed, batch.number]), model.looks[0].detector.screen.window
    for frame in batch.frames:
        prepared = model.prepare(read_grey(frame.location))
        result.plain.append(_matched(frame, model.search(prepared, fewest=len(frame.shapes) + 2)))
        for _ in range(int(degraded / len(batch.frames) + random.random()) if frame.trusted.any() else 0):
            chosen = random.choice(np.flatnonzero(frame.trusted))
            place = frame.centres[chosen], abs(frame.poses[chosen])
            scene = degraded_part(prepared.view.pyramid, frame, window, random, 0, *place)
            result.degraded.append(
                _matched(scene.frame or frame, _search(model, scene, len(frame.shapes) + 2))
            )
    for _ in range(ceil(clutter)):
        result.in_clutter.extend(_search(model, clutter_scene(window, random), 1).scores[:1].tolist())
    return result


def _search(model: AutoModel, scene: Scene, fewest: int) -> Detections:
    sizes = np.multiply(scene.window.radii, model.looks[0].detector.layout.length).tolist()
    return model.sized(*sizes).search(model.prepare(scene.pyramid.levels[0]), fewest=fewest)


def _matched(frame: TrainingImage, found: Detections) -> HeldOut:
    distances, matches = frame.distances(found.points), np.full(len(found), -1)
    for index, row in enumerate(distances):
        if row.min(initial=np.inf) <= _ON_THE_OBJECT:
            matches[index] = row.argmin()
            distances[:, matches[index]] = np.inf
    return HeldOut(frame, found, matches)
