"""What a command gives the runner, and what travels between the client and the workers."""

import uuid
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from gabormark.data.archive.frames import Frame
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.results.content import Content
from gabormark.data.results.manifest import Sizes
from gabormark.errors import GabormarkError
from gabormark.method.gabor.cube import Cube

FAILURES_SHOWN = 10

Portion = Any  # a `Span` of a video, or a `CubeRow`

_remembered: dict[str, Any] = {}  # for the latest run alone


class Pending(NamedTuple):
    """A source to work on. A still has no portions, and neither has a video until it has been split.

    `portions` are those from the number `first` on, of `total`. Those whose numbers are `done` are left out.
    """

    source: Source
    filing: Any = None  # the job's own notes
    portions: list[Portion] | None = None
    first: int = 0
    total: int = 1
    done: frozenset[int] = frozenset()
    goes_on: bool = False  # whether an earlier run did some of it
    sizes: Sizes | None = None  # from a survey

    @property
    def has_portions(self) -> bool:
        return self.portions is not None or self.source.is_video


class Stepped(NamedTuple):
    """A frame without its pixels, and what the step made of it. That is None if the frame has an error."""

    frame: int
    offset_seconds: float | None
    camera: str | None
    time: datetime | None
    error: str | None = None
    value: Any = None

    @classmethod
    def of(cls, frame: Frame, value: Any = None, error: str | None = None) -> Stepped:
        return cls(frame.index, frame.offset_seconds, frame.camera, frame.time, error or frame.error, value)


type Stretch = tuple[Pending, list[Stepped]]  # frames whose rows belong together


class Step(Protocol):
    """Takes a still, or the sound frames of some of a video in order. It may hold any back until `finish`.

    It raises `UnreadableSource` to fail a frame.
    """

    def add(self, frame: Frame) -> list[Stepped]: ...

    def finish(self) -> list[Stepped]: ...


class Glance(NamedTuple):
    """What a file offers: when it starts, how many frames can be read, and why no more can."""

    start: datetime | None
    frames: int
    damage: str | None


class Unreached(NamedTuple):
    """Storage did not give a source. That says nothing of the file, so nothing is recorded."""

    pending: Pending
    error: str | None  # None if the file has been deleted since it was listed
    may_pass: bool


@dataclass
class Outcome:
    """What became of a task, or of a whole run."""

    sources: int = 0
    frames: int = 0
    objects: int = 0
    failed: int = 0
    listed: int = 0
    skipped: int = 0
    ignored: int = 0
    unmatched: int = 0
    seconds: float = 0.0  # of the workers
    events: Counter[str] = field(default_factory=Counter)  # of sources that were known before
    ignored_types: Counter[str] = field(default_factory=Counter)
    cameras: Counter[str | None] = field(default_factory=Counter)  # how many sources were listed of each
    failures: list[str] = field(default_factory=list)  # the first few
    unreadable: list[str] = field(default_factory=list)  # entries of the archive, for which no row is written
    unreached: list[Unreached] = field(default_factory=list)
    staged: list[Any] = field(default_factory=list)  # for the sink

    def count(self, source: str, stepped: Stepped) -> None:
        if stepped.error is None:
            self.frames += 1
            return
        self.failed += 1
        if len(self.failures) < FAILURES_SHOWN:
            place = f"{source}, frame {stepped.frame}" if stepped.frame else source
            self.failures.append(f"{place}: {stepped.error}")

    def add(self, other: Outcome) -> None:
        for each in fields(self):
            if more := getattr(other, each.name):
                value = getattr(self, each.name)
                value += more
                setattr(self, each.name, value)
        del self.failures[FAILURES_SHOWN:]


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """One run's work on an archive. It goes with every task, and its methods run in the isolated process."""

    archive: Archive
    cubes: CubeStore | None = None  # read in place of the archive
    every: int
    timeout: float = 120
    span_frames: int = 250
    takes_whole_videos: bool = True  # whether the sink must get all of a video at once
    out: str
    staging: str = ""  # the run's folder among the staged files of `out`
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def remembered[Value](self, read: Callable[[], Value]) -> Value:
        """What `read` gives the first time that this process asks in this run."""
        if (value := _remembered.get(self.run)) is None:
            _remembered.clear()
            value = _remembered[self.run] = read()
        return value

    @abstractmethod
    def select(self, sources: list[Source], camera: str | None) -> tuple[list[Pending], int]:
        """Those of a camera's sources that are to be worked on, and how many `out` holds as they are now."""

    def admit(
        self, pending: Pending, content: Content, glance: Callable[[], Glance], outcome: Outcome
    ) -> Pending | None:
        """Now that its bytes are known: the source as it is to be worked on, or None if it need not be."""
        return pending

    def sample_size(self, camera: str | None, frames: int, *, of_video: bool) -> int:
        """How many frames to survey before the work on so many of a camera's."""
        return 0

    def survey(self, frame: Frame) -> Sizes | None:
        """The sizes of object that the camera's frames must be searched for, going by this one."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Before each task: whatever is slow or may fail, and must not be blamed on a file."""
        return

    @abstractmethod
    def step(self, pending: Pending, camera: str | None) -> Step: ...

    def step_on_cube(self, cube: Cube) -> Any:
        raise NotImplementedError

    @abstractmethod
    def stage(self, stretches: Iterator[Stretch], label: str, outcome: Outcome) -> None:
        """Put a batch's frames where the sink finds them. Labels sort in the order of the batches."""


class Sink(Protocol):
    """On the client: gathers what was staged, and commits it. It is true while it has anything to commit."""

    def add(self, staged: Iterable[Any]) -> None: ...

    def plan(self, workers: int, /) -> Sequence[Callable[[], Any]]:
        """Calls that workers must make before a commit of all that has been gathered."""

    def commit(self, prepared: Sequence[Any], /) -> None: ...


def not_shared(location: str) -> GabormarkError:
    return GabormarkError(
        f"A worker cannot see {location}. Every worker needs the archive and the results "
        "at the same place as this command: use S3 or a shared disk."
    )
