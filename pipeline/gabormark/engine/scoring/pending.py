"""Which of an archive's sources results do not hold yet."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

from gabormark.data.archive.listing import Archive, Listing
from gabormark.data.archive.pattern import Stamp
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeRow, CubeStore
from gabormark.data.results.journal import in_threads
from gabormark.data.results.ledger import Ledger
from gabormark.data.results.manifest import Manifest, Part, Period
from gabormark.data.results.results import Results
from gabormark.engine.scoring.work import Pending

LOOKUP_SOURCES = 2048


def period_of(archive: Archive, names: Iterable[str]) -> Period | None:
    """The times that these paths name, unless one names none."""
    stamps = [archive.stamp(name) for name in names]
    starts, ends = (
        [stamp.time for stamp in stamps if stamp.time],
        [stamp.end for stamp in stamps if stamp.end],
    )
    if len(ends) < len(stamps):
        return None
    return Period(pattern=_pattern_key(archive), start=min(starts), end=max(ends))


def _pattern_key(archive: Archive) -> str:
    return f"{archive.pattern and archive.pattern.text} {archive.zone}"


def _may_hold(part: Part, archive: Archive) -> bool:
    """Whether a source in the archive's window can have rows in the part."""
    period = part.period
    if period is None or period.pattern != _pattern_key(archive):
        return True
    return not archive.window.excludes(Stamp(None, period.start, period.end))


def read_ledger(results: Results, archive: Archive | None) -> Ledger:
    """With an archive, only the parts that its window reaches, so that a run's cost follows that."""
    parts = [part for part in results.manifest.parts if archive is None or _may_hold(part, archive)]
    tables = in_threads(lambda part: results.read(part, "ledger"), parts)
    return Ledger({part.name: table for part, table in zip(parts, tables, strict=True)})


@dataclass
class Backlog:
    """Streams the sources that need scoring, and counts the rest. A missing folder is refused at once."""

    archive: Archive
    cubes: CubeStore | None
    skipped: int = 0

    def __post_init__(self) -> None:
        self._listing = Listing(self.archive)
        self._rows: dict[str, list[CubeRow]] = {}
        sources = self._stored(self.cubes) if self.cubes else iter(self._listing)
        first = list(islice(sources, 1))
        self.is_empty = not first
        self._sources = chain(first, sources)

    @property
    def ignored(self) -> int:
        return self._listing.ignored

    def select(self, ledger: Ledger, manifest: Manifest, *, retry_failed: bool = False) -> Iterator[Pending]:
        only_recipe = manifest.current if manifest.on_change == "rescore" else None
        every = manifest.lineage[manifest.current].recipe.every
        while listed := list(islice(self._sources, LOOKUP_SOURCES)):
            wanted, previous = ledger.select(listed, only_recipe=only_recipe, retry_failed=retry_failed)
            self.skipped += len(listed) - len(wanted)
            for source in wanted:
                rows = (
                    [row for row in self._rows[source.name] if row.frame % every == 0] if self.cubes else None
                )
                yield Pending(source, previous.get(source.name), rows)

    def _stored(self, cubes: CubeStore) -> Iterator[Source]:
        now = time.time()  # a cube has no age of its own, so `prune` counts from its scoring
        for source, rows in cubes.sources():
            self._rows[source.name] = rows
            yield source._replace(modified=now)
