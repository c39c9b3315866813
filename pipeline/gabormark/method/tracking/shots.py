"""A shot as it grows: its clock, where it is cut, and the tracklets of its objects."""

from collections import deque

import numpy as np

from gabormark.method.tracking.change import cell_means, changed_share, is_cut, scene_of
from gabormark.method.tracking.following import Picture
from gabormark.method.tracking.linking import close, extend
from gabormark.method.tracking.records import Moment, Scene, Shot, Track

USUAL_INTERVAL = 0.04  # seconds, until the frames' own times say
_MAY_BE_CUT = 0.25  # the share of the picture that changed
# A jolt changes so much of the picture, and so many times as much as any of the last few frames did. Frames
# that are farther apart always differ too much to tell.
_JOLT_SHARE, _JOLT_TIMES, _JOLT_FRAMES, _JOLT_INTERVAL = 0.03, 3.0, 16, 0.1


class OpenShot:
    """`picture` is its latest frame, and `cells` are that frame's mean grey levels."""

    def __init__(self, grey: np.ndarray, moment: Moment, cell: int, before: "OpenShot | None") -> None:
        self.picture = Picture(moment, moment.seconds or 0.0, grey, 1.0 if before else None, jolted=False)
        self.cells = cell_means(grey, cell)
        self.interval: float | None = before.interval if before else None
        self._first, self._first_cells, self._cell, self._frames = moment, self.cells, cell, 1
        self._changes: deque[float] = deque(maxlen=_JOLT_FRAMES)
        self._tracklets: dict[int, Track] = {}
        self._matchable: list[Track] = []

    def goes_on(self, grey: np.ndarray, moment: Moment) -> bool:
        """Take a frame, unless there is a cut before it."""
        if grey.shape != self.picture.grey.shape:
            return False
        cells = cell_means(grey, self._cell)
        changed = changed_share(self.cells, cells)
        if changed > _MAY_BE_CUT and is_cut(self._scene(self.cells), self._scene(cells)):
            return False
        step = (moment.seconds or 0.0) - (self.picture.moment.seconds or 0.0)
        step = step if step > 0 else self.interval or USUAL_INTERVAL
        seconds, usual = self.picture.seconds + step, max(self._changes, default=1.0)
        jolted = step < _JOLT_INTERVAL and changed > max(_JOLT_SHARE, _JOLT_TIMES * usual)
        self.picture, self.cells = Picture(moment, seconds, grey, changed, jolted), cells
        self.interval = (seconds - (self._first.seconds or 0.0)) / self._frames
        self._frames += 1
        self._changes.append(changed)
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
        scenes = self._scene(self._first_cells), self._scene(self.cells)
        return Shot(self._first, self.picture.moment, *scenes, self.interval, tracklets)

    def _scene(self, cells: np.ndarray) -> Scene:
        height, width = self.picture.grey.shape
        return scene_of(cells, height, width)
