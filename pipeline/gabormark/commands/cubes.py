"""Store the cube of every frame of an archive.

Sources go in rounds. Workers first learn each frame's size, the client then makes room,
and workers fill it. Each round is committed, so a later run goes on from the last one.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from gabormark.commands.options import CubesOptions
from gabormark.commands.record import command
from gabormark.data.archive.listing import Listing
from gabormark.data.archive.source import Source
from gabormark.data.catalog.catalog import open_archive, resolve
from gabormark.data.cubes.reader import is_cubes
from gabormark.data.cubes.writer import CubeWriter, create_store
from gabormark.data.model_file.container import read_model
from gabormark.data.results.lease import hold_lease
from gabormark.engine.cluster import Cluster, open_cluster
from gabormark.engine.cube_tasks import Order, Piece, fill, survey
from gabormark.engine.isolation import pack, run_isolated, unpack
from gabormark.engine.progress import show_progress
from gabormark.errors import GabormarkError

# A round ends at whichever comes first, for each worker.
ROUND_SOURCES = 1000
ROUND_BYTES = 200_000_000
BATCH_STILLS = 16
FAILURES_SHOWN = 10


@dataclass
class CubesSummary:
    """What one run of `cubes` did. `failed` counts frames that could not be read."""

    location: str
    frames: int = 0
    failed: int = 0
    skipped: int = 0
    ignored: int = 0
    seconds: float = 0.0
    groups: dict[tuple[int, int], str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # the first few

    def add_failure(self, source: str, error: str) -> None:
        self.failed += 1
        if len(self.failures) < FAILURES_SHOWN:
            self.failures.append(f"{source}: {error}")

    def lines(self) -> list[str]:
        lines = [f"Stored {self.frames:,} cubes in {self.seconds:.1f} s: {self.location}"]
        for (width, height), name in self.groups.items():
            lines.append(
                f"  {width}×{height} frames are in {f'the group {name}' if name else 'the root group'}"
            )
        counts = {
            "Sources already stored": self.skipped,
            "Files ignored": self.ignored,
            "Unreadable": self.failed,
        }
        lines += [f"{what}: {count:,}" for what, count in counts.items() if count]
        return lines + [f"  {failure}" for failure in self.failures]


@command(CubesOptions)
def cubes(options: CubesOptions) -> CubesSummary:
    started, summary = time.monotonic(), CubesSummary(resolve(options.out, "cubes"))
    loaded = read_model(resolve(options.model, "models"))
    listing = Listing(open_archive(options.archive, since=options.since, until=options.until))
    listed = iter(listing)
    first = list(islice(listed, 1))  # a mistyped archive must fail before the store is bound to it
    if not first and not is_cubes(summary.location):
        raise GabormarkError(f"There are no images or videos to store in {listing.archive.location}.")
    create_store(summary.location, loaded, listing.archive.location, options.every)
    with (
        hold_lease(summary.location) as lease,
        open_cluster(options.workers, options.scheduler) as cluster,
        show_progress("Storing cubes") as advance,
    ):
        writer = CubeWriter(summary.location, loaded)
        order = Order(
            listing.archive,
            options.every,
            options.timeout,
            loaded.sampling,
            summary.location,
            lease.manifest.holder,
        )
        pending = _pending(chain(first, listed), writer, summary)
        while sources := list(_round(pending, cluster.workers)):
            pieces = _make_room(cluster, sources, order, writer, summary)
            rows = []
            for filled, failures in _isolated(cluster, fill, pieces, order):
                rows += filled
                summary.frames += sum(row.error is None for row in filled)
                for failure in failures:
                    summary.add_failure(*failure)
                advance(len(filled))
            lease.commit()  # fails if another run has taken over
            writer.commit(sources, rows)
    summary.ignored, summary.groups, summary.seconds = (
        listing.ignored,
        writer.names,
        time.monotonic() - started,
    )
    return summary


def _pending(sources: Iterable[Source], writer: CubeWriter, summary: CubesSummary) -> Iterator[Source]:
    for source in sources:
        if writer.holds(source):
            summary.skipped += 1
        else:
            yield source


def _round(pending: Iterator[Source], workers: int) -> Iterator[Source]:
    size = 0
    for source in islice(pending, ROUND_SOURCES * workers):
        yield source
        if (size := size + source.size) >= ROUND_BYTES * workers:
            return


def _make_room(
    cluster: Cluster,
    sources: list[Source],
    order: Order,
    writer: CubeWriter,
    summary: CubesSummary,
) -> list[Piece]:
    """The readable pieces of these sources, each with its rows reserved."""
    surveyed = dict(chain.from_iterable(_isolated(cluster, survey, map(Piece, sources), order)))
    ready = []
    for source in sources:
        pieces = surveyed.get(source.name, [])
        sizes = ((frame, piece.size) for piece in pieces if piece.size for frame in piece.frame_numbers())
        rows = writer.reserve(source, sizes)
        for piece in pieces:
            if piece.size:
                ready.append(replace(piece, rows={frame: rows[frame] for frame in piece.frame_numbers()}))
            else:
                summary.add_failure(source.name, piece.error or "no frame can be read")
    writer.grow()
    return ready


def _isolated(
    cluster: Cluster, task: Callable[..., Any], pieces: Iterable[Piece], order: Order
) -> Iterator[Any]:
    calls = (pack(task, batch, order) for batch in _batches(pieces))
    return map(unpack, cluster.map_unordered(run_isolated, calls))


def _batches(pieces: Iterable[Piece]) -> Iterator[list[Piece]]:
    """Stills go several to a task, and video one piece to a task."""
    stills: list[Piece] = []
    for piece in pieces:
        if piece.source.is_video:
            yield [piece]
            continue
        stills.append(piece)
        if len(stills) == BATCH_STILLS:
            yield stills
            stills = []
    if stills:
        yield stills
