"""Remove old rows from results, so that they are not scored again."""

from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from gabormark.commands.options import PruneOptions
from gabormark.commands.record import command
from gabormark.data.archive.times import parse_moment
from gabormark.data.results.lease import hold_lease
from gabormark.data.results.manifest import UNDATED, Manifest, Part
from gabormark.data.results.parts import Build, build_part, count_old_frames, publication
from gabormark.data.results.results import open_results
from gabormark.engine.progress import show_progress

PARTS_A_COMMIT = 32


@dataclass(frozen=True)
class PruneSummary:
    """How many frames were removed, with their candidates and objects, and how many are left."""

    location: str
    before: datetime
    removed: int
    kept: int
    dry_run: bool

    def lines(self) -> list[str]:
        verb = "Would remove" if self.dry_run else "Removed"
        return [
            f"{verb} {self.removed:,} frames from before {self.before:%F %T} UTC: {self.location}",
            f"Frames kept: {self.kept:,}",
        ]


@command(PruneOptions)
def prune(options: PruneOptions) -> PruneSummary:
    """`before` is in the archive's zone unless it says. A frame with no time is as old as its file was."""
    opened = open_results(options.results)
    assert opened.manifest.archive
    location, moment = opened.location, parse_moment(options.before, ZoneInfo(opened.manifest.archive.zone))
    if options.dry_run:
        manifest, old = opened.manifest, _old_frames(location, opened.manifest, moment)
    else:
        with hold_lease(location) as lease:
            manifest, old = lease.manifest, _old_frames(location, lease.manifest, moment)
            mark = min(max(moment, manifest.pruned_before or moment), datetime.now(UTC))
            with show_progress("Pruning parts", len(old)) as advance:
                for start in range(0, len(old), PARTS_A_COMMIT):
                    some = old[start : start + PARTS_A_COMMIT]
                    builds = (Build(part.name, part, prune_before=moment) for part, _ in some)
                    built = [build_part(build, location, lease.staging) for build in builds]
                    lease.commit(pruned_before=mark, **publication(lease.manifest.parts, built))
                    advance(len(built))
    removed, held = sum(count for _, count in old), sum(part.rows.get("frames", 0) for part in manifest.parts)
    return PruneSummary(location, moment, removed, held - removed, options.dry_run)


def _old_frames(results: str, manifest: Manifest, before: datetime) -> list[tuple[Part, int]]:
    last_day = str(before.date())
    parts = (
        part for part in manifest.parts if part.is_open and (part.day == UNDATED or part.day <= last_day)
    )
    return [(part, count) for part in parts if (count := count_old_frames(results, part, before))]
