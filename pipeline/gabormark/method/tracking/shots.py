"""A shot as it grows: its clock, where it is cut, and the tracklets of its objects."""

from collections import deque
from functools import cached_property

import numpy as np

from gabormark.method.tracking.change import cell_means, changed_share, is_cut, snapshot_of
from gabormark.method.tracking.following import Picture
from gabormark.method.tracking.linking import close, extend
from gabormark.method.tracking.records import Moment, Shot, Snapshot, Track

USUAL_INTERVAL = 0.04  # seconds, until the frames' own times say
_PAUSE_SECONDS = 1.5  # after longer, what is in an object's place may well be another
_MAY_BE_CUT = 0.25  # the share of the picture that changed
# A jolt changes so much of the picture, and so many times as much as any of the last few frames did. Frames
# that are farther apart always differ too much to tell.
_JOLT_SHARE, _JOLT_TIMES, _JOLT_INTERVAL = 0.03, 3.0, 0.1
_RECENT_FRAMES = 16


class OpenShot:
    """`picture` is its latest frame, and `interval` the usual seconds between its frames."""

    def __init__(self, grey: np.ndarray, moment: Moment, cell: int, before: OpenShot | None) -> None:
        self.picture = Picture(moment, moment.seconds or 0.0, grey, 1.0 if before else None, jolted=False)
        self.interval: float | None = before.interval if before else None
        self._first, self._cell = moment, cell
        self._opening: Snapshot | None = None
        self._steps: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._changes: deque[float] = deque(maxlen=_RECENT_FRAMES)
        self._tracklets: dict[int, Track] = {}
        self._matchable: list[Track] = []

    @cached_property
    def cells(self) -> np.ndarray:
        """The latest frame's mean grey levels."""
        return cell_means(self.picture.grey, self._cell)

    def goes_on(self, grey: np.ndarray, moment: Moment) -> bool:
        """Take a frame, unless a cut or a long pause comes before it."""
        step = (moment.seconds or 0.0) - (self.picture.moment.seconds or 0.0)
        step = step if step > 0 else self.interval or USUAL_INTERVAL
        if step > _PAUSE_SECONDS or grey.shape != self.picture.grey.shape:
            return False
        cells = cell_means(grey, self._cell)
        changed = changed_share(self.cells, cells)
        if changed > _MAY_BE_CUT and is_cut(self._snapshot(self.cells), self._snapshot(cells)):
            return False
        self._opening = self._opening or self._snapshot(self.cells)
        jolted = step < _JOLT_INTERVAL and changed > max(
            _JOLT_SHARE, _JOLT_TIMES * max(self._changes, default=1)
        )
        self.picture = Picture(moment, self.picture.seconds + step, grey, changed, jolted)
        self.cells = cells
        self._changes.append(changed)
        self._steps.append(step)
        self.interval = sorted(self._steps)[len(self._steps) // 2]
        return True

    def append(self, part: Track) -> None:
        """Add one frame to the tracklet of its number. It brings the evidence of all the frames."""
        before = self._tracklets.get(part.number)
        self._tracklets[part.number] = (
            before.joined(part)._replace(evidence=part.evidence) if before else part
        )

    def match(self, parts: list[Track]) -> list[int]:
        """Add the latest frame's objects to the tracklets that they continue, and return their numbers."""
        close(self._matchable, self.picture.seconds)
        joined = extend(self._matchable, parts)
        self._tracklets |= {tracklet.number: tracklet for tracklet in joined}
        return [tracklet.number for tracklet in joined]

    def closed(self) -> Shot | None:
        """None for a still with no objects, which could link nothing."""
        if self._first.seconds is None and not self._tracklets:
            return None
        tracklets = tuple(each._replace(interval=self.interval) for each in self._tracklets.values())
        closing = Snapshot(0, 0, b"") if self._first.is_timeless else self._snapshot(self.cells)
        return Shot(
            self._first, self.picture.moment, self._opening or closing, closing, self.interval, tracklets
        )

    def _snapshot(self, cells: np.ndarray) -> Snapshot:
        height, width = self.picture.grey.shape
        return snapshot_of(cells, height, width)
