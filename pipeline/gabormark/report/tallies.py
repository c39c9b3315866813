"""Counts of frames by name, folder and period, in groups that grow coarser so that they stay few."""

import pyarrow as pa
import pyarrow.compute as pc

COUNTS = ["frames", "failed", "with_objects", "objects"]
MOST_ROWS = 40  # What a table on the page lists.

_DAY = 86_400
# In seconds. Each divides the next, so that counts can be merged into a longer period.
_PERIODS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 10_800, 21_600, _DAY, 7 * _DAY, 28 * _DAY, 364 * _DAY)
_MOST_PERIODS = 90


class Tally:
    """The COUNTS for each `key`, in `table`. Keys are merged at ever coarser `steps` until they fit."""

    steps: tuple[int, ...] = (0,)

    def __init__(self) -> None:
        self.table, self.step = pa.table({}), self.steps[0]

    def add(self, keys: pa.ChunkedArray, frames: pa.Table) -> None:
        """Count rows of `FoundReader.frames`, each under its key. A null key is left out."""
        flags = pc.equal(frames["status"], "failed"), pc.greater(frames["objects"], 0)
        counts = [pa.repeat(1, len(frames)), *(flag.cast(pa.int64()) for flag in flags), frames["objects"]]
        rows = pa.table([keys, *counts], ["key", *COUNTS]).drop_null()
        self.table = pa.concat_tables([self.table, rows], promote_options="default")
        for self.step in self.steps[self.steps.index(self.step) :]:  # noqa: B020
            groups = self.table.set_column(0, "key", self._merged(self.table["key"]))
            sums = groups.group_by("key", use_threads=False).aggregate([(name, "sum") for name in COUNTS])
            self.table = sums.rename_columns(["key", *COUNTS])
            if self._fits():
                break

    def largest(self) -> list[dict]:
        rows = self.table.sort_by([("frames", "descending"), ("key", "ascending")])[:MOST_ROWS]
        return rows.sort_by("key").to_pylist()

    def _merged(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return keys

    def _fits(self) -> bool:
        return len(self.table) <= MOST_ROWS


class FolderTally(Tally):
    """Takes sources as keys. The step is the depth of the folders, and the root's key is empty."""

    steps = (99, 6, 5, 4, 3, 2, 1)

    def _merged(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.replace_substring_regex(
            keys, rf"(?s)^((?:[^/]*/){{0,{self.step}}}).*", r"\1", max_replacements=1
        )


class PeriodTally(Tally):
    """Takes seconds as keys. The step is a period's length, and its key is its start."""

    steps = _PERIODS

    def _merged(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.multiply(pc.floor(pc.divide(keys, float(self.step))), float(self.step))

    def _fits(self) -> bool:
        ends = pc.min_max(self.table["key"]).as_py()
        return not len(self.table) or ends["max"] - ends["min"] < _MOST_PERIODS * self.step
