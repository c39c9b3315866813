"""How close findings come to labels: the arithmetic of `evaluate` and of cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import numpy as np

from gabormark.errors import GabormarkError
from gabormark.method.models.findings import Findings

TOLERANCES = (0.05, 0.10, 0.20)
RANKS = 5
# A reported object is a labelled one if half of its landmarks lie within this many units.
MATCH_TOLERANCE = 0.25


@dataclass(frozen=True)
class Measures:
    """Errors are in units: each labelled object's distance between the two landmarks of the unit.

    errors: (objects, landmarks, ranks), the least error among the candidates up to each rank.
        NaN for a hidden point; infinite where there was no candidate.
    image: (objects,), the index of each labelled object's image.
    found: (objects,), whether it was reported as an object.
    false_alarms: (images,), how many reported objects match no label.
    """

    errors: np.ndarray
    image: np.ndarray
    found: np.ndarray
    false_alarms: np.ndarray

    def within(self, tolerance: float, rank: int = 1, landmark: int | None = None) -> float:
        """The share of labelled points with a candidate this close, at this rank or better."""
        return _mean(self._errors(rank, landmark) <= tolerance)

    def median_error(self, landmark: int | None = None) -> float:
        errors = self._errors(1, landmark)
        return float(np.median(errors)) if errors.size else np.nan

    def mean_error(self, landmark: int | None = None) -> float:
        """Points with no candidate have no distance to average, and are left out."""
        errors = self._errors(1, landmark)
        return _mean(errors[np.isfinite(errors)])

    @property
    def objects_found(self) -> float:
        return _mean(self.found)

    @property
    def false_alarms_per_frame(self) -> float:
        return _mean(self.false_alarms)

    def to_dict(self, landmarks: Sequence[str]) -> dict[str, Any]:
        """Plain JSON values. Shares run from 0 to 1, and a figure with no finite value is None."""
        in_empty_images = np.delete(self.false_alarms, self.image)
        return {
            "images": len(self.false_alarms),
            "empty_images": len(in_empty_images),
            "objects": len(self.found),
            "objects_found": _finite(self.objects_found),
            "false_alarms": int(self.false_alarms.sum()),
            "false_alarms_in_empty_images": int(in_empty_images.sum()),
            "false_alarms_per_frame": _finite(self.false_alarms_per_frame),
            **self._point_figures(None),
            "landmarks": {name: self._point_figures(index) for index, name in enumerate(landmarks)},
        }

    def _point_figures(self, landmark: int | None) -> dict[str, Any]:
        errors = self._errors(1, landmark)
        ranks = range(1, self.errors.shape[2] + 1)
        return {
            "points": errors.size,
            "points_without_candidate": int(np.isinf(errors).sum()),
            "mean_error": _finite(self.mean_error(landmark)),
            "median_error": _finite(self.median_error(landmark)),
            "within": {
                f"{tolerance:.2f}": [_finite(self.within(tolerance, rank, landmark)) for rank in ranks]
                for tolerance in TOLERANCES
            },
        }

    def _errors(self, rank: int, landmark: int | None) -> np.ndarray:
        errors = self.errors[:, slice(None) if landmark is None else landmark, rank - 1]
        return errors[~np.isnan(errors)]


def measure(
    truth: Sequence[np.ndarray],
    found: Sequence[Findings],
    unit: tuple[int, int] | float,
    *,
    shape: np.ndarray | None = None,
    ranks: int = RANKS,
) -> Measures:
    """Compare each image's labelled points, (objects, landmarks, 2), with its findings.

    In an image with n objects, rank r takes in a landmark's first n + r - 1 candidates, so ask the
    model for `candidates_needed`. `shape`, (landmarks, 2), gives the unit where one of its ends is
    hidden; by default the labels' own median proportions do. A single landmark's `unit` is in pixels.
    """
    counts = [len(points) for points in truth]
    units = np.split(unit_lengths(np.concatenate(truth), unit, shape), np.cumsum(counts)[:-1])
    images = list(zip(truth, found, units, strict=True))
    matched = [_matched_objects(*image) for image in images]
    return Measures(
        errors=np.concatenate([_errors_by_rank(*image, ranks) for image in images]),
        image=np.repeat(np.arange(len(truth)), counts),
        found=np.concatenate(matched),
        false_alarms=np.array([len(f.objects) - m.sum() for f, m in zip(found, matched, strict=True)]),
    )


def candidates_needed(points: np.ndarray, ranks: int = RANKS) -> int:
    """The `top_k` that measuring an image with these labelled objects takes."""
    return max(len(points), 1) + ranks - 1


def farthest_pair(shape: np.ndarray) -> tuple[int, int]:
    """The default unit: the two landmarks farthest apart in a shape, (landmarks, 2)."""
    first, second = divmod(int(np.nanargmax(_spans(shape))), len(shape))
    return first, second


def unit_lengths(
    points: np.ndarray, unit: tuple[int, int] | float, shape: np.ndarray | None = None
) -> np.ndarray:
    """Each object's unit in pixels, estimated from its other points where it cannot be measured."""
    if not isinstance(unit, tuple):
        return np.full(len(points), unit)
    first, second = unit
    lengths = np.linalg.norm(points[:, first] - points[:, second], axis=-1)
    unknown = ~(lengths > 0)
    if not unknown.any():
        return lengths
    if shape is None and unknown.all():
        raise GabormarkError("No labelled object shows both landmarks of the unit. Choose another unit.")
    typical = _median_spans(points[~unknown]) if shape is None else _spans(shape)
    for index in np.flatnonzero(unknown):
        spans = _spans(points[index])
        shared = (spans > 0) & (typical > 0)
        size = spans[shared].sum() / typical[shared].sum() if shared.any() else 1.0
        lengths[index] = size * typical[first, second]
    return lengths


def _spans(points: np.ndarray) -> np.ndarray:
    """The distance between each two landmarks: (..., landmarks, landmarks)."""
    return np.linalg.norm(points[..., :, None, :] - points[..., None, :, :], axis=-1)


def _median_spans(points: np.ndarray) -> np.ndarray:
    spread = points[:: len(points) // 500 + 1]
    return np.ma.median(np.ma.masked_invalid(_spans(spread)), axis=0).filled(np.nan)


def _errors_by_rank(points: np.ndarray, findings: Findings, units: np.ndarray, ranks: int) -> np.ndarray:
    errors = np.full((*points.shape[:2], ranks), np.nan)
    for landmark in range(points.shape[1]):
        shown = ~np.isnan(points[:, landmark, 0])
        if not shown.any():
            continue
        ranked = places(findings.candidates[findings.candidates["landmark"] == landmark])
        ranked = ranked[: candidates_needed(points, ranks)]
        distances = np.full((shown.sum(), candidates_needed(points, ranks)), np.inf)
        offsets = points[shown, landmark, None] - ranked
        distances[:, : len(ranked)] = np.linalg.norm(offsets, axis=-1) / units[shown, None]
        # One candidate cannot be right for two overlapping objects: it counts for the nearer.
        distances[(distances > distances.min(axis=0)) & (distances <= max(TOLERANCES))] = np.inf
        errors[shown, landmark] = np.minimum.accumulate(distances, axis=1)[:, len(points) - 1 :]
    return errors


def _matched_objects(points: np.ndarray, findings: Findings, units: np.ndarray) -> np.ndarray:
    """Which labelled objects were reported. Each report, best first, claims the nearest one left."""
    matched = np.zeros(len(points), bool)
    for number in findings.objects["object"]:
        if matched.all():
            break
        reported = np.nan_to_num(object_points(findings, number, points.shape[1]), nan=np.inf)
        distances = np.linalg.norm(points - reported, axis=-1)
        errors = np.array([median(own[~np.isnan(own)].tolist() or [np.inf]) for own in distances]) / units
        errors[matched | np.isnan(errors)] = np.inf
        if errors.min() <= MATCH_TOLERANCE:
            matched[errors.argmin()] = True
    return matched


def object_points(findings: Findings, number: int, landmarks: int) -> np.ndarray:
    """Where one reported object's landmarks are: (landmarks, 2), NaN for any that it lacks."""
    members = findings.candidates[findings.candidates["object"] == number]
    points = np.full((landmarks, 2), np.nan)
    points[members["landmark"]] = places(members)
    return points


def places(candidates: np.ndarray) -> np.ndarray:
    return np.stack([candidates["x"], candidates["y"]], axis=-1)


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else np.nan


def _finite(value: float) -> float | None:
    return value if np.isfinite(value) else None
