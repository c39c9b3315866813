"""What a run over an archive reports."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from gabormark.engine.runner.job import FAILURES_SHOWN, Outcome


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    location: str
    workers: int
    seconds: float
    sources: int
    frames: int
    objects: int
    failed: int  # frames that failed, sources that are `postponed`, and entries that are `unreadable`
    postponed: int  # sources that storage did not give, which the next run tries again
    unreadable: int  # folders, links and files that could not be read, and for which no row was written
    failures: tuple[str, ...]  # the first few
    skipped: int
    ignored: int
    ignored_types: tuple[str, ...]  # their extensions, the commonest first
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, location: str, outcome: Outcome, workers: int, started: datetime) -> Self:
        errors = list(
            {each.pending.source.name: each.error for each in outcome.unreached if each.error}.values()
        )
        return cls(
            location=location,
            workers=workers,
            seconds=(datetime.now(UTC) - started).total_seconds(),
            failed=outcome.failed + len(errors) + len(outcome.unreadable),
            postponed=len(errors),
            unreadable=len(outcome.unreadable),
            failures=(*outcome.failures, *errors[:FAILURES_SHOWN], *outcome.unreadable[:FAILURES_SHOWN]),
            ignored_types=tuple(name for name, _ in outcome.ignored_types.most_common(FAILURES_SHOWN)),
            **{
                name: getattr(outcome, name)
                for name in ("sources", "frames", "objects", "skipped", "ignored")
            },
        )

    @property
    def is_incomplete(self) -> bool:
        return bool(self.failed)

    def notes(self, done: str) -> list[str]:
        """The lines on what was left out."""
        types = f" ({', '.join(self.ignored_types)})" if self.ignored_types else ""
        counts = (
            (f"Sources already {done}", self.skipped, ""),
            ("Other files ignored", self.ignored, types),
            ("Sources left for the next run", self.postponed, ""),
            ("Entries of the archive that cannot be read", self.unreadable, ""),
            ("Frames that failed", self.failed - self.postponed - self.unreadable, ""),
        )
        lines = [f"{what}: {count:,}{more}" for what, count, more in counts if count]
        return [*lines, *(f"  {failure}" for failure in self.failures), *self.warnings]
