"""Score what is new in an archive, exactly once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from gabormark.commands.options import ScoreOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.catalog.catalog import PER_CAMERA, open_archive, read_catalog, resolve
from gabormark.data.cubes.reader import CubeStore, is_cubes
from gabormark.data.model_file.container import identity_of, read_model
from gabormark.data.results.journal import read_manifest
from gabormark.data.results.lease import Lease, hold_lease
from gabormark.data.results.lineage import admit
from gabormark.data.results.manifest import (
    ArchiveRecord,
    Lineage,
    Manifest,
    Recipe,
    Run,
    model_location,
)
from gabormark.data.results.publisher import Publisher
from gabormark.data.results.repair import repair
from gabormark.data.results.results import Results
from gabormark.data.results.tables import DamagedPart
from gabormark.engine.cluster import local_worker_count, open_cluster
from gabormark.engine.runner.dispatch import Runner
from gabormark.engine.runner.estimate import Estimate, estimate
from gabormark.engine.runner.job import FAILURES_SHOWN, Outcome
from gabormark.engine.runner.presence import folder_inode, gone, has_entries
from gabormark.engine.runner.summary import RunSummary
from gabormark.engine.scoring.job import Scoring
from gabormark.engine.task import installed_version
from gabormark.errors import GabormarkError, UsageError
from gabormark.locator import check_ranking
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.model import Model

RUNS_KEPT = 20
MOST_PASSES = 3  # over the archive, in a run that meets moved sources or widens a camera

_EVENTS = {
    "moved": "Sources that had moved, and keep their rows",
    "replaced": "Sources whose rows were replaced",
    "retired": "Recordings that were overwritten, and keep their rows as NAME@START",
}


@dataclass(frozen=True, kw_only=True)
class ScoreSummary(RunSummary):
    """A dry run has only an `estimate`, and the counts of what it would leave out."""

    estimate: Estimate | None = None
    tracks: int = 0  # in all of the results
    events: Counter[str] = field(default_factory=Counter)  # how many known sources were moved, replaced, …
    lost: int = 0  # sources whose rows were in a damaged file, and could not be scored again
    has_no_media: bool = False  # whether the archive has only ever had files of other types

    @property
    def is_incomplete(self) -> bool:
        return bool(self.failed or self.lost or self.has_no_media)

    def lines(self) -> list[str]:
        events = [f"{text}: {self.events[name]:,}" for name, text in _EVENTS.items() if self.events[name]]
        return [
            *(self._planned(self.estimate) if self.estimate else self._done()),
            *events,
            *self.notes("scored"),
        ]

    def _done(self) -> list[str]:
        if self.sources:
            work = f"{self.frames:,} frames of {self.sources:,} sources in {self.seconds:.1f} s"
            found = f"Objects found: {self.objects:,}", f"Tracks in the results: {self.tracks:,}"
            return [f"Scored {work}: {self.location}", *found]
        if self.skipped or self.failed or self.events:
            return [f"Nothing new was scored: {self.location}"]
        return [f"Found no images or videos to score: {self.location}"]

    def _planned(self, work: Estimate) -> list[str]:
        duration = timedelta(seconds=round(work.seconds / self.workers))
        return [
            f"Would score {work.stills:,} stills and {work.videos:,} videos ({work.size / 1e6:,.1f} MB): "
            f"{self.location}",
            *([f"Sources whose rows may be replaced: {work.again:,}"] if work.again else []),
            f"Estimate: {work.frames:,} frames in {duration} on {self.workers} workers, start-up aside "
            f"({work.seconds / 3600:.2g} core-hours)",
        ]


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreSummary:
    """A frame that takes more than `timeout` seconds twice is recorded as failed."""
    check_ranking(options.top_k, options.min_confidence)
    started, out = datetime.now(UTC), resolve(options.out, "results")
    model = read_model(model_file := resolve(options.model, "models"))
    archive, cubes = _open(options, model)
    recipe, record = _recipe(options, model, archive), _record(options, archive, cubes)
    sizes, all_sizes = (model.sizes, model.all_sizes) if isinstance(model, AutoModel) else (None, None)
    use = Lineage(
        recipe=recipe,
        model_location=model_file,
        since=started,
        version=installed_version(),
        model_sizes=sizes,
    )
    before = read_manifest(out)
    if not cubes:
        _check_present(record, before)

    def admitted(manifest: Manifest) -> Manifest:
        return admit(Results(out, manifest), record, model.landmarks, use, options.on_change)

    def job_for(manifest: Manifest) -> Scoring:
        wider = None if all_sizes == sizes else all_sizes
        job = Scoring.into(Results(out, manifest), archive, cubes, started)
        return replace(job, timeout=options.timeout, retry_failed=options.retry_failed, all_sizes=wider)

    if options.dry_run:
        outcome, job = Outcome(), job_for(admitted(before or Manifest()))
        work = estimate(replace(job, model=model_file), outcome)
        summary = ScoreSummary.of(out, outcome, _count_workers(options), started)
        return replace(summary, estimate=work, warnings=_unknown_cameras(archive, outcome))
    with hold_lease(out) as lease:
        _commit_start(lease, admitted(lease.manifest), use)
        first = lease.manifest
        outcome, workers, damaged = _run(lease, job_for, options)
        lost = Results(out, lease.manifest).ledger().count_lost() if damaged else 0
        summary = replace(
            ScoreSummary.of(out, outcome, workers, started),
            tracks=sum(part.rows.get("tracks", 0) for part in lease.manifest.parts),
            events=outcome.events,
            has_no_media=bool(outcome.ignored and not lease.manifest.parts),
            lost=lost,
            warnings=(
                *_unknown_cameras(archive, outcome),
                *_widened(first, lease.manifest),
                *_damage_notes(damaged, lost),
            ),
        )
        _commit_end(lease, started, summary, outcome, was_sweep=job_for(lease.manifest).sweep is not None)
    return summary


def _run(
    lease: Lease, job_for: Callable[[Manifest], Scoring], options: ScoreOptions
) -> tuple[Outcome, int, list[str]]:
    """What was done, by how many workers, and the files of the results that were found damaged."""
    damaged, passes, workers = repair(lease), list[Outcome](), 0
    while True:
        job = replace(job_for(before := lease.manifest), staging=lease.staging)
        runner = Runner(replace(job, retry_failed=False) if passes else job, Publisher(lease))
        try:
            passes.append(runner.run("Scoring frames", options.workers, options.scheduler))
        except DamagedPart as error:
            if not (more := repair(lease, error.args[1:])):
                raise
            damaged += more
            continue
        workers = max(workers, runner.workers)
        has_more = passes[-1].events.keys() & {"moved", "deferred"} or _widened(before, lease.manifest)
        if not has_more or len(passes) == MOST_PASSES:
            break
    total = passes[0]
    for later in passes[1:]:  # each has listed the same archive
        work = "sources", "frames", "objects", "failed", "failures"
        total.add(Outcome(**{name: getattr(later, name) for name in work}))
        total.unreached = later.unreached
        total.events += Counter(moved=later.events["moved"])
    return total, workers, damaged


def _recipe(options: ScoreOptions, model: Model, archive: Archive) -> Recipe:
    is_paper = not isinstance(model, AutoModel)
    if is_paper and options.objects_only:
        raise UsageError("--objects-only would keep nothing, since a `paper` model finds no objects.")
    if is_paper and options.sizes:
        raise UsageError("--sizes are those of objects, and a `paper` model finds none.")
    return Recipe(
        model=model.identity,
        **{name: getattr(options, name) for name in ("top_k", "min_confidence", "objects_only", "every")},
        **{name: getattr(archive, name) for name in PER_CAMERA},
        each_frame=options.each_frame or is_paper,
        pattern=archive.pattern.text if archive.pattern else None,
        timezone=str(archive.zone),
    )


def _check_present(record: ArchiveRecord, before: Manifest | None) -> None:
    if not before and not storage.exists(record.root):
        # On S3, a mistyped folder looks like one whose files have all expired.
        raise GabormarkError(f"There is no archive at {record.root}: nothing is stored there.")
    known = before.archive if before and before.parts else None
    is_another_folder = known and known.root == record.root and known.inode not in (None, record.inode)
    if is_another_folder and not has_entries(record.root):
        raise gone(record.root)


def _unknown_cameras(archive: Archive, outcome: Outcome) -> tuple[str, ...]:
    return tuple(
        f"The catalog's `{key}` names the camera {camera}, of which this run met no file. Check its spelling."
        for key in PER_CAMERA
        for camera in getattr(archive, key)
        if camera != "*" and outcome.cameras and camera not in outcome.cameras
    )


def _widened(before: Manifest, after: Manifest) -> list[str]:
    """A line for each camera whose surveys have asked for more sizes in between."""
    labelled = after.lineage[after.current].model_sizes
    return [
        f"{f'The camera {camera}' if camera else 'The archive'} has objects outside the labelled sizes, "
        f"so its frames, the earlier ones too, are searched for {sizes[0]:.0f} to {sizes[1]:.0f} px."
        for camera, sizes in after.surveyed.items()
        if sizes != before.surveyed.get(camera, labelled)
    ]


def _damage_notes(damaged: list[str], lost: int) -> list[str]:
    if not damaged:
        return []
    end = (
        f"Sources that could not be scored again: {lost:,}" if lost else "They were mended from the archive."
    )
    shown = (f"  {location}" for location in damaged[:FAILURES_SHOWN])
    return [f"Files of the results that were missing or damaged: {len(damaged):,}", *shown, end]


def _open(options: ScoreOptions, model: Model) -> tuple[Archive, CubeStore | None]:
    location = options.archive
    if isinstance(location, str) and location.startswith("@"):
        sections = read_catalog().sections
        if location[1:] in sections["cubes"].keys() - sections["archives"].keys():
            location = resolve(location, "cubes")
    archive = open_archive(location, since=options.since, until=options.until)
    archive.check_exists()
    if options.sizes:
        archive = replace(archive, sizes={"*": (options.sizes[0], options.sizes[1])})
    if archive.glob or not is_cubes(archive.location):
        return archive, None
    cubes = CubeStore.open(archive.location)
    cubes.check_model(model)
    return archive, cubes


def _record(options: ScoreOptions, archive: Archive, cubes: CubeStore | None) -> ArchiveRecord:
    return ArchiveRecord(
        location=archive.location,
        root=Archive.at(cubes.attributes["archive"]).root if cubes else archive.root,
        glob=archive.glob,
        pattern=archive.pattern.text if archive.pattern else None,
        zone=str(archive.zone),
        since=archive.window.since,
        until=archive.window.until,
        cubes=cubes is not None,
        has_lookback=bool(archive.window) and options.since is None and options.until is None,
        inode=None if cubes else folder_inode(archive.root),
    )


def _count_workers(options: ScoreOptions) -> int:
    if options.scheduler is None:
        return local_worker_count(options.workers)
    with open_cluster(scheduler=options.scheduler) as cluster:
        return cluster.workers


def _commit_start(lease: Lease, manifest: Manifest, use: Lineage) -> None:
    """Record what is about to make rows. Workers read the results' own copy of the model."""
    copy, data = model_location(lease.results, use.recipe.model), storage.read_bytes(use.model_location)
    if identity_of(data) != use.recipe.model:
        raise GabormarkError(f"{use.model_location} changed while it was read. Run the command again.")
    if not storage.exists(copy) or storage.read_bytes(copy) != data:
        storage.write_bytes(copy, data)
    lease.commit(**dict(manifest) | {"number": lease.manifest.number + 1, "steps": ()})


def _commit_end(
    lease: Lease, started: datetime, summary: ScoreSummary, outcome: Outcome, *, was_sweep: bool
) -> None:
    counts = {name: getattr(summary, name) for name in Run.model_fields if name != "started"}
    busy = [earlier for earlier in lease.manifest.runs if earlier.sources]
    sweep = lease.manifest.sweep
    if sweep and was_sweep:
        sweep = sweep.model_copy(update={"last": started, "files": outcome.listed})
    lease.commit(runs=(*busy, Run(started=started, **counts))[-RUNS_KEPT:], sweep=sweep)
