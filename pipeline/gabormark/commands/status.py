"""How results stand: what is done, failed and pending, what made it, and how each camera is doing."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_jsonable_python

from gabormark.commands.options import StatusOptions
from gabormark.commands.record import command
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import PathPattern, Window
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.results.lease import has_ended_here
from gabormark.data.results.manifest import Holder, Lineage, Run, Sizes
from gabormark.data.results.results import Results, open_results
from gabormark.engine.progress import show_progress
from gabormark.engine.runner.job import Outcome
from gabormark.engine.runner.shards import list_all
from gabormark.engine.scoring.job import Scoring
from gabormark.errors import GabormarkError
from gabormark.report.health.check import Health, check_health
from gabormark.report.text import camera_name

REASONS_SHOWN = 10


@dataclass
class CameraStatus:
    """`name` is None for the frames of no known camera. Its stills are searched for `sizes`."""

    name: str | None
    frames: int = 0
    with_objects: int = 0
    last_frame: datetime | None = None
    tracks: int = 0
    still_tracks: int = 0  # of those: parked things and burnt-in text
    sizes: Sizes | None = None

    @property
    def detection_rate(self) -> float:
        return self.with_objects / max(self.frames, 1)


@dataclass
class Reason:
    """Frames that failed in one way, with the first of them."""

    error: str
    source: str
    frames: int = 0


@dataclass
class Status:
    """`pending` is None if it was not asked for, or if the archive cannot be listed: see `archive_error`."""

    location: str
    archive: str
    frames: int = 0
    failed: int = 0
    objects: int = 0
    tracks: int = 0
    sources: int = 0
    pruned_sources: int = 0
    pruned_before: datetime | None = None
    pending: int | None = None
    archive_error: str | None = None
    writer: Holder | None = None
    reasons: list[Reason] = field(default_factory=list)
    cameras: list[CameraStatus] = field(default_factory=list)
    lineage: tuple[Lineage, ...] = ()
    current: int = 0
    frames_by_model: dict[str, int] = field(default_factory=dict)
    runs: tuple[Run, ...] = ()
    health: Health | None = None

    @property
    def frames_a_second(self) -> float | None:
        """Over the latest runs that had work, with their start-up."""
        busy = [run for run in self.runs if run.sources]
        return sum(run.frames for run in busy) / sum(run.seconds for run in busy) if busy else None

    def to_dict(self) -> dict[str, Any]:
        cameras = [asdict(camera) | {"detection_rate": camera.detection_rate} for camera in self.cameras]
        return to_jsonable_python(
            asdict(self) | {"cameras": cameras, "frames_a_second": self.frames_a_second}
        )

    def lines(self) -> list[str]:
        lines = [f"Results: {self.location}", f"Archive: {self.archive}"]
        if self.writer:
            host = self.writer.host.partition(" ")[0]
            lines.append(
                f"Claimed by process {self.writer.process} on {host} since {_when(self.writer.since)}"
            )
        lines.append(
            f"Done: {self.frames:,} frames of {self.sources:,} sources, with {self.objects:,} objects "
            f"in {self.tracks:,} tracks"
        )
        lines.append(f"Failed: {self.failed:,} frames")
        lines += [
            f"  {each.frames:,} like {each.source}: {each.error}" for each in self.reasons[:REASONS_SHOWN]
        ]
        if self.archive_error:
            lines.append(f"Pending: unknown. {self.archive_error}")
        elif self.pending is not None:
            lines.append(f"Pending: {self.pending:,} sources")
        if self.pruned_before:
            lines.append(f"Pruned: {self.pruned_sources:,} sources from before {_when(self.pruned_before)}")
        if self.runs:
            run = self.runs[-1]
            lines.append(f"Last run: {_when(run.started)}, {run.frames:,} frames in {run.seconds:.1f} s")
        if self.frames_a_second is not None:
            lines.append(f"Throughput: {self.frames_a_second:,.1f} frames a second, start-up included")
        if self.health and self.health.troubles:
            lines += ["In trouble:", *(f"  {line}" for line in self.health.lines())]
        return [*lines, "Lineage:", *self._lineage_lines(), *self._camera_lines()]

    def _lineage_lines(self) -> list[str]:
        return [
            f"  {_when(entry.since)}: {entry.recipe}, from {entry.model_location}, gabormark {entry.version}"
            + (" (in use)" if index == self.current else "")
            for index, entry in enumerate(self.lineage)
        ]

    def _camera_lines(self) -> list[str]:
        return (["Cameras:"] if self.cameras else []) + [
            f"  {camera_name(camera.name)}: {camera.frames:,} frames, "
            f"{camera.detection_rate:.1%} with an object, the last at {_when(camera.last_frame)}; "
            f"{camera.tracks:,} tracks, {camera.still_tracks:,} of them still"
            + ("; objects of {:.0f} to {:.0f} px".format(*camera.sizes) if camera.sizes else "")
            for camera in self.cameras
        ]


def _when(time: datetime | None) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC" if time else "an unknown time"


@command(StatusOptions)
def status(options: StatusOptions) -> Status | Health:
    """It may be called during a run. `pending` lists the archive in the latest run's window."""
    opened = open_results(options.results)
    manifest, health = opened.manifest, check_health(opened)
    if options.check:
        if not health:
            raise GabormarkError(f"No frame of {opened.location} has a time. Give the archive a `pattern`.")
        return health
    assert manifest.archive
    found = Status(
        opened.location,
        opened.follow(manifest.archive.location),
        pruned_before=manifest.pruned_before,
        writer=manifest.holder if manifest.holder and not has_ended_here(manifest.holder) else None,
        lineage=manifest.lineage,
        current=manifest.current,
        runs=manifest.runs,
        health=health,
    )
    _count_rows(opened, found)
    known, found.pruned_sources = opened.ledger().count_sources()
    found.sources = known - found.pruned_sources
    if options.pending:
        try:
            found.pending = sum(1 for _ in list_all(_latest_job(opened), Outcome()))
        except GabormarkError as error:
            found.archive_error = str(error)
    return found


def _latest_job(results: Results) -> Scoring:
    record = results.manifest.archive
    assert record
    location, zone, now = results.follow(record.location), ZoneInfo(record.zone), datetime.now(UTC)
    if record.cubes:
        return Scoring.into(results, Archive(location, location), CubeStore.open(location), now)
    pattern = PathPattern(record.pattern, zone) if record.pattern else None
    window = Window(record.since, record.until)
    archive = Archive(location, results.archive_root, record.glob, pattern, zone, window=window)
    archive.check_exists()
    return Scoring.into(results, archive, None, now)


def _count_rows(results: Results, found: Status) -> None:
    cameras: dict[str | None, CameraStatus] = {}
    reasons: dict[str, Reason] = {}
    models: Counter[str] = Counter()
    with show_progress("Reading parts", len(results.parts)) as advance:
        for part in results.parts:
            frames = results.read(part, "frames", ["source", "model", "error", "camera", "time"])
            objects = results.read(part, "objects", ["object", "camera"])
            good, bad = frames.filter(frames["error"].is_null()), frames.filter(frames["error"].is_valid())
            for name, count, last in _grouped(good, "camera", ("source", "count"), ("time", "max")):
                camera = cameras.setdefault(name, CameraStatus(name))
                camera.frames += count
                camera.last_frame = max(filter(None, (camera.last_frame, last)), default=None)
            best = objects.filter(pc.equal(objects["object"], 1))
            for name, count in _grouped(best, "camera", ("object", "count")):
                cameras.setdefault(name, CameraStatus(name)).with_objects += count
            for error, source, count in _grouped(bad, "error", ("source", "min"), ("source", "count")):
                reasons.setdefault(re.sub(r"\d+", "", error), Reason(error, source)).frames += count
            models.update(dict(_grouped(good, "model", ("source", "count"))))
            found.frames += len(good)
            found.failed += len(bad)
            found.objects += len(objects)
            advance(1)
    for tracks in results.stream("tracks", ["camera", "moving", "track"]):
        for name, count, judged, moving in _grouped(
            tracks, "camera", ("track", "count"), ("moving", "count"), ("moving", "sum")
        ):
            camera = cameras.setdefault(name, CameraStatus(name))
            camera.tracks += count
            camera.still_tracks += judged - (moving or 0)
        found.tracks += len(tracks)
    _add_sizes(results, cameras.values())
    found.cameras = sorted(cameras.values(), key=lambda camera: camera.name or "")
    found.reasons = sorted(reasons.values(), key=lambda reason: -reason.frames)
    found.frames_by_model = dict(models)


def _add_sizes(results: Results, cameras: Iterable[CameraStatus]) -> None:
    manifest = results.manifest
    use = manifest.lineage[manifest.current]
    for camera in cameras if use.model_sizes else ():
        name, given = camera.name or "", use.recipe.sizes
        camera.sizes = given.get(name) or given.get("*") or manifest.surveyed.get(name) or use.model_sizes


def _grouped(table: pa.Table, key: str, *aggregates: tuple[str, str]) -> list[tuple[Any, ...]]:
    rows = table.group_by(key, use_threads=False).aggregate(list(aggregates)).to_pylist()
    return [(row[key], *(row["_".join(aggregate)] for aggregate in aggregates)) for row in rows]
