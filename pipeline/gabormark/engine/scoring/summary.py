"""What `score` reports."""

from dataclasses import dataclass
from datetime import timedelta

from gabormark.engine.scoring.estimate import Estimate


@dataclass(frozen=True)
class ScoreSummary:
    """What one run did. A dry run has only an `estimate`, and the counts of what it would leave out."""

    location: str
    workers: int = 0
    seconds: float = 0.0
    sources: int = 0
    frames: int = 0
    objects: int = 0
    failed: int = 0  # frames recorded as failed, and sources that are `postponed`
    postponed: int = 0  # sources that storage did not give, which the next run tries again
    failures: tuple[str, ...] = ()  # the first few
    skipped: int = 0
    ignored: int = 0
    estimate: Estimate | None = None

    def lines(self) -> list[str]:
        counts = {
            "Sources already scored": self.skipped,
            "Other files ignored": self.ignored,
            "Sources left for the next run": self.postponed,
            "Frames that failed": self.failed - self.postponed,
        }
        return [
            *(self._planned(self.estimate) if self.estimate else self._done()),
            *(f"{what}: {count:,}" for what, count in counts.items() if count),
            *(f"  {failure}" for failure in self.failures),
        ]

    def _done(self) -> list[str]:
        if not self.sources:
            news = (
                "Nothing new was scored"
                if self.skipped or self.postponed
                else "Found no images or videos to score"
            )
            return [f"{news}: {self.location}"]
        return [
            f"Scored {self.frames:,} frames of {self.sources:,} sources in {self.seconds:.1f} s: "
            f"{self.location}",
            f"Objects found: {self.objects:,}",
        ]

    def _planned(self, work: Estimate) -> list[str]:
        duration = timedelta(seconds=round(work.seconds / self.workers))
        return [
            f"Would score {work.stills:,} stills and {work.videos:,} videos ({work.size / 1e6:,.1f} MB): "
            f"{self.location}",
            *[f"Sources whose rows would be replaced: {work.again:,}"] * bool(work.again),
            f"Estimate: {work.frames:,} frames in {duration} on {self.workers} workers, start-up aside "
            f"({work.seconds / 3600:.2g} core-hours)",
        ]
