"""Parts: staging rows as pieces, building parts from pieces, and the steps that publish them."""

import io
import uuid
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pyarrow as pa

from gabormark.data import storage
from gabormark.data.results import changes
from gabormark.data.results.changes import Amendment
from gabormark.data.results.journal import in_threads
from gabormark.data.results.manifest import Part, Period, Table, staging_location
from gabormark.data.results.rows import SCHEMAS
from gabormark.data.results.tables import TABLES, Built, read_part, stage, stage_tables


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
    """How to make a part's next version: `base` with the changes in this order, and then the pieces."""

    name: str
    base: Part | None = None
    lost: Sequence[Table] = ()  # tables whose files cannot be read
    amendments: list[Amendment] = field(default_factory=list)
    without: list[str] = field(default_factory=list)
    prune_before: datetime | None = None
    pieces: list[Piece] = field(default_factory=list)

    @property
    def size(self) -> int:
        return (self.base.size if self.base else 0) + sum(piece.size for piece in self.pieces)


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
    return stage(results, folder, label, "zip", bundle.getvalue())


def build_parts(builds: Iterable[Build], results: str, folder: str) -> list[Built]:
    """Stage each part's next version. Nothing changes until their steps are committed."""
    return [_build_part(build, results, folder) for build in builds]


def count_old_frames(results: str, part: Part, before: datetime) -> int:
    frames = read_part(results, part, "frames", ["source", "time"])
    tables = {"frames": frames, "ledger": read_part(results, part, "ledger")}
    return len(frames) - len(changes.pruned(tables, before)["frames"])


def publication(parts: Iterable[Part], built: Sequence[Built]) -> dict[str, object]:
    """The changes to commit for built parts.

    Existing files change before new ones appear, so a reader never meets a row in both its old and new file.
    """
    after = {part.name: part for part in parts} | {each.part.name: each.part for each in built}
    stages = (
        tuple(step for each in built if each.is_new == new for step in each.steps if step.table == table)
        for table in TABLES
        for new in (False, True)
    )
    return {
        "parts": tuple(part for part in after.values() if part.rows),
        "steps": tuple(filter(None, stages)),
    }


def _build_part(build: Build, results: str, folder: str) -> Built:
    part = build.base or Part(name=build.name, rows={}, period=None)
    before = {name: read_part(results, None if name in build.lost else part, name) for name in TABLES}
    after = _with_pieces(_changed(before, build), build.pieces, results)
    is_open = any(len(after[name]) for name in SCHEMAS)
    files: dict[Table, pa.Table | None] = {}
    for name, table in after.items():
        if len(table) or (is_open and (name in part.rows or name == "frames")):
            if part.is_format_1 or name in build.lost or not table.equals(before[name]):
                files[name] = table
        elif name in part.rows:
            files[name] = None
    periods = [piece.period for piece in build.pieces] + ([part.period] if build.base else [])
    periods += [each.period for each in build.amendments if each.period]
    revision = uuid.uuid4().hex[:16] if files.keys() & {"shots", "objects"} else part.revision
    part = part.model_copy(update={"period": Period.covering(periods), "revision": revision})
    return stage_tables(results, folder, part, files, is_new=build.base is None)


def _changed(tables: changes.Tables, build: Build) -> changes.Tables:
    if build.lost:
        tables = changes.marked_lost(tables, build.lost, datetime.now(UTC))
    if build.amendments:
        tables = changes.amended(tables, build.amendments)
    if build.without:
        tables = changes.without(tables, build.without)
    return changes.pruned(tables, build.prune_before) if build.prune_before else tables


def _with_pieces(tables: changes.Tables, pieces: list[Piece], results: str) -> changes.Tables:
    chunks = {name: [table] for name, table in tables.items()}
    locations = sorted(staging_location(results, piece.staged) for piece in pieces)
    for bundle in in_threads(storage.read_bytes, locations):
        with zipfile.ZipFile(io.BytesIO(bundle)) as archive:
            for name in archive.namelist():
                chunks[name].append(pa.ipc.open_stream(archive.read(name)).read_all())
    return {name: pa.concat_tables(own) for name, own in chunks.items()}
