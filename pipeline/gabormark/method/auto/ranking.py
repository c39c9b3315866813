"""Detections as records: the best become objects, and the points of all of them candidates."""

from math import atan2, degrees

import numpy as np

from gabormark.method.auto.detections import Detections
from gabormark.method.gabor.compiled import compiled
from gabormark.method.models.findings import CANDIDATE, NO_OBJECT, OBJECT, Findings


def ranked(
    found: Detections,
    count: int,
    *,
    ratio: np.ndarray,
    confidence: np.ndarray,
    visible: np.ndarray,
    offered: np.ndarray,
    radius: float,
    top_k: int,
) -> Findings:
    """The first `count` detections are the objects. Their points come first, or else
    the best detection's, and then the others that are `offered`, by score.

    The other arrays are (detections, landmarks).
    """
    objects, poses = np.empty(count, OBJECT), found.poses / radius
    _fill_objects(found.points, poses, found.probabilities, objects)
    candidates = np.empty(found.points[: max(top_k, len(objects))].size, CANDIDATE)
    facts = found.points, poses, ratio, confidence, visible, offered
    return Findings(candidates[: _fill_candidates(*facts, len(objects), top_k, candidates)], objects)


@compiled
def _fill_objects(
    points: np.ndarray, poses: np.ndarray, probabilities: np.ndarray, objects: np.ndarray
) -> None:
    for n, row in enumerate(objects):
        row["object"], row["probability"] = n + 1, probabilities[n]
        row["x_min"] = row["y_min"] = np.float32(1e30)
        row["x_max"] = row["y_max"] = np.float32(-1e30)
        for point in points[n]:
            row["x_min"], row["x_max"] = min(row["x_min"], point.real), max(row["x_max"], point.real)
            row["y_min"], row["y_max"] = min(row["y_min"], point.imag), max(row["y_max"], point.imag)
        row["scale"], row["rotation"] = _scale_and_rotation(poses[n])


@compiled
def _fill_candidates(
    points: np.ndarray,
    poses: np.ndarray,
    scores: np.ndarray,
    confidence: np.ndarray,
    visible: np.ndarray,
    offered: np.ndarray,
    objects: int,
    top_k: int,
    candidates: np.ndarray,
) -> int:
    left, leading, count = np.empty(len(points), np.bool_), max(objects, 1), 0
    for landmark in range(points.shape[1]):
        for n in range(len(points)):
            left[n] = n < objects or offered[n, landmark]
        for rank in range(1, max(top_k, objects) + 1):
            best = -1
            for n in range(len(points)):
                if left[n] and (
                    best < 0 or (best >= leading and scores[n, landmark] > scores[best, landmark])
                ):
                    best = n
            if best < 0:
                break
            row, at, left[best] = candidates[count], (best, landmark), False
            row["landmark"], row["rank"] = landmark, rank
            row["x"], row["y"] = points[at].real, points[at].imag
            row["score"], row["confidence"], row["visible"] = scores[at], confidence[at], visible[at]
            row["scale"], row["rotation"] = _scale_and_rotation(poses[best])
            row["object"] = best + 1 if best < objects else NO_OBJECT
            count += 1
    return count


@compiled
def _scale_and_rotation(pose: complex) -> tuple[float, float]:
    return abs(pose), -degrees(atan2(pose.imag, pose.real))
