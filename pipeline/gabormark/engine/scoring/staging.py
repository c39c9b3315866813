"""In the isolated process: score a batch, and stage its rows as pieces."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gabormark.data.archive.source import Source
from gabormark.data.results import ledger, rows
from gabormark.data.results.journal import in_threads
from gabormark.data.results.manifest import UNDATED
from gabormark.data.results.parts import Piece, stage_piece
from gabormark.data.results.rows import ScoredFrame
from gabormark.engine.scoring.pending import period_of
from gabormark.engine.scoring.reader import Reader
from gabormark.engine.scoring.work import FAILURES_SHOWN, Batch, Pending, Reading, Scored, Writing

PIECE_ROWS = 100_000


@dataclass
class _Group:
    """Frames of one day whose sources' older rows, if any, are in the same parts."""

    day: str
    homes: tuple[str, ...]
    frames: list[ScoredFrame] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    pruned: set[str] = field(default_factory=set)


def score_batch(batch: Batch, reading: Reading, writing: Writing) -> Scored:
    reader, scored = Reader(reading), Scored()
    started = time.perf_counter()
    groups: dict[tuple[object, ...], _Group] = {}
    held = 0

    def stage() -> None:
        label = f"{batch.number:09}-{len(scored.pieces):06}"
        scored.pieces += in_threads(
            lambda group: _stage(group, label, reader.model.landmarks, reading, writing), groups.values()
        )
        groups.clear()

    for pending, frame in reader.frames(batch.pending):
        day, homes = frame.time and frame.time.date(), pending.previous.parts if pending.previous else ()
        if (day, homes) not in groups:
            groups[day, homes] = _Group(str(day or UNDATED), homes)
        group, name = groups[day, homes], pending.source.name
        group.sources[name] = pending.source
        if _was_pruned(pending, frame, writing.pruned_before):
            group.pruned.add(name)
            continue
        group.frames.append(frame)
        _count(frame, scored)
        if frame.error is not None:
            group.failed.add(name)
        if (held := held + frame.rows) >= PIECE_ROWS:
            stage()
            held = 0
    stage()
    scored.unreached, scored.seconds = reader.unreached, time.perf_counter() - started
    return scored


def _was_pruned(pending: Pending, frame: ScoredFrame, before: datetime | None) -> bool:
    """A pruned source that has been touched or has grown must not bring its old frames back."""
    if not (before and pending.previous and pending.previous.pruned):
        return False
    return (frame.time or datetime.fromtimestamp(pending.source.modified, UTC)) < before


def _count(frame: ScoredFrame, scored: Scored) -> None:
    if frame.findings:
        scored.frames += 1
        scored.objects += len(frame.findings.objects)
        return
    scored.failed += 1
    if len(scored.failures) < FAILURES_SHOWN:
        place = f"{frame.source}, frame {frame.frame}" if frame.frame else frame.source
        scored.failures.append(f"{place}: {frame.error}")


def _stage(group: _Group, label: str, landmarks: Sequence[str], reading: Reading, writing: Writing) -> Piece:
    entries = ledger.entries(list(group.sources.values()), writing.recipe_index, group.failed, group.pruned)
    tables: dict = {
        "frames": rows.frames_table(group.frames, reading.recipe.model),
        "candidates": rows.candidates_table(group.frames, landmarks),
        "objects": rows.objects_table(group.frames),
        "ledger": entries,
    }
    staged = stage_piece(writing.results, writing.staging, label, tables)
    size = sum(map(len, tables.values()))
    return Piece(staged, group.day, size, period_of(reading.archive, group.sources), group.homes)
