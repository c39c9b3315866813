"""What each camera did in the last weeks, as arrays over slots of five minutes."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.results import Results


@dataclass
class Activity:
    """One camera's counts. Each array has a value for each slot."""

    frames: np.ndarray
    failed: np.ndarray
    passes: np.ndarray  # tracks that did not stand still
    sightings: np.ndarray  # stretches of ten seconds with an object, for rows that have no tracks
    checksums: np.ndarray  # (2, slots): the pictures' least and greatest, or NaN
    longest_recording: timedelta = timedelta(0)


def newest_frame(results: Results, clock: datetime) -> datetime | None:
    """The latest time of any frame. One in the future comes from a camera whose clock is wrong."""
    newest = None
    for part in reversed([part for part in results.parts if part.day <= str(clock.date())]):
        if newest and part.day < str(newest.date()):
            break
        times = results.read(part, "frames", ["time"]).filter(pc.field("time") <= clock)["time"]
        newest = max(filter(None, (newest, pc.max(times).as_py())), default=None)
    return newest


def activities(counts: pa.Table, first: int, slots: int) -> dict[str | None, Activity]:
    """For each camera with a frame in so many slots from the first. `counts` are from `read_counts`."""
    counts = counts.filter((pc.field("slot") >= first) & (pc.field("slot") < first + slots))
    names = [name for name in counts.column_names if name not in ("part", "camera")]
    lists = counts.group_by("camera", use_threads=False).aggregate([(name, "list") for name in names])
    cameras = {}
    for row, camera in enumerate(lists["camera"].to_pylist()):
        column = {name: lists[f"{name}_list"][row].values.to_numpy(zero_copy_only=False) for name in names}
        at, checksums = column["slot"] - first, np.full((2, slots), np.nan)
        np.fmin.at(checksums[0], at, column["least_checksum"])
        np.fmax.at(checksums[1], at, column["greatest_checksum"])
        frames, failed, passes, sightings = (
            np.bincount(at, np.nan_to_num(column[name]), slots).astype(np.int32)
            for name in ("frames", "failed", "passes", "sightings")
        )
        if frames.any():
            longest = timedelta(seconds=np.nan_to_num(column["longest_offset"]).max())
            cameras[camera] = Activity(frames, failed, passes, sightings, checksums, longest)
    return cameras
