"""Rows counted by camera and slot of five minutes.

A fleet's video has billions of rows in a few weeks. So a scheduled score stores each part's counts, and a
check reads the rows of only those parts that have changed since.
"""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gabormark.data import storage
from gabormark.data.results.content import digest
from gabormark.data.results.manifest import STATE, UNDATED, Part
from gabormark.data.results.results import Results

EPOCH, SLOT = datetime(1970, 1, 1, tzinfo=UTC), timedelta(minutes=5)
_SIGHTING = timedelta(seconds=10)  # About as long as a vehicle is in view.

# Slots are numbered from the epoch. Several rows may have one camera and slot, each with only some columns.
_SCHEMA = pa.schema(
    {"part": pa.int64(), "camera": pa.string(), "slot": pa.int64(), "longest_offset": pa.float64()}
    | dict.fromkeys(
        ("frames", "failed", "sightings", "passes", "least_checksum", "greatest_checksum"), pa.int64()
    )
)


def read_counts(results: Results, since: date, *, store: bool) -> pa.Table:
    """Of the parts from a day on. `store` keeps the counts in the results, for the next call."""
    location, stored = storage.join(results.location, STATE, "counts.parquet"), _SCHEMA.empty_table()
    with suppress(storage.NotFound, pa.ArrowException, OSError, ValueError):  # All can be counted again.
        file = pa.BufferReader(storage.read_bytes(location))
        stored = pq.ParquetFile(file, page_checksum_verification=True).read().cast(_SCHEMA)
    parts = {
        digest(part.model_dump_json()): part
        for part in results.manifest.parts
        if str(since) <= part.day != UNDATED
    }
    known = set(stored["part"].unique().to_pylist())
    tables = [stored.filter(pc.field("part").isin(pa.array(parts, pa.int64())))]
    for key in parts.keys() - known:
        tables += [
            table.append_column("part", pa.repeat(key, len(table))) for table in _count(results, parts[key])
        ]
    counts = pa.concat_tables(tables, promote_options="default")
    if store and not (len(tables) == 1 and len(counts) == len(stored)):
        buffer = pa.BufferOutputStream()
        pq.write_table(counts, buffer, write_page_checksum=True)
        storage.write_bytes(location, buffer.getvalue().to_pybytes())
    return counts


def _count(results: Results, part: Part) -> list[pa.Table]:
    frames = results.read(
        part, "frames", ["camera", "time", "error", "offset_seconds", "checksum", "changed"]
    )
    # Video has no checksums. Its repeated frames get one that they share, and any other its own.
    of_video = pc.if_else(pc.equal(frames["changed"], 0), -1, frames["time"].cast(pa.int64()))
    frames = frames.append_column("picture", pc.coalesce(frames["checksum"], of_video))
    objects = results.read(part, "objects", ["camera", "time"])
    tracks = results.read(part, "tracks", ["camera", "time", "moving"])
    tables = [
        _by_slot(
            frames,
            frames=("time", "count"),
            failed=("error", "count"),
            least_checksum=("picture", "min"),
            greatest_checksum=("picture", "max"),
            longest_offset=("offset_seconds", "max"),
        ),
        _by_slot(
            objects.append_column("moment", _periods(objects, _SIGHTING)),
            sightings=("moment", "count_distinct"),
        ),
        _by_slot(tracks.filter(tracks["moving"].fill_null(True)), passes=("time", "count")),
    ]
    return [table for table in tables if len(table)]


def _by_slot(rows: pa.Table, /, **aggregates: tuple[str, str]) -> pa.Table:
    groups = rows.append_column("slot", _periods(rows, SLOT)).group_by(["camera", "slot"], use_threads=False)
    return groups.aggregate(list(aggregates.values())).rename_columns(["camera", "slot", *aggregates])


def _periods(rows: pa.Table, length: timedelta) -> pa.ChunkedArray:
    """How many whole periods lie between the epoch and each row's time."""
    return pc.divide(rows["time"].cast(pa.int64()), length // timedelta(microseconds=1))
