"""The datasets: their columns, and how scored frames become their rows."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from gabormark.method.models.findings import CANDIDATE, NO_OBJECT, OBJECT, Findings

if TYPE_CHECKING:
    from gabormark.method.models.model import Model

_KEY = [("source", pa.string()), ("frame", pa.int64())]
TIME = pa.timestamp("us", "UTC")
_ORIGIN = [("camera", pa.string()), ("time", TIME)]


class ScoredFrame(NamedTuple):
    """A frame that was tried: what was found in it, or the reason why it failed.

    `quality` and `track` have a value for each object. `tracks` are rows of that dataset, for a frame whose
    objects can be in no other. `shots` are rows for linking, of the frames from this one on.
    """

    source: str | None
    frame: int = 0
    offset_seconds: float | None = None
    camera: str | None = None
    time: datetime | None = None
    width: int | None = None
    height: int | None = None
    findings: Findings | None = None
    error: str | None = None
    changed: float | None = None
    checksum: int | None = None
    quality: np.ndarray | Sequence[float] | None = None
    track: Sequence[int | None] | None = None
    tracks: Sequence[dict[str, Any]] = ()
    shots: Sequence[dict[str, Any]] = ()

    @property
    def rows(self) -> int:
        return 1 + (len(self.findings.candidates) + len(self.findings.objects) if self.findings else 0)


class Dataset(NamedTuple):
    """A folder of Parquet files in results. `columns` takes frames that one model has scored."""

    schema: pa.Schema
    columns: Callable[[Sequence[ScoredFrame], Model], dict[str, Any]]

    def table(self, frames: Sequence[ScoredFrame], model: Model) -> pa.Table:
        return pa.table(self.columns(frames, model), self.schema)


def _frames(frames: Sequence[ScoredFrame], model: Model) -> dict[str, Any]:
    names = [name for name in SCHEMAS["frames"].names if name in ScoredFrame._fields]
    return {name: [getattr(frame, name) for frame in frames] for name in names} | {
        "model": [model.identity] * len(frames),
        "status": ["ok" if frame.error is None else "failed" for frame in frames],
    }


def _candidates(frames: Sequence[ScoredFrame], model: Model) -> dict[str, Any]:
    columns = _columns(frames, "candidates", CANDIDATE)
    return columns | {
        "landmark": pa.array(model.landmarks, pa.string()).take(columns["landmark"]),
        "object": pa.array(columns["object"], mask=columns["object"] == NO_OBJECT),
    }


def _objects(frames: Sequence[ScoredFrame], model: Model) -> dict[str, Any]:
    columns: dict[str, Any] = _columns(frames, "objects", OBJECT) | {"quality": [], "track": []}
    for frame in frames:
        if count := frame.findings and len(frame.findings.objects):
            columns["quality"] += [None] * count if frame.quality is None else map(float, frame.quality)
            columns["track"] += [None] * count if frame.track is None else frame.track
    return columns


def _tracks(frames: Sequence[ScoredFrame], model: Model) -> dict[str, Any]:
    rows = [row for frame in frames for row in frame.tracks]
    return {name: [row.get(name) for row in rows] for name in SCHEMAS["tracks"].names}


def _columns(frames: Sequence[ScoredFrame], kind: str, dtype: np.dtype) -> dict[str, pa.Array | np.ndarray]:
    """Every frame's records as columns, each record beside the source, frame, camera and time."""
    found = [frame for frame in frames if frame.findings]
    arrays = [np.asarray(getattr(frame.findings, kind), dtype) for frame in found]
    # np.concatenate would compare the record types pair by pair, at several times the cost.
    records = np.frombuffer(b"".join(array.tobytes() for array in arrays), dtype)
    owners = np.repeat(np.arange(len(found)), [len(array) for array in arrays])
    return {name: np.ascontiguousarray(records[name]) for name in dtype.names or ()} | {
        name: pa.array([getattr(frame, name) for frame in found], type_).take(owners)
        for name, type_ in _KEY + _ORIGIN
    }


def _schema(**types: Any) -> pa.Schema:
    return pa.schema([*_KEY, *types.items(), *_ORIGIN])


def _floats(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "float32")


# A dataset that is added here is staged, published, replaced and pruned with the others.
# They are published in this order, so that a frame appears after what was found in it.
# The columns of later formats come last, so that the others keep their places.
DATASETS = {
    "candidates": Dataset(
        _schema(
            landmark="string",
            rank="int16",
            **_floats("x", "y", "score", "confidence", "scale", "rotation"),
            object="int16",
            visible="bool",
        ),
        _candidates,
    ),
    "objects": Dataset(
        _schema(
            object="int16", **_floats("probability", "x_min", "y_min", "x_max", "y_max", "scale", "rotation")
        )
        .append(pa.field("track", "int64"))
        .append(pa.field("quality", "float32")),
        _objects,
    ),
    "tracks": Dataset(
        _schema(
            object="int16",
            track="int64",
            frames="int64",
            moving="bool",
            **_floats("probability", "direction", "distance"),
            first_source="string",
            first_frame="int64",
            first_time=TIME,
            last_source="string",
            last_frame="int64",
            last_time=TIME,
        ),
        _tracks,
    ),
    "frames": Dataset(
        _schema(
            offset_seconds="float64",
            width="int32",
            height="int32",
            model="string",
            status="string",
            error="string",
        )
        .append(pa.field("changed", "float32"))
        .append(pa.field("checksum", "int64")),
        _frames,
    ),
}
SCHEMAS = {name: dataset.schema for name, dataset in DATASETS.items()}
