"""What each camera did in the last weeks, counted in slots of five minutes."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.results import Results

SLOT = timedelta(minutes=5)
_SIGHTING = timedelta(seconds=10)  # About as long as a vehicle is in view.


@dataclass
class Activity:
    """One camera's counts. Each array has a value for each slot."""

    frames: np.ndarray
    failed: np.ndarray
    passes: np.ndarray  # tracks that did not stand still
    sightings: np.ndarray  # stretches of ten seconds with an object, for rows that have no tracks
    checksums: np.ndarray  # (2, slots): the pictures' least and greatest, or NaN
    longest_recording: timedelta = timedelta(0)

    @classmethod
    def empty(cls, slots: int) -> "Activity":
        frames, failed, passes, sightings = np.zeros((4, slots), np.int32)
        return cls(frames, failed, passes, sightings, np.full((2, slots), np.nan))


def newest_frame(results: Results, clock: datetime) -> datetime | None:
    """The latest time of any frame. One in the future comes from a camera whose clock is wrong."""
    newest = None
    for part in reversed([part for part in results.parts if part.day <= str(clock.date())]):
        if newest and part.day < str(newest.date()):
            break
        times = results.read(part, "frames", ["time"]).filter(pc.field("time") <= clock)["time"]
        newest = max(filter(None, (newest, pc.max(times).as_py())), default=None)
    return newest


def read_activity(results: Results, start: datetime, slots: int) -> dict[str | None, Activity]:
    """For each camera with a frame in these slots. Only the parts of their days are read."""
    cameras: dict[str | None, Activity] = defaultdict(lambda: Activity.empty(slots))

    def by_camera(table: pa.Table, *aggregates: tuple[str, str]) -> Iterator[tuple[Any, ...]]:
        """For each camera: its activity, its slots that have rows, and an array of each aggregate in them."""
        table = table.append_column("slot", _periods(table["time"], start, SLOT))
        table = table.filter((pc.field("time") >= start) & (pc.field("slot") < slots))
        groups = table.group_by(["camera", "slot"], use_threads=False).aggregate(list(aggregates))
        names = ["slot", *map("_".join, aggregates)]
        lists = groups.group_by("camera", use_threads=False).aggregate([(name, "list") for name in names])
        for row, camera in enumerate(lists["camera"].to_pylist()):
            columns = (lists[f"{name}_list"][row].values.to_numpy(zero_copy_only=False) for name in names)
            yield cameras[camera], *columns

    first_day, last_day = str(start.date()), str((start + slots * SLOT).date())
    for part in (part for part in results.parts if first_day <= part.day <= last_day):
        frames = results.read(part, "frames", ["camera", "time", "error", "offset_seconds", "checksum"])
        counted = ("time", "count"), ("error", "count"), ("checksum", "min"), ("checksum", "max")
        for camera, at, count, failed, least, greatest, offsets in by_camera(
            frames, *counted, ("offset_seconds", "max")
        ):
            camera.frames[at] += count
            camera.failed[at] += failed
            camera.checksums[0, at] = np.fmin(camera.checksums[0, at], least)
            camera.checksums[1, at] = np.fmax(camera.checksums[1, at], greatest)
            longest = timedelta(seconds=np.nan_to_num(offsets).max())
            camera.longest_recording = max(camera.longest_recording, longest)
        objects = results.read(part, "objects", ["camera", "time"])
        objects = objects.append_column("moment", _periods(objects["time"], start, _SIGHTING))
        for camera, at, count in by_camera(objects, ("moment", "count_distinct")):
            camera.sightings[at] += count
    for tracks in results.stream("tracks", ["camera", "time", "moving"], since=start.date()):
        for camera, at, count in by_camera(
            tracks.filter(tracks["moving"].fill_null(True)), ("time", "count")
        ):
            camera.passes[at] += count
    return {name: camera for name, camera in cameras.items() if camera.frames.any()}


def _periods(times: pa.ChunkedArray, start: datetime, length: timedelta) -> pa.ChunkedArray:
    """How many whole periods lie between the start and each time."""
    microseconds = pc.subtract(times.cast(pa.int64()), round(start.timestamp() * 1e6))
    return pc.divide(microseconds, length // timedelta(microseconds=1))
