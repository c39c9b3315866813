"""Parts: staging rows as pieces, building parts from pieces, and the steps that publish them."""

import io
import uuid
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gabormark.data import storage
from gabormark.data.results import ledger
from gabormark.data.results.journal import in_threads
from gabormark.data.results.manifest import (
    EMPTY_PART,
    Part,
    Period,
    Step,
    Table,
    part_location,
    staging_location,
)
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import GabormarkError

ROW_GROUP = 1 << 17
_SCHEMAS = SCHEMAS | {"ledger": ledger.SCHEMA}  # a frame counts as done only after its rows have appeared


@dataclass(frozen=True, slots=True)
class Piece:
    """The staged rows of some frames of one day."""

    staged: str
    day: str
    size: int  # rows, in all tables
    period: Period | None
    homes: tuple[str, ...] = ()  # the parts that hold older rows of its sources
    replaces: tuple[str, ...] = ()  # those sources


@dataclass
class Build:
    """How to make a part's next version: `base` without some sources or times, and then the pieces."""

    name: str
    base: Part | None = None
    pieces: list[Piece] = field(default_factory=list)
    without: list[str] = field(default_factory=list)
    prune_before: datetime | None = None

    @property
    def size(self) -> int:
        return (self.base.size if self.base else 0) + sum(piece.size for piece in self.pieces)


@dataclass(frozen=True)
class Built:
    """A part's next version, staged."""

    part: Part
    is_new: bool
    steps: tuple[Step, ...]


def new_part_name(day: str) -> str:
    return f"{day}_{uuid.uuid4().hex[:16]}"


def _stage(results: str, folder: str, label: str, suffix: str, data: bytes) -> str:
    """Never under the same name twice, so that a task that runs again cannot touch a committed file."""
    staged = f"{folder}/{label}-{uuid.uuid4().hex}.{suffix}"
    storage.write_bytes(staging_location(results, staged), data)
    return staged


def stage_piece(results: str, folder: str, label: str, tables: Mapping[Table, pa.Table]) -> str:
    """Write the tables as one file, which is one request on S3. Pieces sort by `label` within a part."""
    bundle = io.BytesIO()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, table in tables.items():
            with (
                archive.open(name, "w") as file,
                pa.ipc.new_stream(file, table.schema, options=options) as out,
            ):
                out.write_table(table)
    return _stage(results, folder, label, "zip", bundle.getvalue())


def _stage_table(results: str, folder: str, name: Table, part: str, table: pa.Table) -> Step:
    sink = io.BytesIO()
    repetitive = [column.name for column in table.schema if not pa.types.is_floating(column.type)]
    pq.write_table(table, sink, ROW_GROUP, compression="zstd", use_dictionary=name != "ledger" and repetitive)
    return Step(table=name, part=part, staged=_stage(results, folder, name, "parquet", sink.getvalue()))


def stage_empty_parts(results: str, folder: str) -> tuple[Step, ...]:
    return tuple(
        _stage_table(results, folder, name, EMPTY_PART, pa.Table.from_batches([], schema))
        for name, schema in SCHEMAS.items()
    )


def read_part(results: str, part: Part | None, name: Table, columns: Sequence[str] | None = None) -> pa.Table:
    """One table of a part, read in one request so that it cannot change halfway."""
    if part is None or not part.rows.get(name):
        return pa.Table.from_batches([], _SCHEMAS[name]).select(columns or _SCHEMAS[name].names)
    location = part_location(results, name, part.name)
    try:
        return pq.ParquetFile(pa.BufferReader(storage.read_bytes(location))).read(columns, use_threads=False)
    except storage.NotFound:
        raise storage.NotFound(f"{location} is missing. Restore it, or score into new results.") from None
    except (pa.ArrowException, OSError):
        raise GabormarkError(f"{location} is damaged. Restore it, or score into new results.") from None


def build_part(build: Build, results: str, folder: str) -> Built:
    """Stage a part's next version. Nothing changes until its steps are committed."""
    pieces = sorted(build.pieces, key=lambda piece: piece.staged)
    bundles = in_threads(storage.read_bytes, (staging_location(results, piece.staged) for piece in pieces))
    removal = _Removal(build, results)
    had = build.base.rows if build.base else {}
    rows: dict[Table, int] = {}
    steps = []
    for name in sorted(_SCHEMAS, key=lambda name: name != "frames"):
        is_closed = name not in ("frames", "ledger") and "frames" not in rows
        kept = removal.apply(name, read_part(results, None if is_closed else build.base, name))
        table = pa.concat_tables([kept, *(_unpack(bundle, name) for bundle in bundles)])
        if len(table) or (name in had and "frames" in rows):
            rows[name] = len(table)
            steps.append(_stage_table(results, folder, name, build.name, table))
        elif name in had:
            steps.append(Step(table=name, part=build.name, staged=None))
    periods = [piece.period for piece in pieces] + ([build.base.period] if build.base else [])
    part = Part(name=build.name, rows=rows, period=Period.covering(periods))
    return Built(part, build.base is None, tuple(steps))


def count_old_frames(results: str, part: Part, before: datetime) -> int:
    return _Removal(Build(part.name, part, prune_before=before), results).old_frames


def _unpack(bundle: bytes, name: Table) -> pa.Table:
    with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        return pa.ipc.open_stream(archive.read(name)).read_all()


class _Removal:
    """Takes replaced sources, or what is old, out of a part's tables."""

    def __init__(self, build: Build, results: str) -> None:
        self._replaced, self._before = build.without, build.prune_before
        self._old_undated: list[str] = []
        self._pruned: list[str] = []
        self.old_frames = 0
        if self._before:
            frames = read_part(results, build.base, "frames", ["source", "time"])
            undated = frames.filter(frames["time"].is_null())["source"].unique().to_pylist()
            entries = read_part(results, build.base, "ledger")
            self._old_undated = ledger.modified_before(entries, undated, self._before)
            old = frames.filter(self._is_old(frames))
            self._pruned, self.old_frames = old["source"].unique().to_pylist(), len(old)

    def apply(self, name: Table, table: pa.Table) -> pa.Table:
        if self._before and name == "ledger":
            return ledger.mark_pruned(table, self._pruned)
        if self._before:
            return table.filter(pc.invert(self._is_old(table)))
        if self._replaced and name == "ledger":
            return ledger.without(table, self._replaced)
        return table.filter(pc.invert(_is_from(table, self._replaced))) if self._replaced else table

    def _is_old(self, table: pa.Table) -> pa.ChunkedArray:
        return pc.coalesce(pc.less(table["time"], self._before), _is_from(table, self._old_undated))


def _is_from(table: pa.Table, sources: list[str]) -> pa.ChunkedArray:
    return pc.is_in(table["source"], pa.array(sources, pa.string()))


def publication(parts: Iterable[Part], built: Sequence[Built]) -> dict[str, object]:
    """The changes to commit for built parts.

    Existing files change before new ones appear, so a reader never meets a row in both its old and new file.
    """
    after = {part.name: part for part in parts} | {each.part.name: each.part for each in built}
    stages = (
        tuple(step for each in built if each.is_new == new for step in each.steps if step.table == table)
        for table in _SCHEMAS
        for new in (False, True)
    )
    return {
        "parts": tuple(part for part in after.values() if part.rows),
        "steps": tuple(filter(None, stages)),
    }
