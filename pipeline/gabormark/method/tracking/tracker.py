"""The frames of one span, in order, become their rows, and a few shots for linking."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from math import log
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.method.auto.model import AutoModel
from gabormark.method.models.findings import Findings
from gabormark.method.models.model import Model
from gabormark.method.tracking.examining import Examiner
from gabormark.method.tracking.following import Follower, Picture
from gabormark.method.tracking.records import End, Evidence, Glimpse, Moment, Shot, Track, Waypoint
from gabormark.method.tracking.rows import Ignored, Polygon, Sighting, assembled, observations
from gabormark.method.tracking.schedule import Schedule
from gabormark.method.tracking.shots import USUAL_INTERVAL, OpenShot

_MOST_PICTURES, _FEWEST_PICTURES, _MOST_PIXELS = 48, 12, 120_000_000  # that are held for following backward
_BESIDE, _FAR_LIKELIER = 1.3, 1.5  # in sizes, and in log odds
_CELL, _FINE_CELL, _FINE_BELOW = 8, 4, 26  # pixels; the last is the size of the smallest object


class Tracked(NamedTuple):
    """A frame's rows. `tracklets` and `quality` have one for each object: the number of its tracklet, and how
    good a view it is. `changed` is the share of the picture that differs from the frame before.
    """

    moment: Moment
    findings: Findings
    tracklets: np.ndarray
    quality: np.ndarray
    changed: float | None


class Tracker:
    """`add` and `finish` hand back each frame once, in order, and some frames late. Then `shots` is whole.

    A still, and any frame of a `paper` model, is searched whole, as with `each_frame`.
    """

    def __init__(
        self,
        model: Model,
        *,
        top_k: int = 5,
        min_confidence: float = 0.0,
        each_frame: bool = False,
        ignore: Sequence[Polygon] = (),
    ) -> None:
        self.shots: list[Shot] = []
        self._model, self._top_k, self._min_confidence = model, top_k, min_confidence
        self._ignored, self._numbers = Ignored(ignore), count()
        self._examiner = None
        if isinstance(model, AutoModel) and not each_frame:
            self._examiner = Examiner(model, self._ignored, top_k, min_confidence)
        self._shot: OpenShot | None = None
        self._backlog: _Backlog | None = None

    def add(self, grey: np.ndarray, moment: Moment) -> list[Tracked]:
        """Take the next frame, (height, width). Its pixels must stay as they are until it is handed back."""
        pixels, done, shot = _as_bytes(grey), [], self._shot
        if shot is None or not shot.goes_on(pixels, moment):
            done = self.finish()
            examiner = self._examiner if moment.seconds is not None else None
            cell = _FINE_CELL if examiner and examiner.sizes[0] < _FINE_BELOW else _CELL
            shot = self._shot = OpenShot(pixels, moment, cell, before=shot)
            self._backlog = _Backlog(examiner, shot, self._numbers) if examiner else None
        return done + (self._backlog.advance() if self._backlog else [self._searched_whole(shot, grey)])

    def finish(self) -> list[Tracked]:
        done = self._backlog.finish() if self._backlog else []
        if self._shot and isinstance(self._model, AutoModel) and (shot := self._shot.closed()):
            self.shots.append(shot)
        self._shot = self._backlog = None
        return done

    def _searched_whole(self, shot: OpenShot, grey: np.ndarray) -> Tracked:
        picture = shot.picture
        findings = self._model.find(grey, top_k=self._top_k, min_confidence=self._min_confidence)
        findings = self._ignored.left_out_of(findings)
        seen = observations(self._model, picture.grey, findings, picture.seconds)
        objects = [
            _Object(next(self._numbers), Evidence.of(each.probability), each.sighting) for each in seen
        ]
        parts = _parts(objects, findings, picture, shot.interval)
        return _tracked(picture, findings, shot.match(parts), parts)


class _Backlog:
    """The latest frames of a shot that is searched only where it changed."""

    def __init__(self, examiner: Examiner, shot: OpenShot, numbers: Iterator[int]) -> None:
        height, width = shot.picture.grey.shape
        self._shot, self._numbers, self._top_k = shot, numbers, examiner.top_k
        self._pictures: deque[Picture] = deque()
        self._most = min(max(_MOST_PIXELS // (height * width), _FEWEST_PICTURES), _MOST_PICTURES)
        watched = examiner.ignored.watched(shot.cells.shape, height, width)
        self._schedule = Schedule(examiner.model, (height, width), shot.cells, watched, self._most // 2)
        self._follower = Follower(examiner)

    def advance(self) -> list[Tracked]:
        """Take the shot's latest frame."""
        interval = self._shot.interval or USUAL_INTERVAL
        self._pictures.append(self._shot.picture)
        self._follower.advance(self._pictures, self._schedule.next(self._shot.cells, interval), interval)
        if self._follower.lost and (search := self._schedule.now(self._shot.cells, min(self._follower.lost))):
            self._follower.advance(self._pictures, search, interval)
        return [self._rows(self._pictures.popleft())] if len(self._pictures) >= self._most else []

    def finish(self) -> list[Tracked]:
        if search := self._schedule.now(self._shot.cells):
            self._follower.advance(self._pictures, search, self._shot.interval or USUAL_INTERVAL)
        return [self._rows(picture) for picture in self._pictures]

    def _rows(self, picture: Picture) -> Tracked:
        objects = []
        for trail, sighting in self._follower.objects(picture).items():
            if trail.number is None:
                trail.number = next(self._numbers)
            objects.append(_Object(trail.number, trail.evidence, sighting))
        findings = assembled([each.sighting for each in objects], picture.spare, self._top_k)
        parts = _parts(objects, findings, picture, self._shot.interval)
        for part in parts:
            self._shot.append(part)
        return _tracked(picture, findings, [part.number for part in parts], parts)


class _Object(NamedTuple):
    number: int
    evidence: Evidence
    sighting: Sighting

    def outshines(self, other: _Object) -> bool:
        mine, theirs = self.sighting, other.sighting
        is_beside = abs(mine.centre - theirs.centre) < _BESIDE * max(mine.size, theirs.size)
        return is_beside and self.evidence.best[-1] > other.evidence.best[-1] + _FAR_LIKELIER


def _parts(
    objects: list[_Object], findings: Findings, picture: Picture, interval: float | None
) -> list[Track]:
    """The tracklet of this one frame, for each of the findings' objects."""
    parts = []
    for own, (number, _, *box, _, _) in zip(objects, findings.objects.tolist(), strict=True):
        sighting = own.sighting
        x, y, size = sighting.centre.real, sighting.centre.imag, sighting.size
        seen = Glimpse(picture.moment, number, sighting.quality(box, *picture.grey.shape))
        path = (Waypoint(picture.seconds, x, y, size),)
        thumbnail = b"" if picture.moment.is_timeless else sighting.observation.template.thumbnail
        end = End(path, thumbnail, log(seen.quality + 1e-9), picture.jolted)
        sums = (x, y, x * x + y * y, size)
        outshone = any(other.outshines(own) for other in objects if other is not own)
        parts.append(
            Track(own.number, seen, seen, seen, end, end, 1, int(outshone), interval, own.evidence, sums)
        )
    return parts


def _tracked(picture: Picture, findings: Findings, numbers: list[int], parts: list[Track]) -> Tracked:
    quality = np.array([part.best.quality for part in parts], np.float32)
    return Tracked(picture.moment, findings, np.array(numbers, np.int32), quality, picture.changed)


def _as_bytes(grey: np.ndarray) -> np.ndarray:
    """A deeper image may use little of its range, so it is stretched."""
    if grey.dtype == np.uint8:
        return grey
    return cv2.normalize(grey, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
