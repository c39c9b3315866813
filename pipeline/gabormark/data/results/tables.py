"""A part's tables as files: reading one, and staging its next version."""

import io
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from gabormark.data import storage
from gabormark.data.results import ledger, shots
from gabormark.data.results.manifest import EMPTY_PART, Part, Rename, Table, part_location, staging_location
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import GabormarkError

ROW_GROUP = 1 << 17

# In the order of publishing: a frame counts as done only after its rows have appeared.
TABLES = SCHEMAS | {
    "shots": shots.SCHEMA,
    "slots": pa.schema(
        {"inputs": pa.int64(), "state": pa.binary()}
        | dict.fromkeys(("tracklets", "tracks", "reported", "hidden"), pa.list_(pa.int64()))
    ),
    "states": pa.schema({"camera": pa.string(), "state": pa.binary()}),  # of the linkers, at midnight
    "ledger": ledger.SCHEMA,
}


class DamagedPart(GabormarkError):
    """A part's file is missing or cannot be read. The arguments are the message and the part's name."""

    def __str__(self) -> str:
        return self.args[0]


@dataclass(frozen=True)
class Built:
    """A part's next version, staged."""

    part: Part
    is_new: bool
    steps: tuple[Rename, ...]


def new_part_name(day: str) -> str:
    return f"{day}_{uuid.uuid4().hex[:16]}"


def read_part(results: str, part: Part | None, name: Table, columns: Sequence[str] | None = None) -> pa.Table:
    """One table of a part, read in one request so that it cannot change halfway."""
    schema = TABLES[name]
    columns = columns or schema.names
    if part is None or not part.rows.get(name):
        return pa.Table.from_batches([], schema).select(columns)
    location, advice = part_location(results, name, part.name), "`gabormark score` mends it from the archive."
    try:
        file = pq.ParquetFile(pa.BufferReader(storage.read_bytes(location)), page_checksum_verification=True)
        stored = file.schema_arrow.names
        table = file.read([column for column in columns if column in stored], use_threads=False)
    except storage.NotFound:
        raise DamagedPart(f"{location} is missing. {advice}", part.name) from None
    except pa.ArrowException, OSError:
        raise DamagedPart(f"{location} is damaged. {advice}", part.name) from None
    if name == "ledger" and stored != schema.names:
        return ledger.from_format_1(table)
    for column in set(columns) - set(stored):  # format 1 lacks some
        table = table.append_column(column, pa.nulls(file.metadata.num_rows, schema.field(column).type))
    return table.select(columns)


def stage(results: str, folder: str, label: str, suffix: str, data: bytes) -> str:
    """Never under the same name twice, so that a task that runs again cannot touch a committed file."""
    staged = f"{folder}/{label}-{uuid.uuid4().hex}.{suffix}"
    storage.write_bytes(staging_location(results, staged), data)
    return staged


def stage_tables(
    results: str, folder: str, part: Part, tables: Mapping[Table, pa.Table | None], *, is_new: bool = False
) -> Built:
    """The part with these tables in place of its own. None deletes one."""
    rows, file_bytes, steps = dict(part.rows), dict(part.file_bytes), []
    for name, table in tables.items():
        staged = None
        if table is None:
            rows.pop(name, None)
            file_bytes.pop(name, None)
        else:
            data = _as_parquet(table, name)
            rows[name], file_bytes[name] = len(table), len(data)
            staged = stage(results, folder, name, "parquet", data)
        steps.append(Rename(table=name, part=part.name, staged=staged))
    return Built(part.model_copy(update={"rows": rows, "file_bytes": file_bytes}), is_new, tuple(steps))


def stage_empty_parts(results: str, folder: str) -> tuple[Rename, ...]:
    tables = {name: pa.Table.from_batches([], schema) for name, schema in SCHEMAS.items()}
    return stage_tables(results, folder, Part(name=EMPTY_PART, rows={}, period=None), tables).steps


def _as_parquet(table: pa.Table, name: Table) -> bytes:
    sink = io.BytesIO()
    repetitive = [column.name for column in table.schema if not pa.types.is_floating(column.type)]
    dictionary = name in SCHEMAS and repetitive
    pq.write_table(
        table, sink, ROW_GROUP, compression="zstd", use_dictionary=dictionary, write_page_checksum=True
    )
    return sink.getvalue()
