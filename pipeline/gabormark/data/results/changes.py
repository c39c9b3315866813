"""Changes to the rows that a part holds: a source is amended, removed or pruned."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results import ledger, shots
from gabormark.data.results.manifest import Period, Table
from gabormark.data.results.rows import SCHEMAS

type Tables = dict[Table, pa.Table]

_NAMED = (*SCHEMAS, "shots")  # the tables that name sources


class Amendment(NamedTuple):
    """What became of a source's file, and the change that records it without scoring.

    A source is `retired` when another recording takes its name. One that is `replaced` changes nothing here:
    its rows go when the new ones come. One that is `copied` has been pruned, and stays so under both names.
    """

    event: Literal["touched", "unreadable", "moved", "copied", "retired", "replaced"]
    key: ledger.Key
    homes: tuple[str, ...]  # the parts that hold it
    entry: dict[str, Any]  # new values for its entries in the ledger
    name: str | None = None  # a new one
    period: Period | None = None  # of that name


def amended(tables: Tables, amendments: Sequence[Amendment]) -> Tables:
    """Each amendment is for a source as the part holds it now."""
    by_key = {each.key: each for each in amendments}
    entries = []
    for entry in ledger.entries_in(tables["ledger"]):
        if amendment := by_key.get(entry[:2]):
            if amendment.event == "copied":
                entries.append(entry)
            key, check = ledger.keys_of([amendment.name])[0] if amendment.name else amendment.key
            entry = entry._replace(key=key, check=check, **amendment.entry)
        entries.append(entry)
    names = tables["frames"]["source"].unique().to_pylist()
    renamed = {
        name: by_key[key].name
        for name, key in zip(names, ledger.keys_of(names), strict=True)
        if key in by_key and by_key[key].name
    }
    changed = {name: _renamed(tables[name], renamed) for name in _NAMED if renamed}
    return tables | changed | {"ledger": ledger.table_of(entries)}


def without(tables: Tables, sources: list[str]) -> Tables:
    keys = set(ledger.keys_of(sources))
    entries = [entry for entry in ledger.entries_in(tables["ledger"]) if entry[:2] not in keys]
    kept = {name: tables[name].filter(pc.invert(_is_from(tables[name], sources))) for name in _NAMED}
    return tables | kept | {"ledger": ledger.table_of(entries)}


def pruned(tables: Tables, before: datetime) -> Tables:
    """Takes as few tables as `frames` and `ledger`. A frame with no time is as old as its file was."""
    frames = tables["frames"]
    undated = frames.filter(frames["time"].is_null())["source"].unique().to_pylist()
    old_undated = ledger.modified_before(tables["ledger"], undated, before)

    def is_old(table: pa.Table) -> pa.ChunkedArray:
        return pc.coalesce(pc.less(table["time"], before), _is_from(table, old_undated))

    kept = {name: table.filter(pc.invert(is_old(table))) for name, table in tables.items() if name in SCHEMAS}
    if (table := tables.get("shots")) is not None:
        kept["shots"] = shots.without_old(table.filter(pc.invert(_is_from(table, old_undated))), before)
    cut, left = _keys_in(frames.filter(is_old(frames))), _keys_in(kept["frames"])
    entries = [
        entry._replace(pruned=True, emptied=entry[:2] not in left) if entry[:2] in cut else entry
        for entry in ledger.entries_in(tables["ledger"])
    ]
    return tables | kept | {"ledger": ledger.table_of(entries)}


def marked_lost(tables: Tables, lost: Collection[Table], now: datetime) -> Tables:
    """Every source that may have had rows in the lost tables is to be scored again."""
    if "ledger" in lost:
        keys = set().union(*(_keys_in(tables[name]) for name in _NAMED))
        entries = [ledger.Entry(*key, 0, ledger.LOST, False, False, now.timestamp()) for key in sorted(keys)]
    else:
        entries = ledger.entries_in(tables["ledger"])
        entries = [entry if entry.emptied else entry._replace(recipe=ledger.LOST) for entry in entries]
    return tables | {"ledger": ledger.table_of(entries)}


def _keys_in(table: pa.Table) -> set[ledger.Key]:
    return set(ledger.keys_of(table["source"].unique().to_pylist()))


def _is_from(table: pa.Table, sources: list[str]) -> pa.ChunkedArray:
    return pc.is_in(table["source"], pa.array(sources, pa.string()))


def _renamed(table: pa.Table, names: dict[str, Any]) -> pa.Table:
    old, new = pa.array(list(names), pa.string()), pa.array(list(names.values()), pa.string())
    for index, column in enumerate(table.column_names):
        if column.endswith("source"):
            values = pc.coalesce(new.take(pc.index_in(table[column], old)), table[column])
            table = table.set_column(index, column, values)
    return table
