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
    failed: int  # frames that failed, and sources that are `postponed`
    postponed: int  # sources that storage did not give, which the next run tries again
    failures: tuple[str, ...]  # the first few
    skipped: int
    ignored: int

    @classmethod
    def of(cls, location: str, outcome: Outcome, workers: int, started: datetime) -> Self:
        errors = [each.error for each in outcome.unreached if each.error]
        return cls(
            location=location,
            workers=workers,
            seconds=(datetime.now(UTC) - started).total_seconds(),
            failed=outcome.failed + len(errors),
            postponed=len(errors),
            failures=(*outcome.failures, *errors[:FAILURES_SHOWN]),
            **{
                name: getattr(outcome, name)
                for name in ("sources", "frames", "objects", "skipped", "ignored")
            },
        )

    def notes(self, done: str) -> list[str]:
        """The lines on what was left out."""
        counts = {
            f"Sources already {done}": self.skipped,
            "Other files ignored": self.ignored,
            "Sources left for the next run": self.postponed,
            "Frames that failed": self.failed - self.postponed,
        }
        lines = [f"{what}: {count:,}" for what, count in counts.items() if count]
        return lines + [f"  {failure}" for failure in self.failures]
