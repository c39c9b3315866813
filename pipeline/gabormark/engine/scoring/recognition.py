"""Deciding from a file's bytes what it is to the results: a source that they hold, its successor, or new."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import pyarrow.compute as pc

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.results.changes import Amendment
from gabormark.data.results.content import UNKNOWN, Content, digest, read_content, version_digest
from gabormark.data.results.journal import read_manifest
from gabormark.data.results.ledger import ANY_SIZE, LOST, Held, Key, Ledger, hint_of, keys_of
from gabormark.data.results.manifest import Manifest, Period
from gabormark.data.results.results import Results
from gabormark.engine.runner.job import Glance, Outcome, Pending

_SAME_START = timedelta(seconds=1)


class Filing(NamedTuple):
    """How a source's new rows go into the results. The first two are known from the listing."""

    held: Held | None = None  # the rows that they replace, or go on from
    is_outdated: bool = False  # whether those must be replaced though the bytes are the same
    content: int = UNKNOWN
    origin: int = 0

    @property
    def was_pruned(self) -> bool:
        return bool(self.held and any(entry.pruned for entry in self.held.entries))


class _Rows(NamedTuple):
    """A source's sound frames: when it starts by them, and the number after their last."""

    name: str
    start: datetime | None
    stop: int


def stamp_digest(archive: Archive, name: str) -> int:
    stamp = archive.stamp(name)
    return digest(stamp.camera, stamp.time) if stamp.camera or stamp.time else 0


class Holdings:
    """The results as one process first saw them in a run.

    What the run has committed by then concerns only sources that have been selected already.
    """

    def __init__(self, location: str, archive: Archive) -> None:
        self._results, self._archive = Results(location, read_manifest(location) or Manifest()), archive
        self._rows_in = lru_cache(maxsize=16)(self._read_rows)

    @cached_property
    def ledger(self) -> Ledger:
        return self._results.ledger(self._archive)

    def recognise(
        self, pending: Pending, content: Content, glance: Callable[[], Glance], outcome: Outcome
    ) -> Pending | None:
        """The source with its filing, or None if the amendment that this stages is all that it needs."""
        source, filing = pending.source, pending.filing._replace(content=content.whole)
        held, origin = filing.held, digest(source.name, content.opening)
        if held is None:
            if self.ledger and self._record_move(source, content.whole, outcome):
                return None
            while self.ledger and self.ledger.has_origin(origin):  # a copy has come back to its name
                origin += 1
            return pending._replace(filing=filing._replace(origin=origin))
        entry = held.entries[0]
        if held.content != content.whole and not (held.content == UNKNOWN and held.has_version(source)):
            return self._succeed(pending._replace(filing=filing._replace(origin=origin)), glance(), outcome)
        filing = filing._replace(origin=entry.origin or origin)
        if filing.is_outdated:
            return pending._replace(filing=filing)
        if not held.is_complete:
            return pending._replace(filing=filing, goes_on=True, done=held.done, total=entry.spans)
        _amend(outcome, "touched", held, version=version_digest(source.version))
        outcome.skipped += 1
        return None

    def _succeed(self, pending: Pending, glance: Glance, outcome: Outcome) -> Pending | None:
        """The name holds other bytes now."""
        source, held = pending.source, pending.filing.held
        rows = self._rows_of(held)
        if rows and rows.start and glance.frames and self._is_another_recording(rows, glance.start, held):
            name = f"{source.name}@{rows.start:%Y%m%dT%H%M%SZ}"
            while self.ledger.has_name(name):  # a clock that is reset gives the same start again
                name += "+"
            _amend(outcome, "retired", held, name)
            if self.ledger.lookalikes(
                source, pending.filing.content, stamp_digest(self._archive, source.name)
            ):
                # Recordings are being renamed in turn. Once its name is free, it is found as one that moved.
                outcome.events["deferred"] += 1
                return None
            return pending._replace(filing=pending.filing._replace(held=None))
        if rows and glance.damage and glance.frames < rows.stop:
            version, (least, greatest) = version_digest(source.version), ANY_SIZE
            changes: dict[str, Any] = {"content": held.content or 1, "least": least, "greatest": greatest}
            _amend(outcome, "unreadable", held, version=version, failed=True, **changes)
            outcome.unreadable.append(f"{source.name}: {glance.damage}. Its earlier rows are kept.")
            return None
        _amend(outcome, "replaced", held)
        return pending

    def _is_another_recording(self, rows: _Rows, start: datetime | None, held: Held) -> bool:
        """Whether each has a time of its own, and not just its path's, and they differ."""
        lineage, pattern = self._results.manifest.lineage, self._archive.pattern
        recipe = lineage[max(entry.recipe for entry in held.entries)].recipe
        if (recipe.pattern, recipe.timezone) != (pattern and pattern.text, str(self._archive.zone)):
            return False  # their times cannot be compared
        of_path = self._archive.stamp(rows.name).time
        if not (start and rows.start) or of_path in (start, rows.start):
            return False
        return abs(start - rows.start) >= _SAME_START

    def _record_move(self, source: Source, content: int, outcome: Outcome) -> bool:
        stamp = stamp_digest(self._archive, source.name)
        gone = {}
        for held in self.ledger.lookalikes(source, content, stamp):
            if all(entry.emptied for entry in held.entries):  # its name is known no more, so it may be there
                gone[""] = held
            elif (rows := self._rows_of(held)) and not self._still_holds(rows.name, source, content, held):
                gone[rows.name] = held
        if not gone:
            return False
        held = gone[name := max(gone, key=lambda name: SequenceMatcher(None, name, source.name).ratio())]
        changes = {"version": version_digest(source.version), "hint": hint_of(source)}
        if stamp and held.content != UNKNOWN and stamp != held.entries[0].stamp:
            changes["recipe"] = LOST  # the new path gives it another camera or time
        period = Period.of(self._archive, [source.name])
        _amend(outcome, "moved" if name else "copied", held, source.name, period, **changes)
        return True

    def _still_holds(self, name: str, copy: Source, content: int, held: Held) -> bool:
        location = self._archive.location_of(name)
        try:
            file = storage.describe(location)
            is_untouched = file.modified == held.entries[0].modified
            return file.size == copy.size and (is_untouched or read_content(location).whole == content)
        except storage.NotFound:
            return False

    def _rows_of(self, held: Held) -> _Rows | None:
        found = [rows for part in held.parts if (rows := self._rows_in(part).get(held.key))]
        return max(found, key=lambda rows: rows.stop, default=None)

    def _read_rows(self, name: str) -> dict[Key, _Rows]:
        part = next((part for part in self._results.manifest.parts if part.name == name), None)
        if part is None:
            return {}
        frames = self._results.read(part, "frames", ["source", "frame", "time", "offset_seconds", "error"])
        is_sound = frames["error"].is_null()
        start = pc.subtract(
            pc.divide(frames["time"].cast("int64").cast("float64", safe=False), 1e6),
            frames["offset_seconds"].fill_null(0),
        )
        frames = frames.append_column("start", pc.if_else(is_sound, start, None))
        frames = frames.append_column("stop", pc.if_else(is_sound, pc.add(frames["frame"], 1), 0))
        table = frames.group_by("source", use_threads=False).aggregate([("start", "min"), ("stop", "max")])
        names, starts, stops = (table[column].to_pylist() for column in ("source", "start_min", "stop_max"))
        times = (
            None if seconds is None else datetime.fromtimestamp(round(seconds, 3), UTC) for seconds in starts
        )
        return dict(zip(keys_of(names), map(_Rows, names, times, stops, strict=True), strict=True))


def _amend(
    outcome: Outcome,
    event: Any,
    held: Held,
    name: str | None = None,
    period: Period | None = None,
    **entry: Any,
) -> None:
    outcome.events[event] += 1
    outcome.staged.append(Amendment(event, held.key, held.parts, entry, name, period))
