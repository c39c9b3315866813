"""Counts of frames by folder and by period, in groups that grow coarser so that there are never too many."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

COUNTS = ["frames", "failed", "with_objects", "objects"]

_DAY = 86_400
# In seconds. Each divides the next, so that counts can be merged into a longer period.
PERIODS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)
_DEPTHS = (6, 5, 4, 3, 2, 1)
_MOST_PERIODS, MOST_FOLDERS = 90, 40


@dataclass(frozen=True)
class Tally:
    """`table` has a `key` and the COUNTS. `level` says how coarse its keys are."""

    table: pa.Table
    level: int = 0


@dataclass(frozen=True)
class Grouping:
    """Ever coarser keys for the same frames."""

    levels: int
    key_at: Callable[[pa.ChunkedArray, int], pa.ChunkedArray]
    fits: Callable[[pa.Table, int], bool]

    def tally(self, counts: pa.Table, keys: pa.ChunkedArray) -> Tally:
        return self.merge([Tally(counts.append_column("key", keys).drop_null())])

    def merge(self, tallies: Iterable[Tally]) -> Tally:
        """The sum, at the finest level that fits, or else the coarsest."""
        tallies = list(tallies)
        table = pa.concat_tables(tally.table.select(["key", *COUNTS]) for tally in tallies)
        for level in range(max(tally.level for tally in tallies), self.levels):
            groups = table.set_column(0, "key", self.key_at(table["key"], level))
            table = groups.group_by("key", use_threads=False).aggregate([(name, "sum") for name in COUNTS])
            table = table.rename_columns(["key", *COUNTS])
            if self.fits(table, level):
                break
        return Tally(table, level)


def counts_of(frames: pa.Table) -> pa.Table:
    """The COUNTS of each row of `FoundReader.frames`."""
    flags = pc.equal(frames["status"], "failed"), pc.greater(frames["objects"], 0)
    columns = [pa.repeat(1, len(frames)), *(flag.cast(pa.int64()) for flag in flags), frames["objects"]]
    return pa.table(columns, COUNTS)


def folders_of(sources: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each with its last slash; the archive's root is empty."""
    return pc.replace_substring_regex(sources, "[^/]+$", "", max_replacements=1)


def _cut_folders(folders: pa.ChunkedArray, level: int) -> pa.ChunkedArray:
    if level == 0:
        return folders
    return pc.replace_substring_regex(folders, rf"(?s)^((?:[^/]*/){{{_DEPTHS[level - 1]}}}).*", r"\1")


def _period_starts(seconds: pa.ChunkedArray, level: int) -> pa.ChunkedArray:
    return pc.multiply(pc.floor(pc.divide(seconds, float(PERIODS[level]))), float(PERIODS[level]))


def _spans_few_periods(table: pa.Table, level: int) -> bool:
    ends = pc.min_max(table["key"]).as_py()
    return not len(table) or ends["max"] - ends["min"] < _MOST_PERIODS * PERIODS[level]


BY_FOLDER = Grouping(len(_DEPTHS) + 1, _cut_folders, lambda table, _: len(table) <= MOST_FOLDERS)
BY_PERIOD = Grouping(len(PERIODS), _period_starts, _spans_few_periods)
BY_NAME = Grouping(1, lambda names, _: names, lambda *_: True)
