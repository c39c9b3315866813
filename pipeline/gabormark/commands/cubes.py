"""Store the cube of every frame of an archive."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from gabormark.commands.options import CubesOptions
from gabormark.commands.record import command
from gabormark.data.archive.listing import Listing
from gabormark.data.catalog.catalog import open_archive, resolve
from gabormark.data.cubes.reader import is_cubes
from gabormark.data.cubes.writer import CubeWriter, create_store
from gabormark.data.model_file.container import read_model
from gabormark.data.results.lease import hold_lease
from gabormark.engine.cubes import Storing
from gabormark.engine.runner.dispatch import Runner
from gabormark.engine.runner.job import FAILURES_SHOWN
from gabormark.engine.runner.summary import RunSummary
from gabormark.errors import GabormarkError


@dataclass(frozen=True, kw_only=True)
class CubesSummary(RunSummary):
    groups: dict[tuple[int, int], str] = field(default_factory=dict)  # by the frames' width and height

    def lines(self) -> list[str]:
        lines = [f"Stored {self.frames:,} cubes in {self.seconds:.1f} s: {self.location}"]
        for (width, height), name in self.groups.items():
            lines.append(
                f"  {width}×{height} frames are in {f'the group {name}' if name else 'the root group'}"
            )
        return lines + self.notes("stored")


@command(CubesOptions)
def cubes(options: CubesOptions) -> CubesSummary:
    started, out = datetime.now(UTC), resolve(options.out, "cubes")
    model = read_model(resolve(options.model, "models"))
    archive = open_archive(options.archive, since=options.since, until=options.until)
    archive.check_exists()
    if not is_cubes(out) and not any(Listing(archive)):  # a new store must not be bound to a mistyped archive
        raise GabormarkError(f"There are no images or videos to store in {archive.location}.")
    create_store(out, model, archive.location, options.every)
    job = Storing(
        archive=archive, every=options.every, timeout=options.timeout, out=out, sampling=model.sampling
    )
    with hold_lease(out) as lease:
        writer = CubeWriter(lease, model)
        runner = Runner(replace(job, staging=lease.staging), writer)
        outcome = runner.run("Storing cubes", options.workers, options.scheduler)
    summary = CubesSummary.of(out, outcome, runner.workers, started)
    return replace(summary, groups=writer.names, warnings=_damage_notes(writer.lost))


def _damage_notes(lost: list[str]) -> tuple[str, ...]:
    if not lost:
        return ()
    heading = f"Chunks that were missing or damaged, and whose sources were sought again: {len(lost):,}"
    return heading, *(f"  {location}" for location in lost[:FAILURES_SHOWN])
