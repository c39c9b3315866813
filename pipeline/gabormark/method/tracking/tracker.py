"""The frames of one span, in order, become their rows and a few shots for linking."""

from collections import deque
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.method.auto.model import AutoModel
from gabormark.method.models.findings import Findings
from gabormark.method.models.model import Model
from gabormark.method.tracking.change import cell_means, changed_share, is_cut, scene_of
from gabormark.method.tracking.following import Follower, Picture, Trail
from gabormark.method.tracking.linking import close, extend
from gabormark.method.tracking.records import Appearance, End, Evidence, Moment, Scene, Shot, Track, Waypoint
from gabormark.method.tracking.rows import Ignored, Sighting, assembled, observations
from gabormark.method.tracking.schedule import Schedule

_MOST_PICTURES, _FEWEST_PICTURES, _MOST_PIXELS = 32, 8, 100_000_000  # that are held for following backward
_CELL, _FINE_CELL, _FINE_BELOW = 8, 4, 24  # pixels; the last is the size of the smallest object
_USUAL_INTERVAL = 0.04  # for a video that gives no times
_MAY_BE_CUT = 0.25  # the share of the picture that changed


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
        ignore: Sequence[Sequence[Sequence[float]] | np.ndarray] = (),
    ) -> None:
        self.shots: list[Shot] = []
        self._model, self._top_k, self._min_confidence = model, top_k, min_confidence
        self._each_frame, self._ignored, self._numbers = each_frame, Ignored(ignore), count()
        self._shot: _OpenShot | None = None
        self._pictures: deque[Picture] = deque()
        self._follower: Follower | None = None

    def add(self, grey: np.ndarray, moment: Moment) -> list[Tracked]:
        """Take the next frame, (height, width). Its pixels must stay as they are until it is handed back."""
        pixels = grey if grey.dtype == np.uint8 else _as_bytes(grey)
        done, shot = [], self._shot
        if shot is None:
            shot = self._open(pixels, moment, None)
        elif not shot.goes_on(pixels, moment):
            done = self.finish()
            shot = self._open(pixels, moment, shot)
        picture = Picture(moment, shot.seconds, pixels, shot.changed)
        if self._follower is None:
            return [*done, self._searched_whole(shot, picture, grey)]
        self._pictures.append(picture)
        self._follower.interval = interval = shot.interval or _USUAL_INTERVAL
        self._follower.advance(self._pictures, self._schedule.next(shot.cells, self._watched, interval))
        if len(self._pictures) >= self._most_pictures:
            done.append(self._followed(shot, self._follower, self._pictures.popleft()))
        return done

    def finish(self) -> list[Tracked]:
        done, shot = [], self._shot
        if shot is None:
            return []
        if self._follower:
            if search := self._schedule.last(shot.cells, self._watched):
                self._follower.advance(self._pictures, search)
            done = [self._followed(shot, self._follower, picture) for picture in self._pictures]
            self._pictures.clear()
        if isinstance(self._model, AutoModel) and (shot.first.seconds is not None or shot.tracklets):
            self.shots.append(shot.closed())
        self._shot = None
        return done

    def _open(self, pixels: np.ndarray, moment: Moment, before: "_OpenShot | None") -> "_OpenShot":
        model, cell = self._model, _CELL
        follows = isinstance(model, AutoModel) and not self._each_frame and moment.seconds is not None
        if follows and isinstance(model, AutoModel):
            cell = _FINE_CELL if model.sizes[0] < _FINE_BELOW else _CELL
        shot = self._shot = _OpenShot(pixels, moment, cell, before)
        self._follower = None
        if follows and isinstance(model, AutoModel):
            height, width = pixels.shape
            self._most_pictures = min(max(_MOST_PIXELS // pixels.size, _FEWEST_PICTURES), _MOST_PICTURES)
            self._follower = Follower(model, self._ignored, self._top_k, self._min_confidence)
            self._schedule = Schedule(model, height, width, most_wait=self._most_pictures // 2)
            self._watched = self._ignored.watched(shot.cells.shape, height, width)
        return shot

    def _searched_whole(self, shot: "_OpenShot", picture: Picture, grey: np.ndarray) -> Tracked:
        findings = self._model.find(grey, top_k=self._top_k, min_confidence=self._min_confidence)
        findings = self._ignored.left_out_of(findings)
        seen = observations(self._model, picture.grey, findings, picture.seconds)
        parts = _tracklets([each.sighting for each in seen], findings, picture, shot.interval)
        numbered = [part._replace(number=next(self._numbers)) for part in parts]
        return _tracked(picture, findings, shot.match(numbered, picture.seconds), parts)

    def _followed(self, shot: "_OpenShot", follower: Follower, picture: Picture) -> Tracked:
        trails = [trail for trail in picture.sightings if follower.is_object(trail, picture)]
        trails.sort(key=lambda trail: -picture.sightings[trail].probability)
        sightings = [picture.sightings[trail] for trail in trails]
        findings = assembled(sightings, picture.spare, self._top_k)
        parts = _tracklets(sightings, findings, picture, shot.interval)
        for trail in trails:
            trail.number = next(self._numbers) if trail.number is None else trail.number
        numbers = [shot.append(trail, part) for trail, part in zip(trails, parts, strict=True)]
        return _tracked(picture, findings, numbers, parts)


def _tracklets(
    sightings: list[Sighting], findings: Findings, picture: Picture, interval: float | None
) -> list[Track]:
    """One of this one frame for each object."""
    parts = []
    for sighting, (number, _, *box, _, _) in zip(sightings, findings.objects.tolist(), strict=True):
        seen = Appearance(picture.moment, number, sighting.quality(box, *picture.grey.shape))
        place = Waypoint(picture.seconds, sighting.centre.real, sighting.centre.imag, sighting.size)
        evidence = Evidence.of(sighting.probability) if sighting.scored else Evidence()
        parts.append(
            Track.of(0, seen, End((place,), sighting.observation.patch.thumbnail), interval, evidence)
        )
    return parts


def _tracked(picture: Picture, findings: Findings, numbers: list[int], parts: list[Track]) -> Tracked:
    quality = np.array([part.best.quality for part in parts], np.float32)
    return Tracked(picture.moment, findings, np.array(numbers, np.int32), quality, picture.changed)


def _as_bytes(grey: np.ndarray) -> np.ndarray:
    return cv2.normalize(grey, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


class _OpenShot:
    """The shot so far. `cells`, `seconds` and `changed` are those of its latest frame."""

    def __init__(self, pixels: np.ndarray, moment: Moment, cell: int, before: "_OpenShot | None") -> None:
        self.first = self._last = moment
        self.seconds = moment.seconds or 0.0
        self.interval: float | None = before.interval if before else None
        self.changed = 1.0 if before else None
        self.cells = self._first_cells = cell_means(pixels, cell)
        self.tracklets: dict[int, Track] = {}
        self._size, self._cell = pixels.shape, cell
        self._open: list[Track] = []
        self._frames = 1

    def goes_on(self, pixels: np.ndarray, moment: Moment) -> bool:
        """Take a frame, unless there is a cut before it."""
        if pixels.shape != self._size:
            return False
        cells = cell_means(pixels, self._cell)
        changed = changed_share(self.cells, cells)
        if changed > _MAY_BE_CUT and is_cut(self._scene(self.cells), self._scene(cells)):
            return False
        step = (moment.seconds or 0.0) - self.seconds
        self.seconds += step if step > 0 else self.interval or _USUAL_INTERVAL
        self.interval = (self.seconds - (self.first.seconds or 0.0)) / self._frames
        self._last, self.cells, self.changed, self._frames = moment, cells, changed, self._frames + 1
        return True

    def append(self, trail: Trail, part: Track) -> int:
        """Add one frame to a trail's tracklet, and return its number."""
        assert trail.number is not None
        before = self.tracklets.get(trail.number)
        self.tracklets[trail.number] = before.joined(part) if before else part._replace(number=trail.number)
        return trail.number

    def match(self, parts: list[Track], seconds: float) -> list[int]:
        """Add one frame's objects to the tracklets that they continue, and return their numbers."""
        close(self._open, seconds)
        joined = extend(self._open, parts)
        self.tracklets |= {tracklet.number: tracklet for tracklet in joined}
        return [tracklet.number for tracklet in joined]

    def closed(self) -> Shot:
        tracklets = tuple(each._replace(interval=self.interval) for each in self.tracklets.values())
        opening, closing = self._scene(self._first_cells), self._scene(self.cells)
        return Shot(self.first, self._last, opening, closing, self.interval, tracklets)

    def _scene(self, cells: np.ndarray) -> Scene:
        return scene_of(cells, *self._size)
