"""The ledger: which version of each source has been scored, how far, by which recipe, and into which parts.

It holds digests and no names, so that it is small and outlives `prune` without naming anyone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from hashlib import blake2b
from math import inf
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gabormark.data.archive.source import Source
from gabormark.data.results.content import UNKNOWN, Scored, digest, version_digest
from gabormark.data.results.manifest import Sizes

type Key = tuple[int, int]  # the two halves of a name's digest

LOST = -1  # in place of a recipe: the source must be scored again
ANY_SIZE = (0.0, inf)  # in place of the sizes searched: no survey can ask for more
MOST_LOOKALIKES = 16  # beyond these, a likeness says nothing
_MOST_ENTRIES = 1000  # that are enough to tell so


class Entry(NamedTuple):
    """A source's rows in one part. Of a video's `spans`, it answers for those from `first` up to `stop`."""

    key: int
    check: int
    version: int
    recipe: int  # an index into the manifest's lineage
    failed: bool
    pruned: bool
    modified: float
    emptied: bool = False  # no row is left
    content: int = UNKNOWN
    origin: int = 0  # what its tracks' ids are made from, under any later name too
    hint: int = 0  # a digest of its size and of its name without the folder
    stamp: int = 0  # a digest of the camera and time in its path, or 0
    first: int = 0
    stop: int = 1
    spans: int = 1
    least: float = ANY_SIZE[0]  # of the sizes searched, where a survey chose them
    greatest: float = ANY_SIZE[1]


_TYPES = {int: pa.uint64(), bool: pa.bool_(), float: pa.float64()}
SCHEMA = pa.schema(
    (name, pa.int32() if name in ("recipe", "first", "stop", "spans") else _TYPES[kind])
    for name, kind in Entry.__annotations__.items()
)


class Held(NamedTuple):
    """What results hold of one source."""

    parts: tuple[str, ...]
    entries: tuple[Entry, ...]

    @property
    def key(self) -> Key:
        return self.entries[0][:2]

    @property
    def content(self) -> int:
        return self.entries[0].content

    @property
    def recipe(self) -> int:
        return min(entry.recipe for entry in self.entries)

    @property
    def done(self) -> frozenset[int]:
        """The numbers of the spans that have been scored."""
        return frozenset(number for entry in self.entries for number in range(entry.first, entry.stop))

    @property
    def is_complete(self) -> bool:
        return len(self.done) >= self.entries[0].spans

    def misses(self, sizes: Sizes) -> bool:
        """Whether any of it was searched for only some of these sizes."""
        return any(_misses(entry.least, entry.greatest, sizes) for entry in self.entries)

    def has_version(self, source: Source) -> bool:
        return {entry.version for entry in self.entries} == {version_digest(source.version)}


def _misses(least: float | np.ndarray, greatest: float | np.ndarray, sizes: Sizes) -> bool | np.ndarray:
    return (least > sizes[0]) | (greatest < sizes[1])


def _digests(texts: Iterable[str]) -> np.ndarray:
    data = b"".join([blake2b(text.encode(), digest_size=16).digest() for text in texts])
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def keys_of(names: Iterable[str]) -> list[Key]:
    return list(map(tuple, _digests(names).tolist()))


def hint_of(source: Source) -> int:
    return digest(source.size, source.name.rpartition("/")[2])


def table_of(entries: Sequence[Entry]) -> pa.Table:
    return pa.table(list(zip(*entries, strict=True)), schema=SCHEMA) if entries else SCHEMA.empty_table()


def entries_in(table: pa.Table) -> list[Entry]:
    return list(map(Entry, *(column.to_pylist() for column in table.columns), strict=True))


def from_format_1(table: pa.Table) -> pa.Table:
    added = {name: np.full(len(table), value) for name, value in Entry._field_defaults.items()}
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return pa.table(added | columns | {"emptied": columns["pruned"]}, schema=SCHEMA)


def modified_before(table: pa.Table, names: Sequence[str], moment: datetime) -> list[str]:
    old = {entry[:2] for entry in entries_in(table.filter(table["modified"].to_numpy() < moment.timestamp()))}
    return [name for name, key in zip(names, keys_of(names), strict=True) if key in old]


def scored_as(table: pa.Table, names: Iterable[str]) -> dict[str, Scored]:
    """A file that turned unreadable has its new version in the ledger, beside its old rows."""
    names = list(names)
    wanted = dict(zip(keys_of(names), names, strict=True))
    among = np.isin(table["key"].to_numpy(), np.array([key for key, _ in wanted], np.uint64))
    found = {
        wanted[entry[:2]]: Scored(None if entry.failed and entry.content else entry.version, entry.content)
        for entry in entries_in(table.filter(among))
        if entry[:2] in wanted
    }
    return {name: found.get(name, Scored(0, UNKNOWN)) for name in names}


class Ledger:
    """The entries of many parts, for look-up, at about 120 bytes a source."""

    def __init__(self, tables: dict[str, pa.Table]) -> None:
        self._parts = list(tables)
        merged = pa.concat_tables([SCHEMA.empty_table(), *tables.values()])
        self._columns = {name: merged[name].to_numpy() for name in SCHEMA.names}
        self._part = np.repeat(
            np.arange(len(tables), dtype=np.int32), [len(each) for each in tables.values()]
        )
        self._orders: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._part)

    def count_sources(self) -> tuple[int, int]:
        """How many sources there are, and how many of them have been pruned."""
        key = self._columns["key"]
        return len(np.unique(key)), len(np.unique(key[self._columns["pruned"]]))

    def count_lost(self) -> int:
        """How many sources have lost rows."""
        return len(np.unique(self._columns["key"][self._columns["recipe"] == LOST]))

    def select(
        self, sources: Sequence[Source], *, recipes: Collection[int], failed: bool, sizes: Sizes | None
    ) -> list[tuple[Source, Held | None]]:
        """Those that are new, unfinished, changed, of one of the recipes, `failed`, or short of `sizes`."""
        if not self._parts:
            return [(source, None) for source in sources]
        columns = self._columns
        owner, entry = self._entries_of(_digests(source.name for source in sources))

        def total(values: np.ndarray | None) -> np.ndarray:
            return np.bincount(owner, values, minlength=len(sources))

        versions = _digests(sources[index].version for index in owner.tolist())[:, 0]
        doubtful = (
            (columns["version"][entry] != versions)
            | np.isin(columns["recipe"][entry], list(recipes))
            | (columns["failed"][entry] & failed)
            | (total(columns["stop"][entry] - columns["first"][entry])[owner] < columns["spans"][entry])
        )
        if sizes:
            doubtful |= _misses(columns["least"][entry], columns["greatest"][entry], sizes)
        chosen = (total(doubtful) > 0) | (total(None) == 0)
        held = self._held(owner[chosen[owner]], entry[chosen[owner]])
        return [(sources[index], held.get(index)) for index in np.flatnonzero(chosen).tolist()]

    def lookalikes(self, source: Source, content: int, stamp: int) -> list[Held]:
        """The sources that this one may have been before a move.

        A camera with no signal writes the same bytes again and again. So a move must also have kept the
        file's age, or else whatever both paths say of the camera and the time.
        """
        columns = self._columns
        same = self._where("content", content)
        if not len(same):
            same = self._where("version", version_digest(source.version))
            same = same[columns["content"][same] == UNKNOWN]
        if not len(same):
            return []
        stamps = columns["stamp"][same]
        by_age = columns["modified"][same] == source.modified
        by_stamp = (stamps == stamp) | (stamps == 0) | (not stamp)
        by_name = by_stamp & (columns["hint"][same] == hint_of(source))
        for likely in by_age & by_name, by_age, by_name, by_stamp & ~columns["failed"][same]:
            entries = same[likely][:_MOST_ENTRIES]
            keys = np.unique(np.stack([columns[half][entries] for half in ("key", "check")], 1), axis=0)
            if 0 < len(keys) <= MOST_LOOKALIKES:
                return list(self._held(*self._entries_of(keys)).values())
        return []

    def has_name(self, name: str) -> bool:
        return bool(len(self._entries_of(_digests([name]))[0]))

    def has_origin(self, origin: int) -> bool:
        return bool(len(self._where("origin", origin)))

    def _bounds(self, name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each value starts and stops in a column's sorted order."""
        column = self._columns[name]
        if name not in self._orders:
            self._orders[name] = np.argsort(column)
        order = self._orders[name]
        return column.searchsorted(values, "left", order), column.searchsorted(values, "right", order)

    def _where(self, name: str, value: int) -> np.ndarray:
        [first], [stop] = self._bounds(name, np.array([value], np.uint64))
        return self._orders[name][first:stop]

    def _entries_of(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For keys, (N, 2): each pair of a key's index and one of its entries. A long video has many."""
        first, stop = self._bounds("key", keys[:, 0])
        owner = np.repeat(np.arange(len(keys)), stop - first)
        entry = self._orders["key"][first[owner] + np.arange(len(owner)) - np.searchsorted(owner, owner)]
        same = self._columns["check"][entry] == keys[owner, 1]
        return owner[same], entry[same]

    def _held(self, owner: np.ndarray, entry: np.ndarray) -> dict[int, Held]:
        parts, entries = defaultdict(set), defaultdict(list)
        rows = map(Entry, *(column[entry].tolist() for column in self._columns.values()), strict=True)
        for index, part, row in zip(owner.tolist(), self._part[entry].tolist(), rows, strict=True):
            parts[index].add(self._parts[part])
            entries[index].append(row)
        return {index: Held(tuple(sorted(parts[index])), tuple(entries[index])) for index in parts}
