"""The three result tables, and how scored frames become their rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gabormark.method.models.findings import CANDIDATE, NO_OBJECT, OBJECT, Findings

Dataset = Literal["frames", "candidates", "objects"]

_KEY = [("source", pa.string()), ("frame", pa.int64())]
_ORIGIN = [("camera", pa.string()), ("time", pa.timestamp("us", "UTC"))]


def _floats(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.float32()) for name in names]


SCHEMAS: dict[Dataset, pa.Schema] = {
    "frames": pa.schema(
        [
            *_KEY,
            ("offset_seconds", pa.float64()),
            ("width", pa.int32()),
            ("height", pa.int32()),
            ("model", pa.string()),
            ("status", pa.string()),
            ("error", pa.string()),
            *_ORIGIN,
        ]
    ),
    "candidates": pa.schema(
        [
            *_KEY,
            ("landmark", pa.string()),
            ("rank", pa.int16()),
            *_floats("x", "y", "score", "confidence", "scale", "rotation"),
            ("object", pa.int16()),
            ("visible", pa.bool_()),
            *_ORIGIN,
        ]
    ),
    "objects": pa.schema(
        [
            *_KEY,
            ("object", pa.int16()),
            *_floats("probability", "x_min", "y_min", "x_max", "y_max", "scale", "rotation"),
            *_ORIGIN,
        ]
    ),
}


class ScoredFrame(NamedTuple):
    """A frame that was tried: what was found in it, or the reason why it failed."""

    source: str | None
    frame: int = 0
    offset_seconds: float | None = None
    camera: str | None = None
    time: datetime | None = None
    width: int | None = None
    height: int | None = None
    findings: Findings | None = None
    error: str | None = None

    @property
    def rows(self) -> int:
        return 1 + (len(self.findings.candidates) + len(self.findings.objects) if self.findings else 0)


def frames_table(frames: Sequence[ScoredFrame], model: str) -> pa.Table:
    columns = {
        name: [getattr(frame, name) for frame in frames] for name in ScoredFrame._fields if name != "findings"
    }
    columns["model"] = [model] * len(frames)
    columns["status"] = ["ok" if frame.error is None else "failed" for frame in frames]
    return pa.table(columns, SCHEMAS["frames"])


def candidates_table(frames: Sequence[ScoredFrame], landmarks: Sequence[str]) -> pa.Table:
    columns = _columns(frames, "candidates", CANDIDATE)
    columns["landmark"] = pa.array(landmarks, pa.string()).take(columns["landmark"])
    columns["object"] = pa.array(columns["object"], mask=columns["object"] == NO_OBJECT)
    return pa.table(columns, SCHEMAS["candidates"])


def objects_table(frames: Sequence[ScoredFrame]) -> pa.Table:
    return pa.table(_columns(frames, "objects", OBJECT), SCHEMAS["objects"])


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
