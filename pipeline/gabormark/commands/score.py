"""Score what is new in an archive, exactly once."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from gabormark.commands.options import ScoreOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.catalog.catalog import open_archive, read_catalog, resolve
from gabormark.data.cubes.reader import CubeStore, is_cubes
from gabormark.data.model_file.container import read_model
from gabormark.data.results.journal import read_manifest
from gabormark.data.results.lease import Lease, hold_lease
from gabormark.data.results.lineage import admit
from gabormark.data.results.manifest import ArchiveRecord, Lineage, Manifest, Recipe, Run, model_location
from gabormark.data.results.parts import stage_empty_parts
from gabormark.data.results.publisher import Publisher
from gabormark.data.results.results import Results
from gabormark.engine.cluster import local_worker_count, open_cluster
from gabormark.engine.runner.dispatch import Runner
from gabormark.engine.runner.estimate import Estimate, estimate
from gabormark.engine.runner.job import Outcome
from gabormark.engine.runner.summary import RunSummary
from gabormark.engine.scoring import Scoring
from gabormark.engine.task import installed_version
from gabormark.errors import GabormarkError, UsageError
from gabormark.locator import check_ranking
from gabormark.method.models.model import Model

RUNS_KEPT = 20


@dataclass(frozen=True, kw_only=True)
class ScoreSummary(RunSummary):
    """A dry run has only an `estimate`, and the counts of what it would leave out."""

    estimate: Estimate | None = None

    def lines(self) -> list[str]:
        return [*(self._planned(self.estimate) if self.estimate else self._done()), *self.notes("scored")]

    def _done(self) -> list[str]:
        if self.sources:
            work = f"{self.frames:,} frames of {self.sources:,} sources in {self.seconds:.1f} s"
            return [f"Scored {work}: {self.location}", f"Objects found: {self.objects:,}"]
        if self.skipped or self.postponed:
            return [f"Nothing new was scored: {self.location}"]
        return [f"Found no images or videos to score: {self.location}"]

    def _planned(self, work: Estimate) -> list[str]:
        duration = timedelta(seconds=round(work.seconds / self.workers))
        return [
            f"Would score {work.stills:,} stills and {work.videos:,} videos ({work.size / 1e6:,.1f} MB): "
            f"{self.location}",
            *([f"Sources whose rows would be replaced: {work.again:,}"] if work.again else []),
            f"Estimate: {work.frames:,} frames in {duration} on {self.workers} workers, start-up aside "
            f"({work.seconds / 3600:.2g} core-hours)",
        ]


@command(ScoreOptions)
def score(options: ScoreOptions) -> ScoreSummary:
    """A frame that takes more than `timeout` seconds twice is recorded as failed."""
    check_ranking(options.top_k, options.min_confidence)
    started, out = datetime.now(UTC), resolve(options.out, "results")
    model = read_model(model_file := resolve(options.model, "models"))
    if options.objects_only and model.settings.preset == "paper":
        raise UsageError("--objects-only would keep nothing, since a `paper` model finds no objects.")
    archive, cubes = _open(options, model)
    if not read_manifest(out) and not storage.exists(archive.root):
        # On S3, a mistyped folder looks like one whose files have all expired.
        raise GabormarkError(f"There is no archive at {archive.root}: nothing is stored there.")
    settings = {name: getattr(options, name) for name in ("top_k", "min_confidence", "objects_only", "every")}
    recipe = Recipe(model=model.identity, **settings)
    use = Lineage(recipe=recipe, model_location=model_file, since=started, version=installed_version())

    def begin(before: Manifest) -> tuple[Manifest, Scoring]:
        manifest = admit(
            Results(out, before), _record(archive, cubes), model.landmarks, use, options.on_change
        )
        job = Scoring.into(Results(out, manifest), archive, cubes)
        return manifest, replace(job, timeout=options.timeout, retry_failed=options.retry_failed)

    if options.dry_run:
        outcome, job = Outcome(), begin(read_manifest(out) or Manifest())[1]
        work = estimate(replace(job, model=model_file), outcome)
        return replace(ScoreSummary.of(out, outcome, _count_workers(options), started), estimate=work)
    with hold_lease(out) as lease:
        manifest, job = begin(lease.manifest)
        _commit_start(lease, manifest, use)
        runner = Runner(replace(job, staging=lease.staging), Publisher(lease))
        outcome = runner.run("Scoring frames", options.workers, options.scheduler)
        summary = ScoreSummary.of(out, outcome, runner.workers, started)
        _commit_end(lease, started, summary)
    return summary


def _open(options: ScoreOptions, model: Model) -> tuple[Archive, CubeStore | None]:
    location = options.archive
    if isinstance(location, str) and location.startswith("@"):
        sections = read_catalog().sections
        if location[1:] in sections["cubes"].keys() - sections["archives"].keys():
            location = resolve(location, "cubes")
    archive = open_archive(location, since=options.since, until=options.until)
    archive.check_exists()
    if archive.glob or not is_cubes(archive.location):
        return archive, None
    cubes = CubeStore.open(archive.location)
    cubes.check_model(model)
    return archive, cubes


def _record(archive: Archive, cubes: CubeStore | None) -> ArchiveRecord:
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


def _count_workers(options: ScoreOptions) -> int:
    if options.scheduler is None:
        return local_worker_count(options.workers)
    with open_cluster(scheduler=options.scheduler) as cluster:
        return cluster.workers


def _commit_start(lease: Lease, manifest: Manifest, use: Lineage) -> None:
    """Record what is about to make rows. Workers read the results' own copy of the model."""
    if not storage.exists(copy := model_location(lease.results, use.recipe.model)):
        # The very bytes, since a model's identity is their digest.
        storage.write_bytes(copy, storage.read_bytes(use.model_location))
        if read_model(copy).identity != use.recipe.model:
            storage.delete(copy)
            raise GabormarkError(f"{use.model_location} changed while it was read. Run the command again.")
    steps = () if lease.manifest.archive else (stage_empty_parts(lease.results, lease.staging),)
    lease.commit(**dict(manifest) | {"number": lease.manifest.number + 1, "steps": steps})


def _commit_end(lease: Lease, started: datetime, summary: ScoreSummary) -> None:
    counts = {name: getattr(summary, name) for name in Run.model_fields if name != "started"}
    busy = [earlier for earlier in lease.manifest.runs if earlier.sources]
    lease.commit(runs=(*busy, Run(started=started, **counts))[-RUNS_KEPT:])
