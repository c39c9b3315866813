"""What results know about themselves: what made them, which parts they hold, and who is writing."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import Stamp

FORMAT_VERSION = 1
STATE = "_state"
UNDATED = "undated"
EMPTY_PART = "empty"  # in every dataset, so that one with no rows still has its columns

Table = Annotated[str, Field(pattern=r"^[a-z]+$")]  # a dataset's name, or "ledger"
OnChange = Literal["keep", "rescore"]
PartName = Annotated[str, Field(pattern=r"^[\w-]+$")]


def part_location(results: str, table: Table, part: str) -> str:
    return storage.join(results, STATE if table == "ledger" else "", table, f"{part}.parquet")


def staging_location(results: str, *names: str) -> str:
    return storage.join(results, STATE, "staging", *names)


def model_location(results: str, identity: str) -> str:
    return storage.join(results, STATE, "models", f"{identity}.model")


def _pattern_key(archive: Archive) -> str:
    return f"{archive.pattern and archive.pattern.text} {archive.zone}"


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, protected_namespaces=())


class Recipe(_Record):
    """The model and the settings that decide a source's rows."""

    model: Annotated[str, Field(pattern=r"^\w+$")]
    top_k: int
    min_confidence: float
    objects_only: bool
    every: int

    def __str__(self) -> str:
        options = f"--top-k {self.top_k} --min-confidence {self.min_confidence:g} --every {self.every}"
        return f"model {self.model} with {options}" + (" --objects-only" if self.objects_only else "")


class Lineage(_Record):
    """A recipe's first use."""

    recipe: Recipe
    model_location: str
    since: datetime
    version: str  # of gabormark


class Period(_Record):
    """The times that sources' paths name, by one pattern in one time zone."""

    pattern: str
    start: datetime
    end: datetime

    @staticmethod
    def of(archive: Archive, names: Iterable[str]) -> "Period | None":
        """None if any path names no time."""
        stamps = [archive.stamp(name) for name in names]
        starts, ends = [each.time for each in stamps if each.time], [each.end for each in stamps if each.end]
        if len(ends) < len(stamps):
            return None
        return Period(pattern=_pattern_key(archive), start=min(starts), end=max(ends))

    def is_outside(self, archive: Archive) -> bool:
        """Whether it is known to lie outside the archive's window."""
        return self.pattern == _pattern_key(archive) and archive.window.excludes(
            Stamp(None, self.start, self.end)
        )

    @staticmethod
    def covering(periods: "list[Period | None]") -> "Period | None":
        """None unless every period is known, and by the same pattern."""
        known = [period for period in periods if period]
        if len(known) < len(periods) or len({period.pattern for period in known}) != 1:
            return None
        start, end = min(period.start for period in known), max(period.end for period in known)
        return Period(pattern=known[0].pattern, start=start, end=end)


class Part(_Record):
    """Files of one name, one a table, that hold all the rows of some frames of one day."""

    name: PartName
    rows: dict[Table, int]  # for the tables that have a file
    period: Period | None

    @property
    def day(self) -> str:
        return self.name.partition("_")[0]

    @property
    def size(self) -> int:
        return sum(self.rows.values())

    @property
    def is_open(self) -> bool:
        """A part that has lost its frames never gets more, so that a late delete cannot hit a new file."""
        return "frames" in self.rows


class Step(_Record):
    """Move a staged file into place or, with none, delete the file there. Repeating it does no harm."""

    table: Table
    part: PartName
    staged: Annotated[str, Field(pattern=r"^\d+/[\w-]+\.parquet$")] | None


class Holder(_Record):
    """The run that holds the lease."""

    id: Annotated[str, Field(pattern=r"^\w+$")]
    host: str
    process: int
    since: datetime


class Run(_Record):
    """A run of `score` that came to its end."""

    started: datetime
    seconds: float
    workers: int
    sources: int
    frames: int
    failed: int


class ArchiveRecord(_Record):
    """The archive as the latest run saw it."""

    location: str
    root: str
    glob: str | None
    pattern: str | None
    zone: str
    since: datetime | None
    until: datetime | None
    cubes: bool = False


class Manifest(_Record):
    """One entry of the journal: the whole state once its `steps` are done."""

    format: int = FORMAT_VERSION
    number: int = 0
    location: str = ""  # where the results were when this was written
    holder: Holder | None = None
    steps: tuple[tuple[Step, ...], ...] = ()  # stages in order; the steps within one, in any
    archive: ArchiveRecord | None = None
    landmarks: tuple[str, ...] = ()
    lineage: tuple[Lineage, ...] = ()
    current: int = 0  # an index into the lineage
    on_change: OnChange = "keep"  # for rows from the other recipes
    pruned_before: datetime | None = None
    runs: tuple[Run, ...] = ()
    parts: tuple[Part, ...] = ()
