"""An object as the model scored it, the same object moved to other frames, and a frame's rows from those."""

from cmath import phase
from collections.abc import Sequence
from dataclasses import dataclass
from math import degrees, log1p
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.method.models.findings import CANDIDATE, NO_OBJECT, OBJECT, Findings
from gabormark.method.models.model import Model
from gabormark.method.tracking.template import Match, Template

Polygon = Sequence[Sequence[float]] | np.ndarray  # (corners, 2)

_OVERLAP = 0.4
_EDGE = 0.15  # in its sizes: the nearer than this an object is to the frame's edge, the likelier it is cut
_LEAST_ODDS = 0.05  # below which a view is worth next to nothing
_CUT_OFF, _CARRIED = 0.3, 0.9  # factors of the quality


@dataclass(frozen=True, eq=False)
class Observation:
    """An object in the frame where the model scored it. `candidates` and `points` have one for each landmark,
    and `size` is twice their root-mean-square radius.
    """

    candidates: np.ndarray
    points: np.ndarray
    size: float
    probability: float
    template: Template
    seconds: float

    @property
    def sighting(self) -> Sighting:
        return Sighting(self, Match(self.template.centre, 1 + 0j, 1.0), scored=True)


def observations(model: Model, grey: np.ndarray, findings: Findings, seconds: float) -> list[Observation]:
    """One for each object, in their order."""
    made = []
    for number, probability, scale in findings.objects[["object", "probability", "scale"]].tolist():
        candidates = findings.candidates[findings.candidates["object"] == number]
        points, size = candidates["x"] + 1j * candidates["y"], max(scale * model.lone_size, 1.0)
        made.append(Observation(candidates, points, size, probability, Template(grey, points, size), seconds))
    return made


class Sighting(NamedTuple):
    """An object in one frame: `scored` there, or else carried there by its pixels."""

    observation: Observation
    match: Match
    scored: bool

    @property
    def centre(self) -> complex:
        return self.match.centre

    @property
    def size(self) -> float:
        return self.observation.size * abs(self.match.turn)

    @property
    def probability(self) -> float:
        return self.observation.probability

    @property
    def points(self) -> np.ndarray:
        points = self.observation.points
        if self.scored:
            return points
        return (points - self.observation.template.centre) * self.match.turn + self.match.centre

    def overlaps(self, other: Sighting) -> bool:
        """Whether their boxes share much of the smaller one."""
        one, other_extent = (
            each.observation.template.extent * abs(each.match.turn) for each in (self, other)
        )
        offset, reach = self.centre - other.centre, (one + other_extent) / 2
        across = min(reach.real - abs(offset.real), one.real, other_extent.real)
        down = min(reach.imag - abs(offset.imag), one.imag, other_extent.imag)
        smaller = min(one.real * one.imag, other_extent.real * other_extent.imag)
        return across > 0 and across * down > _OVERLAP * smaller

    def quality(self, box: Sequence[float], height: int, width: int) -> float:
        """How good a view it is: large, sharp, whole and probable. `box` is left, top, right and bottom."""
        seen = self.observation
        # Most views are nearly certain, and only their odds tell a whole object from a part of one.
        certainty = log1p(seen.probability / (1 - seen.probability + 1e-6) / _LEAST_ODDS) / 10
        quality = seen.size**0.5 * seen.template.sharpness * certainty**2
        quality *= (1 + np.count_nonzero(seen.candidates["visible"]) / len(seen.points)) / 2
        room = min(box[0], box[1], width - 1 - box[2], height - 1 - box[3]) / (_EDGE * seen.size)
        quality *= _CUT_OFF + (1 - _CUT_OFF) * min(max(room, 0), 1)
        return quality if self.scored else quality * _CARRIED * self.match.correlation


def assembled(sightings: Sequence[Sighting], spare: np.ndarray, top_k: int) -> Findings:
    """The sightings as objects, in their order. The best `spare` candidates make up each landmark's K."""
    objects = np.empty(len(sightings), OBJECT)
    candidates = np.empty(
        (len(sightings[0].observation.points) if sightings else 0, len(sightings)), CANDIDATE
    )
    for index, sighting in enumerate(sightings):
        rows, points, turn = candidates[:, index], sighting.points, sighting.match.turn
        rows[:] = sighting.observation.candidates
        rows["rank"] = rows["object"] = index + 1
        if not sighting.scored:
            rows["x"], rows["y"] = points.real, points.imag
            rows["scale"] *= abs(turn)
            rows["rotation"] = (rows["rotation"][0] - degrees(phase(turn)) + 180) % 360 - 180
        x, y = rows["x"].tolist(), rows["y"].tolist()
        pose = rows["scale"][0], rows["rotation"][0]
        objects[index] = index + 1, sighting.probability, min(x), min(y), max(x), max(y), *pose
    if not len(spare) or len(sightings) >= top_k:
        return Findings(candidates.ravel(), objects)
    spare = spare[np.argsort(-spare["score"], kind="stable")]
    spare["object"] = NO_OBJECT
    joined = _ranked(np.concatenate([candidates.ravel(), spare]))
    return Findings(joined[joined["rank"] <= top_k], objects)


def _ranked(candidates: np.ndarray) -> np.ndarray:
    """By landmark, and otherwise in their order."""
    candidates = candidates[np.argsort(candidates["landmark"], kind="stable")]
    landmarks = candidates["landmark"]
    candidates["rank"] = np.arange(len(candidates)) - np.searchsorted(landmarks, landmarks) + 1
    return candidates


class Ignored:
    """Polygons in which nothing is reported."""

    def __init__(self, polygons: Sequence[Polygon]) -> None:
        self._polygons = [np.array(polygon, np.float32) for polygon in polygons]

    def holds(self, x: float, y: float) -> bool:
        return any(cv2.pointPolygonTest(polygon, (x, y), False) >= 0 for polygon in self._polygons)

    def left_out_of(self, findings: Findings) -> Findings:
        """Without the objects whose middle is ignored, and the other candidates that are."""
        if not self._polygons:
            return findings
        candidates, objects = findings.candidates, findings.objects
        middles = [(objects[f"{axis}_min"] + objects[f"{axis}_max"]) / 2 for axis in "xy"]
        objects = objects[[not self.holds(float(x), float(y)) for x, y in zip(*middles, strict=True)]]
        numbers = {old: new for new, old in enumerate(objects["object"].tolist(), 1)}
        kept = [
            not self.holds(x, y) if number == NO_OBJECT else number in numbers
            for x, y, number in candidates[["x", "y", "object"]].tolist()
        ]
        candidates = _ranked(candidates[kept])
        for rows in candidates, objects:
            rows["object"] = [numbers.get(number, NO_OBJECT) for number in rows["object"].tolist()]
        return Findings(candidates, objects)

    def watched(self, cells: tuple[int, ...], height: int, width: int) -> np.ndarray | None:
        """A mask of the cells, (rows, columns), that are not well inside a polygon. None if that is all."""
        if not self._polygons:
            return None
        mask, scale = np.ones(cells, np.uint8), (cells[1] / width, cells[0] / height)
        for polygon in self._polygons:
            cv2.fillPoly(mask, [(polygon * scale).astype(np.int32)], 0)
        return cv2.dilate(mask, np.ones((3, 3), np.uint8))
