"""Reading results: their rows part by part, and what made them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

import pyarrow as pa

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.catalog.catalog import resolve
from gabormark.data.results.content import Scored
from gabormark.data.results.journal import in_threads, read_manifest
from gabormark.data.results.ledger import Ledger, scored_as
from gabormark.data.results.manifest import Manifest, Part, Table, model_location, part_location
from gabormark.data.results.tables import DamagedPart, read_part
from gabormark.data.storage import Location
from gabormark.errors import GabormarkError

if TYPE_CHECKING:
    from gabormark.method.models.model import Model


@dataclass(frozen=True)
class Results:
    """Results as of their latest commit. Made by `open_results`.

    A part holds all the rows of its frames in `frames`, `candidates` and `objects`, and is small enough for
    memory. Tracks cross parts, and are read with `stream`. Otherwise a join or a count can go part by part:

        for part in results.parts:
            frames, objects = results.read(part, "frames"), results.read(part, "objects")
    """

    location: str
    manifest: Manifest

    @property
    def parts(self) -> list[Part]:
        """By day, with the undated last."""
        return sorted((part for part in self.manifest.parts if part.is_open), key=lambda part: part.name)

    @property
    def landmarks(self) -> tuple[str, ...]:
        return self.manifest.landmarks

    @property
    def archive_root(self) -> str:
        """The folder that the `source` column is relative to."""
        assert self.manifest.archive
        return self.follow(self.manifest.archive.root)

    def follow(self, location: str) -> str:
        """Where a recorded location is now, given that it may have been moved along with the results."""
        then, now = self.manifest.location, self.location
        if then == now or any(map(storage.is_url, (then, now, location))):
            return location
        moved = storage.absolute(storage.join(now, os.path.relpath(location, then)))
        return moved if storage.exists(moved) else location

    def read(self, part: Part, table: Table, columns: Sequence[str] | None = None) -> pa.Table:
        """One part of `frames`, `candidates` or `objects`."""
        try:
            return read_part(self.location, part, table, columns)
        except DamagedPart:
            latest = read_manifest(self.location)
            now = next((each for each in latest.parts if each.name == part.name), None) if latest else part
            if latest and latest.steps and not storage.exists(part_location(self.location, table, part.name)):
                now = None  # a run is publishing or pruning it
            return read_part(self.location, now, table, columns)

    def stream(
        self, table: Table, columns: Sequence[str] | None = None, *, since: date = date.min
    ) -> Iterator[pa.Table]:
        """A dataset, one part at a time, from a UTC day on. A track is filed no earlier than its last day."""
        linked = [part for part in self.manifest.parts if part.linked and table in part.rows]
        parts = sorted([*self.parts, *linked], key=lambda part: part.name)
        return (self.read(part, table, columns) for part in parts if part.day >= str(since))

    def scored_as(self, part: Part, names: Iterable[str]) -> dict[str, Scored]:
        """For `is_as_scored`: what some sources of a part were when they were scored."""
        return scored_as(self.read(part, "ledger"), names)

    def ledger(self, archive: Archive | None = None) -> Ledger:
        """With an archive, only the parts that its window reaches, so that a run's cost follows that."""
        parts = [
            part
            for part in self.manifest.parts
            if "ledger" in part.rows and not (archive and part.period and part.period.is_outside(archive))
        ]
        tables = in_threads(lambda part: self.read(part, "ledger"), parts)
        return Ledger({part.name: table for part, table in zip(parts, tables, strict=True)})

    def model(self, identity: str | None = None) -> Model:
        """The results' own copy of a model named in the `model` column: by default, the one in use."""
        from gabormark.data.model_file.container import read_model

        identity = identity or self.manifest.lineage[self.manifest.current].recipe.model
        return read_model(model_location(self.location, identity))


def open_results(location: Location) -> Results:
    """Open a path, a URL or an `@name` for reading."""
    location = resolve(location, "results")
    manifest = read_manifest(location)
    if manifest is None or manifest.archive is None:
        raise GabormarkError(f"There are no results at {location}. `gabormark score --out` writes them.")
    return Results(location, manifest)
