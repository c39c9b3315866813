"""Score what is new in an archive, exactly once."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from gabormark.commands.options import ScoreOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.times import Moment
from gabormark.data.catalog.catalog import Location, open_archive, resolve
from gabormark.data.cubes.reader import CubeStore, is_cubes
from gabormark.data.model_file.container import read_model, write_model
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
from gabormark.data.results.parts import stage_empty_parts
from gabormark.data.results.publisher import Publisher
from gabormark.data.results.results import Results
from gabormark.engine.cluster import local_worker_count, open_cluster
from gabormark.engine.progress import show_progress
from gabormark.engine.scoring.batches import Batches
from gabormark.engine.scoring.dispatch import Dispatcher
from gabormark.engine.scoring.estimate import estimate
from gabormark.engine.scoring.pending import Backlog, read_ledger
from gabormark.engine.scoring.summary import ScoreSummary
from gabormark.engine.scoring.work import FAILURES_SHOWN, Pending, Reading, Writing
from gabormark.engine.task import installed_version
from gabormark.errors import GabormarkError, UsageError
from gabormark.locator import check_ranking
from gabormark.method.models.model import Model

RETRY_SECONDS = (1.0, 4.0)  # before each further try of the sources that storage did not give
RUNS_KEPT = 20


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreSummary:
    """A frame that takes more than `timeout` seconds twice is recorded as failed."""
    check_ranking(options.top_k, options.min_confidence)
    started, results, model = (
        datetime.now(UTC),
        resolve(options.out, "results"),
        resolve(options.model, "models"),
    )
    loaded = read_model(model)
    recipe = Recipe(
        model=loaded.identity,
        top_k=options.top_k,
        min_confidence=options.min_confidence,
        objects_only=options.objects_only,
        every=options.every,
    )
    if options.objects_only and loaded.settings.preset == "paper":
        raise UsageError("--objects-only would keep nothing, since a `paper` model finds no objects.")
    backlog = Backlog(*_open(options.archive, loaded, options.since, options.until))
    if backlog.is_empty and not storage.exists(backlog.archive.root) and not read_manifest(results):
        # On S3, a mistyped folder looks like one whose files have all expired.
        raise GabormarkError(f"There is no archive at {backlog.archive.root}: nothing is stored there.")
    reading = Reading(backlog.archive, backlog.cubes, model, recipe, options.timeout)
    use = Lineage(recipe=recipe, model_location=model, since=started, version=installed_version())

    def begin(before: Manifest) -> tuple[Manifest, Iterator[Pending]]:
        manifest = admit(Results(results, before), _record(backlog), loaded.landmarks, use, options.on_change)
        ledger = read_ledger(Results(results, manifest), backlog.archive)
        return manifest, backlog.select(ledger, manifest, retry_failed=options.retry_failed)

    if options.dry_run:
        work = estimate(begin(read_manifest(results) or Manifest())[1], reading)
        summary = ScoreSummary(results, _count_workers(options.workers, options.scheduler), estimate=work)
    else:
        with hold_lease(results) as lease:
            manifest, pending = begin(lease.manifest)
            reading = replace(reading, model=_commit_start(lease, manifest, loaded))
            summary = _run(lease, Batches(pending), reading, options.workers, options.scheduler)
            summary = replace(summary, seconds=(datetime.now(UTC) - started).total_seconds())
            _commit_end(lease, started, summary)
    return replace(summary, skipped=backlog.skipped, ignored=backlog.ignored)


def _open(
    location: Location, model: Model, since: Moment | None, until: Moment | None
) -> tuple[Archive, CubeStore | None]:
    archive = open_archive(location, since=since, until=until)
    if archive.glob or not is_cubes(archive.location):
        return archive, None
    cubes = CubeStore.open(archive.location)
    cubes.check_model(model)
    return archive, cubes


def _record(backlog: Backlog) -> ArchiveRecord:
    archive, cubes = backlog.archive, backlog.cubes
    return ArchiveRecord(
        location=archive.location,
        root=Archive.at(cubes.attributes["archive"]).root if cubes else archive.root,
        glob=archive.glob,
        pattern=archive.pattern.text if archive.pattern else None,
        zone=str(archive.zone),
        since=archive.window.since,
        until=archive.window.until,
        cubes=cubes is not None,
    )


def _count_workers(workers: int | None, scheduler: str | None) -> int:
    if scheduler is None:
        return local_worker_count(workers)
    with open_cluster(scheduler=scheduler) as cluster:
        return cluster.workers


def _commit_start(lease: Lease, manifest: Manifest, model: Model) -> str:
    """Record what is about to make rows. Returns the results' own copy of the model, for the workers."""
    copy = model_location(lease.results, model.identity)
    if not storage.exists(copy):
        write_model(model, copy)
    steps = () if lease.manifest.archive else (stage_empty_parts(lease.results, lease.staging),)
    lease.commit(**dict(manifest) | {"number": lease.manifest.number + 1, "steps": steps})
    return copy


def _run(
    lease: Lease, batches: Batches, reading: Reading, workers: int | None, scheduler: str | None
) -> ScoreSummary:
    useful = batches.useful_workers(local_worker_count(workers))
    if not useful:
        return ScoreSummary(lease.results)
    writing = Writing(lease.results, lease.staging, lease.manifest.current, lease.manifest.pruned_before)
    with (
        open_cluster(None if scheduler else useful, scheduler) as cluster,
        cluster.tasks() as tasks,
        show_progress("Scoring frames") as advance,
    ):
        dispatcher = Dispatcher(cluster, tasks, Publisher(lease), reading, writing)
        missed = dispatcher.run(batches, advance)
        for pause in RETRY_SECONDS:
            if again := [pending for pending, why in missed if why.may_pass]:
                time.sleep(pause)
                missed = [miss for miss in missed if not miss[1].may_pass]
                missed += dispatcher.run(Batches(iter(again)), advance)
        total, errors = dispatcher.total, [why.error for _, why in missed if why.error]
        return ScoreSummary(
            lease.results,
            workers=cluster.workers,
            sources=dispatcher.sources,
            frames=total.frames,
            objects=total.objects,
            failed=total.failed + len(errors),
            postponed=len(errors),
            failures=(*total.failures, *errors[:FAILURES_SHOWN]),
        )


def _commit_end(lease: Lease, started: datetime, summary: ScoreSummary) -> None:
    run = Run(
        started=started, **{name: getattr(summary, name) for name in Run.model_fields if name != "started"}
    )
    busy = [earlier for earlier in lease.manifest.runs if earlier.sources]
    lease.commit(runs=(*busy, run)[-RUNS_KEPT:])
