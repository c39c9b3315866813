"""What a command gives the runner, and what travels between the client and the workers."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Protocol, TypeVar

from gabormark.data.archive.frames import Frame
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.results.ledger import Previous
from gabormark.errors import GabormarkError

FAILURES_SHOWN = 10

Portion = Any  # a `Span` of a video, or a `CubeRow`
Step = Callable[[Any], Any]  # from a `Frame`, or a stored `Cube`, to what is kept of it
Value = TypeVar("Value")

_remembered: dict[str, Any] = {}  # for the latest run alone


class Pending(NamedTuple):
    """A source to work on. A still has no portions, and neither has a video until it has been split."""

    source: Source
    previous: Previous | None = None
    portions: list[Portion] | None = None

    @property
    def has_portions(self) -> bool:
        return self.portions is not None or self.source.is_video


class Stepped(NamedTuple):
    """A frame, and what the step made of it. That is None if the frame has an error."""

    pending: Pending
    frame: Frame
    value: Any = None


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
    skipped: int = 0
    ignored: int = 0
    unmatched: int = 0
    seconds: float = 0.0  # of the workers
    failures: list[str] = field(default_factory=list)  # the first few
    unreached: list[Unreached] = field(default_factory=list)
    staged: list[Any] = field(default_factory=list)  # for the sink

    def count(self, source: str, frame: Frame) -> None:
        if frame.error is None:
            self.frames += 1
            return
        self.failed += 1
        if len(self.failures) < FAILURES_SHOWN:
            place = f"{source}, frame {frame.index}" if frame.index else source
            self.failures.append(f"{place}: {frame.error}")

    def add(self, other: "Outcome") -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            value += getattr(other, each.name)
            setattr(self, each.name, value)
        del self.failures[FAILURES_SHOWN:]


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """One run's work on an archive. It goes with every task, and its methods run in the isolated process."""

    archive: Archive
    cubes: CubeStore | None = None  # read in place of the archive
    every: int
    timeout: float = 120
    out: str
    staging: str = ""  # the run's folder among the staged files of `out`
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    def remembered(self, read: Callable[[], Value]) -> Value:
        """What `read` gives the first time that this process asks in this run."""
        if (value := _remembered.get(self.run)) is None:
            _remembered.clear()
            value = _remembered[self.run] = read()
        return value

    @abstractmethod
    def select(self, sources: list[Source]) -> list[Pending]:
        """Those of the sources that `out` does not hold as they are now."""

    @abstractmethod
    def step(self) -> Step:
        """A step for one batch, whose frames come in order. It raises `UnreadableSource` to fail one."""

    @abstractmethod
    def stage(self, frames: Iterator[Stepped], label: str, outcome: Outcome) -> None:
        """Put a batch's frames where the sink finds them. Labels sort in the order of the batches."""


class Sink(Protocol):
    """On the client: gathers what was staged, and commits it. It is true while it has anything to commit."""

    def add(self, staged: Iterable[Any]) -> None: ...

    def plan(self) -> Sequence[Callable[[], Any]]:
        """Calls that workers must make before a commit of all that has been gathered."""

    def commit(self, prepared: Sequence[Any], /) -> None: ...


def not_shared(location: str) -> GabormarkError:
    return GabormarkError(
        f"A worker cannot see {location}. Every worker needs the archive and the results "
        "at the same place as this command: use S3 or a shared disk."
    )
