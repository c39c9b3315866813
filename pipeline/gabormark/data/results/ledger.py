"""The ledger: which version of each source has been scored, by which recipe, and into which parts.

It holds digests and no names, so that it is small and outlives `prune` without naming anyone.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gabormark.data.archive.source import Source

SCHEMA = pa.schema(
    [
        ("key", pa.uint64()),  # the two halves of the name's digest
        ("check", pa.uint64()),
        ("version", pa.uint64()),
        ("recipe", pa.int32()),  # an index into the manifest's lineage
        ("failed", pa.bool_()),
        ("pruned", pa.bool_()),
        ("modified", pa.float64()),
    ]
)
_LOOKED_UP = ("key", "check", "version", "recipe", "failed", "pruned")


class Previous(NamedTuple):
    """What results already hold of a source that is to be scored again."""

    parts: tuple[str, ...]
    pruned: bool


def _digests(texts: Iterable[str]) -> np.ndarray:
    data = b"".join([blake2b(text.encode(), digest_size=16).digest() for text in texts])
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def entries(sources: Sequence[Source], recipe: int, failed: set[str], pruned: set[str]) -> pa.Table:
    names = [source.name for source in sources]
    key, check = _digests(names).T
    version = _digests(source.version for source in sources)[:, 0]
    marks = ([name in marked for name in names] for marked in (failed, pruned))
    modified = [source.modified for source in sources]
    return pa.table([key, check, version, [recipe] * len(names), *marks, modified], schema=SCHEMA)


def _pairs(table: pa.Table) -> Iterable[tuple[int, int]]:
    return zip(table["key"].to_pylist(), table["check"].to_pylist(), strict=True)


def _is_among(table: pa.Table, names: Sequence[str]) -> np.ndarray:
    wanted = set(map(tuple, _digests(names).tolist()))
    return np.array([pair in wanted for pair in _pairs(table)], bool)


def without(table: pa.Table, names: Sequence[str]) -> pa.Table:
    return table.filter(~_is_among(table, names))


def mark_pruned(table: pa.Table, names: Sequence[str]) -> pa.Table:
    pruned = table["pruned"].to_numpy() | _is_among(table, names)
    return table.set_column(SCHEMA.get_field_index("pruned"), "pruned", [pruned])


def modified_before(table: pa.Table, names: Sequence[str], moment: datetime) -> list[str]:
    old = set(_pairs(table.filter(table["modified"].to_numpy() < moment.timestamp())))
    return [name for name, pair in zip(names, _digests(names).tolist(), strict=True) if tuple(pair) in old]


class Ledger:
    """The entries of many parts, sorted for look-up, at about 35 bytes a source."""

    def __init__(self, tables: dict[str, pa.Table]) -> None:
        self._parts = list(tables)
        self._columns: dict[str, np.ndarray]
        if not tables:
            self._columns = {name: np.zeros(0, np.uint64) for name in _LOOKED_UP}
            return
        merged = pa.concat_tables(tables.values())
        order = np.argsort(merged["key"].to_numpy())
        self._columns = {name: merged[name].to_numpy()[order] for name in _LOOKED_UP}
        part = np.repeat(np.arange(len(tables), dtype=np.int32), [len(table) for table in tables.values()])
        self._columns["part"] = part[order]

    def count_sources(self) -> tuple[int, int]:
        """How many sources there are, and how many of them have been pruned."""
        key = self._columns["key"]
        return len(np.unique(key)), len(np.unique(key[self._columns["pruned"].astype(bool)]))

    def select(
        self, sources: Sequence[Source], *, only_recipe: int | None, retry_failed: bool
    ) -> tuple[list[Source], dict[str, Previous]]:
        """The sources that need scoring, and what results hold of those that are not new."""
        columns = self._columns
        if not self._parts:
            return list(sources), {}
        digests = _digests(source.name for source in sources)
        key, check = digests[:, 0], digests[:, 1]
        first = columns["key"].searchsorted(key, "left")
        stop = columns["key"].searchsorted(key, "right")
        # One match for each pair of a source and an entry: a long video has many.
        owner = np.repeat(np.arange(len(sources)), stop - first)
        entry = first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)
        same = columns["check"][entry] == check[owner]
        owner, entry = owner[same], entry[same]

        def any_of(matches: np.ndarray) -> np.ndarray:
            return np.bincount(owner[matches], minlength=len(sources)) > 0

        version = _digests(sources[index].version for index in owner.tolist())[:, 0]
        outdated = columns["failed"][entry] & retry_failed
        if only_recipe is not None:
            outdated |= columns["recipe"][entry] != only_recipe
        pruned = any_of(columns["pruned"][entry])
        again = any_of(columns["version"][entry] != version) | (any_of(outdated) & ~pruned)
        homes: dict[int, set[str]] = {}
        for index, part in zip(
            owner[again[owner]].tolist(), columns["part"][entry[again[owner]]], strict=True
        ):
            homes.setdefault(index, set()).add(self._parts[part])
        wanted = again | ~any_of(np.ones(len(owner), bool))
        return [sources[index] for index in np.flatnonzero(wanted).tolist()], {
            sources[index].name: Previous(tuple(sorted(parts)), bool(pruned[index]))
            for index, parts in homes.items()
        }
