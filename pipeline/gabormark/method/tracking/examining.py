"""What the model says of one frame, as observations."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import log2

import numpy as np

from gabormark.method.auto.model import AutoModel, PreparedFrame
from gabormark.method.models.findings import NO_OBJECT
from gabormark.method.tracking.change import on_ladder
from gabormark.method.tracking.rows import Ignored, Observation, Sighting, observations
from gabormark.method.tracking.schedule import Search

_REACH = 0.9  # in its sizes, around an object that is searched for in its place
_SIZE_SLACK = 1.6  # a search finds clear objects well outside its sizes, so they are followed as far


@dataclass(frozen=True)
class Examiner:
    model: AutoModel
    ignored: Ignored
    top_k: int
    min_confidence: float

    @cached_property
    def sizes(self) -> tuple[float, float]:
        return self.model.sizes


class Examination:
    """All its searching and scoring share one pyramid, which is built if it is needed."""

    def __init__(self, examiner: Examiner, grey: np.ndarray, seconds: float) -> None:
        self._examiner, self._model, self._grey, self._seconds = examiner, examiner.model, grey, seconds
        self._frame: PreparedFrame = self._model.prepare(grey)

    def admits(self, sighting: Sighting) -> bool:
        """Whether it is in the frame, of a size that is searched for, and not ignored."""
        (height, width), (least, greatest) = self._grey.shape, self._examiner.sizes
        x, y = sighting.centre.real, sighting.centre.imag
        inside = 0 <= x < width and 0 <= y < height and not self._examiner.ignored.holds(x, y)
        slack = _SIZE_SLACK if sighting.probability >= self._model.calibration.threshold else 1.0
        return inside and least / slack <= sighting.size <= greatest * _SIZE_SLACK

    def search(self, search: Search, least: float) -> tuple[list[Observation], np.ndarray]:
        """The objects of at least this probability, best first, and the other candidates."""
        top_k, min_confidence = self._examiner.top_k, self._examiner.min_confidence
        found = search.model.search(self._frame, search.boxes, least_probability=least, total=top_k)
        count = int(np.count_nonzero(found.probabilities >= least))
        findings = self._model.findings(
            self._frame, found, objects=count, top_k=top_k, min_confidence=min_confidence
        )
        findings = self._examiner.ignored.left_out_of(findings)
        spare = findings.candidates[findings.candidates["object"] == NO_OBJECT]
        return observations(self._model, self._grey, findings, self._seconds), spare

    def search_at(self, sighting: Sighting, least: float) -> Observation | None:
        """The best object in its place. Unlike `follow`, this tries every look and several starts."""
        (height, width), reach = self._grey.shape, _REACH * sighting.size
        x, y = sighting.centre.real, sighting.centre.imag
        box = on_ladder((int(x - reach), int(y - reach), int(x + reach), int(y + reach)), height, width)
        found = _about(self._model, round(2 * log2(sighting.size))).search(
            self._frame, [box], least_probability=least
        )
        found = found[found.probabilities >= least]
        findings = self._model.findings(self._frame, found, objects=len(found), top_k=1)
        seen = observations(self._model, self._grey, findings, self._seconds)
        return next((each for each in seen if each.sighting.overlaps(sighting)), None)

    def follow(self, points: np.ndarray) -> Observation:
        """The object that is nearest to these landmarks, however improbable."""
        found = self._model.follow(self._frame, points[None].astype(np.complex64))
        findings = self._model.findings(self._frame, found, objects=1, top_k=1)
        return observations(self._model, self._grey, findings, self._seconds)[0]


@lru_cache(maxsize=64)
def _about(model: AutoModel, half_octaves: int) -> AutoModel:
    size, (least, greatest) = 2 ** (half_octaves / 2), model.sizes
    low = min(max(size / _SIZE_SLACK, least), greatest / _SIZE_SLACK)
    return model.sized(max(low, least), min(max(size, least) * _SIZE_SLACK, greatest))
