"""The step of `score`: a still, or a stretch of a video, through the tracker."""

import zlib
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame
from gabormark.data.archive.listing import Archive, Region
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.model_file.container import read_model
from gabormark.data.results.manifest import Recipe, Sizes
from gabormark.data.results.shots import NAMELESS, marked, shot_row, track_row
from gabormark.engine.runner.job import Stepped, not_shared
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.findings import NO_OBJECT, Findings
from gabormark.method.models.model import Model
from gabormark.method.tracking.records import Moment
from gabormark.method.tracking.tracker import Tracked, Tracker


@lru_cache(maxsize=2)
def load_model(location: str) -> Model:
    """Load a model and use it once, so that neither compiling nor a broken install is blamed on a file."""
    try:
        model = read_model(location)
    except storage.NotFound as error:
        raise not_shared(location) from error
    model.find(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8), top_k=1, min_confidence=0)
    return model


@lru_cache(maxsize=16)
def sized_model(location: str, sizes: Sizes | None) -> Model:
    model = load_model(location)
    return model.sized(*sizes) if sizes and isinstance(model, AutoModel) else model


def within(region: Region | None, pixels: np.ndarray) -> np.ndarray:
    if region is None:
        return pixels
    inside = pixels[region.y_min : region.y_max, region.x_min : region.x_max]
    if not inside.size:
        height, width = pixels.shape
        raise UnreadableSource(f"the camera's region lies outside the {width}×{height} frame")
    return inside


class Finding:
    """It holds every frame back, so that a shot goes into the same part as its objects.

    A frame's value is the fields of its `ScoredFrame`, or None if it `was_pruned`.
    """

    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        archive: Archive,
        camera: str | None,
        source: tuple[str, int],
        was_pruned: Callable[[datetime | None], bool],
    ) -> None:
        """`source` is its name and its origin."""
        self._recipe, self._camera, self._source, self._was_pruned = recipe, camera, source, was_pruned
        self._is_still = not is_video(source[0])
        self._region = region = archive.region_of(camera)
        self._corner = (region.x_min, region.y_min) if region else (0, 0)
        self._tracker = Tracker(
            model,
            top_k=recipe.top_k,
            min_confidence=recipe.min_confidence,
            each_frame=recipe.each_frame,
            ignore=[np.subtract(polygon, self._corner) for polygon in archive.ignored_in(camera)],
        )
        self._frames: dict[int, Stepped] = {}
        self._tracked: list[Tracked] = []

    def add(self, frame: Frame) -> list[Stepped]:
        if self._was_pruned(frame.time):
            return [Stepped.of(frame)]
        # Converting a video's luma to full-range grey would cost a third of decoding it.
        grey, is_still = frame.pixels if self._recipe.each_frame else frame.luma, self._is_still
        value = {"width": grey.shape[1], "height": grey.shape[0]}
        if is_still:
            value["checksum"] = zlib.crc32(grey[::8, ::8].tobytes())
        # A still with no time can be in no track but its own, so its tracks are made here.
        name = marked(*self._source) if is_still and frame.time is None else NAMELESS
        moment = Moment(name, frame.index, frame.offset_seconds, frame.time)
        self._tracked += self._tracker.add(within(self._region, grey), moment)
        self._frames[frame.index] = Stepped.of(frame, value)
        return self.finish() if is_still else []

    def finish(self) -> list[Stepped]:
        tracked = self._tracked + self._tracker.finish()
        for each in tracked:
            found = {
                "findings": self._as_kept(each.findings),
                "quality": each.quality,
                "changed": each.changed,
            }
            self._frames[each.moment.frame].value.update(found)
        for shot in self._tracker.shots:
            value: dict[str, Any] = self._frames[shot.first.frame].value
            if shot.first.source == NAMELESS:
                value["shots"] = [shot_row(shot, tracked, *self._source, self._camera)]
            else:
                value["tracks"] = [track_row(track, self._camera) for track in shot.tracklets]
                ids = {row["object"]: row["track"] for row in value["tracks"]}
                value["track"] = [ids[number] for number in value["findings"].objects["object"].tolist()]
        return list(self._frames.values())

    def _as_kept(self, findings: Findings) -> Findings:
        """In the whole frame's coordinates."""
        candidates, objects = findings.candidates, findings.objects
        if self._recipe.objects_only:
            candidates = candidates[candidates["object"] != NO_OBJECT]
        if self._region:
            candidates, objects = candidates.copy(), objects.copy()
            for axis, shift in zip("xy", self._corner, strict=True):
                candidates[axis] += shift
                objects[f"{axis}_min"] += shift
                objects[f"{axis}_max"] += shift
        return Findings(candidates, objects)
