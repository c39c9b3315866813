"""Remove old rows from results, so that they are not scored again."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from gabormark.commands.options import PruneOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.times import parse_moment
from gabormark.data.results.lease import hold_lease
from gabormark.data.results.manifest import EMPTY_PART, UNDATED, Manifest, Part, part_location
from gabormark.data.results.parts import Build, build_parts, count_old_frames, publication
from gabormark.data.results.publisher import Publisher
from gabormark.data.results.results import open_results
from gabormark.data.results.tables import stage_empty_parts
from gabormark.engine.progress import show_progress
from gabormark.errors import UsageError
from gabormark.report.crop_folder import prune_crops

PARTS_A_COMMIT = 32


@dataclass(frozen=True)
class PruneSummary:
    """How many frames were removed, with all that was found in them, and how many are left."""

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
    if re.fullmatch(r"[\d.]+ *m", str(options.before).strip(), re.IGNORECASE):
        raise UsageError(
            f"--before {options.before} could mean minutes or months. "
            "Write it like 90min, or 180d for six months."
        )
    opened = open_results(options.results)
    assert opened.manifest.archive
    location, moment = opened.location, parse_moment(options.before, ZoneInfo(opened.manifest.archive.zone))
    if options.dry_run:
        manifest, old = opened.manifest, _old_frames(location, opened.manifest, moment)
    else:
        with hold_lease(location) as lease:
            manifest, old = lease.manifest, _old_frames(location, lease.manifest, moment)
            if not storage.exists(part_location(location, "tracks", EMPTY_PART)):  # format 1
                lease.commit(steps=(stage_empty_parts(location, lease.staging),))
            mark = min(max(moment, manifest.pruned_before or moment), datetime.now(UTC))
            with show_progress("Pruning parts", len(old)) as advance:
                for start in range(0, len(old), PARTS_A_COMMIT):
                    some = old[start : start + PARTS_A_COMMIT]
                    builds = (Build(part.name, part, prune_before=moment) for part, _ in some)
                    built = build_parts(builds, location, lease.staging)
                    lease.commit(pruned_before=mark, **publication(lease.manifest.parts, built))
                    advance(len(built))
            Publisher(lease).finish()  # the tracks follow
            prune_crops(replace(opened, manifest=lease.manifest), moment)
    removed, held = sum(count for _, count in old), sum(part.rows.get("frames", 0) for part in manifest.parts)
    return PruneSummary(location, moment, removed, held - removed, options.dry_run)


def _old_frames(results: str, manifest: Manifest, before: datetime) -> list[tuple[Part, int]]:
    last_day = str(before.date())
    parts = (
        part for part in manifest.parts if part.is_open and (part.day == UNDATED or part.day <= last_day)
    )
    return [(part, count) for part in parts if (count := count_old_frames(results, part, before))]
