"""The `auto` preset's model: constellations become objects, and their points candidates."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.densities.confidence import Confidence
from gabormark.gabor.bank import Bank
from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.view import View
from gabormark.locate.findings import CANDIDATE, OBJECT, Findings
from gabormark.locate.model import EvidenceMaps, Model
from gabormark.locate.objects.appearance import Visibility, unit_jets
from gabormark.locate.objects.chain import Chain, Constellations

_SPARE_SHAPES = 2  # beyond K, since some of their points fall outside the frame
_MAP_PLACES = 300_000


@dataclass(frozen=True)
class Calibration:
    """A constellation's probability is the logistic of slope · score + intercept. From `threshold` up, it
    is an object.
    """

    slope: float
    intercept: float
    threshold: float

    @property
    def least_score(self) -> float:
        return (float(np.log(self.threshold / (1 - self.threshold))) - self.intercept) / self.slope

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh((self.slope * scores + self.intercept) / 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class ObjectModel(Model):
    """`radius` is the landmarks' root-mean-square radius at scale 1, in pixels."""

    radius: float
    chain: Chain
    confidences: tuple[Confidence, ...]
    visibility: Visibility
    calibration: Calibration

    @property
    def bank(self) -> Bank:
        stencil = self.chain.appearance.stencil
        finest, second = stencil.wavelengths[:2]
        highest = min(1 / (finest * self.radius), 0.5)
        layout = highest, len(stencil.wavelengths), stencil.orientations, second / finest
        return Bank(*layout, gamma=stencil.bandwidth, eta=stencil.bandwidth)

    @property
    def lone_size(self) -> float:
        return 2 * self.radius

    def find(self, grey: np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        pyramid, least_score = Pyramid.of(grey), self.calibration.least_score
        found = self.chain(pyramid, least_score, total=top_k + _SPARE_SHAPES)
        if not len(found.shapes):
            return Findings(np.empty(0, CANDIDATE), np.empty(0, OBJECT))
        points, poses = found.shapes[:, : len(self.landmarks)], self.chain.layout.fit(found.shapes)[1]
        view, count = View(pyramid), int(np.count_nonzero(found.scores >= least_score))
        table, inside = self._table(points, poses, found), _inside(points, grey.shape)
        table["object"][:count] = np.arange(1, count + 1)[:, None]
        # The other shapes' points stand for themselves, and are not inferred.
        leading = slice(max(count, 1))
        table["visible"][leading] = self.visibility(view, points[leading], poses[leading]) & inside[leading]
        offered = inside & found.has_contrast & (table["confidence"] >= min_confidence)
        candidates = _ranked(table, offered, count, top_k)
        return Findings(candidates, _objects(table[:count], self.calibration(found.scores[:count])))

    def evidence_maps(self, grey: np.ndarray) -> EvidenceMaps:
        """In the pose of the best constellation."""
        pyramid = Pyramid.of(grey)
        shapes = self.chain(pyramid, np.inf).shapes[:1]
        pose = self.chain.layout.fit(shapes)[1] if len(shapes) else np.array([self.radius], np.complex64)
        finest = abs(pose[0]) * self.chain.appearance.stencil.wavelengths[0]
        stride = ceil(max(finest / 12, (grey.size / _MAP_PLACES) ** 0.5))
        x, y = (np.arange(0, side, stride, dtype=np.float32) for side in grey.shape[::-1])
        view, stencil = View(pyramid), self.chain.appearance.stencil
        rows = [
            unit_jets(stencil, view, (x + 1j * line)[None].astype(np.complex64), pose)[0][0] for line in y
        ]
        densities = self.chain.appearance.scorer(np.concatenate(rows)).reshape(-1, len(y), len(x))
        confidence = [own(map) for own, map in zip(self.confidences, densities[:-1], strict=True)]
        return EvidenceMaps(densities[:-1] - densities[-1], np.stack(confidence), x, y)

    def _table(self, points: np.ndarray, poses: np.ndarray, found: Constellations) -> np.ndarray:
        """Every point as a candidate with no rank or object yet: (shapes, landmarks)."""
        table = np.zeros(points.shape, CANDIDATE)
        table["landmark"] = np.arange(len(self.landmarks))
        table["x"], table["y"], table["score"] = points.real, points.imag, found.ratio
        for column, confidence in enumerate(self.confidences):
            table["confidence"][:, column] = confidence(found.likelihood[:, column])
        table["scale"] = abs(poses)[:, None] / self.radius
        table["rotation"] = np.arctan2(poses.imag, poses.real)[:, None] * (-180 / np.pi)
        table["visible"] = True
        return table


def _inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    offsets = points - complex(size[1] - 1, size[0] - 1) / 2
    return (abs(offsets.real) <= size[1] / 2) & (abs(offsets.imag) <= size[0] / 2)


def _ranked(table: np.ndarray, offered: np.ndarray, objects: int, top_k: int) -> np.ndarray:
    """The objects' points in their order, or else the best constellation's, and then the rest by score."""
    offered[:objects] = True
    order = -table["score"]
    order[: max(objects, 1)] = -np.inf
    order = order.argsort(axis=0, kind="stable").T * table.shape[1] + np.arange(table.shape[1])[:, None]
    table, offered = table.take(order), offered.take(order)  # indexing copies records field by field
    table["rank"] = ranks = offered.cumsum(axis=1)
    return table.compress((offered & (ranks <= max(top_k, objects))).ravel())


def _objects(table: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    objects = np.empty(len(table), OBJECT)
    objects["probability"] = probabilities
    for name in "object", "scale", "rotation":
        objects[name] = table[name][:, 0]
    for axis in "xy":
        objects[f"{axis}_min"], objects[f"{axis}_max"] = table[axis].min(axis=1), table[axis].max(axis=1)
    return objects
