"""Shots as they are stored for linking, and linked tracks as rows.

A stored shot does not name its source, which may be moved. It gets the name as it is read, together with the
source's origin, from which the ids of its tracks are made.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic import ConfigDict, TypeAdapter

from gabormark.data.results.content import content_of, digest
from gabormark.data.results.rows import TIME
from gabormark.method.tracking.records import Key, Shot, Track

if TYPE_CHECKING:
    from gabormark.method.tracking.tracker import Tracked

NAMELESS = "\0"  # the source of the frames that a tracker is given

SCHEMA = pa.schema(
    {
        "source": pa.string(),
        "origin": pa.int64(),
        "camera": pa.string(),
        "time": TIME,
        "shot": pa.binary(),
        "digest": pa.int64(),  # of that and the origin
        # For each of its objects:
        "frames": pa.list_(pa.int64()),
        "objects": pa.list_(pa.int16()),
        "tracklets": pa.list_(pa.int32()),
    }
)


@cache
def as_json(kind: Any) -> TypeAdapter[Any]:
    config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants")
    return TypeAdapter(kind, config=config)


def marked(source: str, origin: int) -> str:
    return f"{source}\0{origin}"


def shot_row(
    shot: Shot, tracked: Sequence[Tracked], source: str, origin: int, camera: str | None
) -> dict[str, Any]:
    """`tracked` are the frames of this shot, and maybe of others."""
    first = shot.first
    own = [each for each in tracked if first.frame <= each.moment.frame <= shot.last.frame]
    counts = [len(each.tracklets) for each in own]
    members = (
        np.repeat([each.moment.frame for each in own], counts),
        np.concatenate([each.findings.objects["object"] for each in own]),
        np.concatenate([each.tracklets for each in own]),
    )
    values = source, origin, camera, first.time, *_stored(shot, origin), *members
    return dict(zip(SCHEMA.names, values, strict=True))


def _stored(shot: Shot, origin: int) -> tuple[bytes, int]:
    data = as_json(Shot).dump_json(shot)
    return data, content_of(b"%d %b" % (origin, data)).whole


def read_shot(stored: bytes, source: str) -> Shot:
    return as_json(Shot).validate_json(
        stored.replace(json.dumps(NAMELESS).encode(), json.dumps(source).encode())
    )


def without_old(table: pa.Table, before: datetime) -> pa.Table:
    """Without the shots that ended, and the tracklets that began, before a time."""
    rows = []
    for row in table.to_pylist():
        if row["time"] and row["time"] < before:
            shot = read_shot(row["shot"], NAMELESS)
            if (shot.last.time or before) < before:
                continue
            later = tuple(each for each in shot.tracklets if (each.first.moment.time or before) >= before)
            row["shot"], row["digest"] = _stored(shot._replace(tracklets=later), row["origin"])
        rows.append(row)
    return pa.Table.from_pylist(rows, SCHEMA)


def track_id(key: Key) -> int:
    source, frame, number = key
    return digest(source.partition("\0")[2], frame, number)


def track_row(track: Track, camera: str | None) -> dict[str, Any]:
    """For a track whose sources are `marked`."""
    row = {
        name: getattr(track, name) for name in ("frames", "probability", "moving", "direction", "distance")
    }
    for prefix, seen in ("", track.best), ("first_", track.first), ("last_", track.last):
        source, frame, _, time = seen.moment
        row |= {f"{prefix}source": source.partition("\0")[0], f"{prefix}frame": frame, f"{prefix}time": time}
    return row | {"track": track_id(track.key), "camera": camera, "object": track.best.object}
