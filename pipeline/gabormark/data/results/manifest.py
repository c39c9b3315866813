"""What results know about themselves: what made them, which parts they hold, and who is writing."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import Stamp, Window

FORMAT_VERSION = 2
STATE = "_state"
UNDATED = "undated"
EMPTY_PART = "empty"  # in every dataset, so that one with no rows still has its columns
SWEPT_EACH_RUN, SWEEP_SECONDS_A_FILE = 20_000, 0.005
BOOKKEEPING = ("shots", "slots", "states", "ledger")  # the tables that are no datasets

Table = Annotated[str, Field(pattern=r"^[a-z]+$")]
type Sizes = tuple[float, float]  # the least and the greatest length of an object, in pixels
OnChange = Literal["keep", "rescore"]
PartName = Annotated[str, Field(pattern=r"^[\w-]+$")]


def part_location(results: str, table: Table, part: str) -> str:
    return storage.join(results, STATE if table in BOOKKEEPING else "", table, f"{part}.parquet")


def staging_location(results: str, *names: str) -> str:
    return storage.join(results, STATE, "staging", *names)


def model_location(results: str, identity: str) -> str:
    return storage.join(results, STATE, "models", f"{identity}.model")


def widest(*sizes: Sizes | None) -> Sizes | None:
    known = [each for each in sizes if each]
    return (min(least for least, _ in known), max(greatest for _, greatest in known)) if known else None


class Surveyed(NamedTuple):
    """The sizes that a sample of a camera's frames needs."""

    camera: str | None
    sizes: Sizes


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
    pattern: str | None = None
    timezone: str = "UTC"
    tracks: bool = True  # False in format 1, which recorded nothing that follows
    each_frame: bool = False
    regions: dict[str, tuple[int, ...]] = {}
    ignore: dict[str, tuple[tuple[tuple[float, float], ...], ...]] = {}
    sizes: dict[str, Sizes] = {}

    def __str__(self) -> str:
        words = [f"--top-k {self.top_k} --min-confidence {self.min_confidence:g} --every {self.every}"]
        if self.objects_only:
            words.append("--objects-only")
        if self.each_frame:
            words.append("--each-frame")
        return f"model {self.model} with {' '.join(words)}"

    def differences(self, other: Recipe) -> list[str]:
        """The names of the settings in which a later recipe is known to differ."""
        names = list(Recipe.model_fields)
        known = names if self.tracks else names[: names.index("tracks")]
        return [name for name in known if getattr(self, name) != getattr(other, name)]


class Lineage(_Record):
    """A recipe's first use."""

    recipe: Recipe
    model_location: str
    since: datetime
    version: str  # of gabormark
    model_sizes: Sizes | None = None  # those that the model searches by default


class Period(_Record):
    """The times that sources' paths name, by one pattern in one time zone."""

    pattern: str
    start: datetime
    end: datetime

    @staticmethod
    def of(archive: Archive, names: Iterable[str]) -> Period | None:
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
    def covering(periods: list[Period | None]) -> Period | None:
        """None unless every period is known, and by the same pattern."""
        known = [period for period in periods if period]
        if len(known) < len(periods) or len({period.pattern for period in known}) != 1:
            return None
        start, end = min(period.start for period in known), max(period.end for period in known)
        return Period(pattern=known[0].pattern, start=start, end=end)


class Reversal(_Record):
    """A track from an earlier day was judged otherwise on this one."""

    track: int
    first_day: str
    reported: bool


class Linked(_Record):
    """Of a day's tracks: digests of all that they follow from, and of what went on past midnight."""

    inputs: int = 0
    carried: int = 0
    reversals: tuple[Reversal, ...] = ()
    written: tuple[int, ...] = ()  # for each of the day's parts, a digest of the tracks that its objects got


class Part(_Record):
    """Files of one name, one a table. They hold all the rows of some frames of one day, or a day's tracks."""

    name: PartName
    rows: dict[Table, int]  # for the tables that have a file
    period: Period | None
    file_bytes: dict[Table, int] = {}  # format 1 has none
    revision: str = ""  # changes whenever its objects must be linked again
    linked: Linked | None = None  # for a day's tracks

    @property
    def is_format_1(self) -> bool:
        return not self.file_bytes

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


class Rename(_Record):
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
    has_lookback: bool = False  # whether `since` came from one
    inode: int | None = None  # of its folder on a disk


class Rescore(_Record):
    """Rows of these recipes are to be replaced, where their sources' paths are in the window."""

    recipes: tuple[int, ...] = ()
    window: Window = Window()


class Sweep(_Record):
    """A lookback misses files that come late or go on growing, so now and then a run lists the whole archive.

    It takes every file that has arrived since the first run, or whose path is in that run's window or later.
    """

    first_run: datetime
    first_since: datetime | None
    last: datetime | None = None
    files: int = 0

    def is_due(self, now: datetime) -> bool:
        """Spaced so that a large archive's listing takes a few percent of the time at most."""
        if self.last is None or self.files < SWEPT_EACH_RUN:
            return now > self.first_run
        return (now - self.last).total_seconds() > self.files * SWEEP_SECONDS_A_FILE


class Manifest(_Record):
    """One entry of the journal: the whole state once its `steps` are done."""

    format: int = FORMAT_VERSION
    number: int = 0
    location: str = ""  # where the results were when this was written
    holder: Holder | None = None
    steps: tuple[tuple[Rename, ...], ...] = ()  # stages in order; the steps within one, in any
    archive: ArchiveRecord | None = None
    landmarks: tuple[str, ...] = ()
    lineage: tuple[Lineage, ...] = ()
    current: int = 0  # an index into the lineage
    rescore: Rescore = Rescore()
    sweep: Sweep | None = None
    surveyed: dict[str, Sizes] = {}  # by camera, or "": what its stills need from the model in use
    pruned_before: datetime | None = None
    runs: tuple[Run, ...] = ()
    parts: tuple[Part, ...] = ()
