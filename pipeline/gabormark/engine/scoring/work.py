"""What travels between the client and the workers while scoring."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.results.ledger import Previous
from gabormark.data.results.manifest import Recipe
from gabormark.data.results.parts import Piece
from gabormark.errors import UsageError

FAILURES_SHOWN = 10

Portion = Any  # a `Span` of a video, or a `CubeRow`


class Pending(NamedTuple):
    """A source to score. A still has no portions, and neither has a video until it has been split."""

    source: Source
    previous: Previous | None = None
    portions: list[Portion] | None = None


@dataclass(frozen=True)
class Reading:
    """How to get from a source to its frames' findings."""

    archive: Archive
    cubes: CubeStore | None
    model: str  # a location
    recipe: Recipe
    timeout: float


@dataclass(frozen=True)
class Writing:
    """Where and how to stage rows."""

    results: str
    staging: str
    recipe_index: int
    pruned_before: datetime | None


@dataclass(frozen=True)
class Batch:
    """One task's work: sources of one frame each, or some portions of one longer source."""

    number: int
    pending: list[Pending]

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain tuples pickle several times faster than named ones, and one client packs every batch."""
        return _rebuilt, (self.number, [each.source + each[1:] for each in self.pending])


def _rebuilt(number: int, rows: list[tuple[Any, ...]]) -> Batch:
    return Batch(
        number, [Pending(Source._make(source), previous, portions) for *source, previous, portions in rows]
    )


class Unreached(NamedTuple):
    """Storage did not give a source. That says nothing of the file, so nothing is recorded."""

    error: str | None  # None if the file has been deleted since it was listed
    may_pass: bool


@dataclass
class Scored:
    """What became of a batch."""

    pieces: list[Piece] = field(default_factory=list)
    frames: int = 0
    objects: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)  # the first few
    unreached: dict[str, Unreached] = field(default_factory=dict)
    seconds: float = 0.0

    def add(self, other: "Scored") -> None:
        self.pieces += other.pieces
        self.frames += other.frames
        self.objects += other.objects
        self.failed += other.failed
        self.failures = (self.failures + other.failures)[:FAILURES_SHOWN]
        self.unreached |= other.unreached


def check_reading(every: int, timeout: float) -> None:
    if every < 1:
        raise UsageError(f"--every must be at least 1, not {every}.")
    if not 0 < timeout <= 1e6:
        raise UsageError(f"--timeout must be above 0 and at most 1,000,000 seconds, not {timeout}.")
