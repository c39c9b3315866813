"""Which sources `score` takes, the sizes that it searches them for, and how their rows are staged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from math import ceil, sqrt
from typing import Any

import pyarrow as pa

from gabormark.data.archive.frames import Frame
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import Window
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.results import ledger, shots
from gabormark.data.results.content import Content, version_digest
from gabormark.data.results.journal import in_threads
from gabormark.data.results.manifest import (
    UNDATED,
    Period,
    Recipe,
    Rescore,
    Sizes,
    Sweep,
    model_location,
    widest,
)
from gabormark.data.results.parts import Piece, stage_piece
from gabormark.data.results.results import Results
from gabormark.data.results.rows import DATASETS, ScoredFrame
from gabormark.engine.runner.job import Glance, Job, Outcome, Pending, Step, Stepped, Stretch
from gabormark.engine.scoring.recognition import Filing, Holdings, stamp_digest
from gabormark.method.gabor.cube import Cube
from gabormark.method.models.model import Model

PIECE_ROWS = 100_000
TRACKED_SPAN_FRAMES = 1500  # a tracker starts each span with a search of the whole frame
FIRST_SAMPLE, SAMPLED_ONE_IN = 24, 50

_ALL_TIME = Window(datetime(1000, 1, 1, tzinfo=UTC))  # as any window, it leaves out paths that give no time


@dataclass
class _Group:
    """Frames of one day whose sources' older rows, if any, are in the same parts."""

    day: str
    homes: tuple[str, ...]
    frames: list[ScoredFrame] = field(default_factory=list)
    entries: dict[str, ledger.Entry] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Scoring(Job):
    model: str  # a location
    recipe: Recipe
    recipe_index: int  # in the lineage
    rescore: Rescore
    retry_failed: bool = False
    pruned_before: datetime | None
    sweep: Sweep | None  # if this run is one
    lookback: Window
    surveyed: dict[str, Sizes]
    model_sizes: Sizes | None
    all_sizes: Sizes | None = None  # None if the model searches them anyway
    takes_whole_videos: bool = False

    @classmethod
    def into(cls, results: Results, archive: Archive, cubes: CubeStore | None, now: datetime) -> Scoring:
        """The job that goes on with the recipe in use."""
        manifest = results.manifest
        recipe, record, sweep = manifest.lineage[manifest.current].recipe, manifest.archive, manifest.sweep
        is_sweep = bool(record and record.has_lookback and sweep and sweep.is_due(now))
        return cls(
            archive=replace(archive, window=_ALL_TIME) if is_sweep else archive,
            cubes=cubes,
            every=recipe.every,
            span_frames=Job.span_frames if recipe.each_frame else TRACKED_SPAN_FRAMES,
            out=results.location,
            model=model_location(results.location, recipe.model),
            recipe=recipe,
            recipe_index=manifest.current,
            rescore=manifest.rescore,
            pruned_before=manifest.pruned_before,
            sweep=sweep if is_sweep else None,
            lookback=archive.window,
            surveyed=manifest.surveyed,
            model_sizes=manifest.lineage[manifest.current].model_sizes,
        )

    def select(self, sources: list[Source], camera: str | None) -> tuple[list[Pending], int]:
        recipes, sizes, wanted = (ledger.LOST, *self.rescore.recipes), self.surveyed.get(camera or ""), []
        chosen = self._holdings.ledger.select(sources, recipes=recipes, failed=self.retry_failed, sizes=sizes)
        done = len(sources) - len(chosen)
        for source, held in chosen:
            if held is None:
                wanted += [Pending(source)] if self._is_wanted(source) else []
            elif (is_outdated := self._is_outdated(source, held, sizes)) or not (
                held.is_complete and held.has_version(source)
            ):
                wanted.append(Pending(source, Filing(held, is_outdated)))
            else:
                done += 1
        return wanted, done

    def admit(
        self, pending: Pending, content: Content, glance: Callable[[], Glance], outcome: Outcome
    ) -> Pending | None:
        return self._holdings.recognise(pending._replace(filing=_filing(pending)), content, glance, outcome)

    @property
    def _holdings(self) -> Holdings:
        return self.remembered(lambda: Holdings(self.out, self.archive))

    def _is_wanted(self, source: Source) -> bool:
        """A sweep leaves alone what was there, and too old for the lookback, at the first run."""
        if not self.sweep or max(source.modified, source.arrived) >= self.sweep.first_run.timestamp():
            return True
        stamp = self.archive.stamp(source.name)
        return not (self.lookback.excludes(stamp) and Window(self.sweep.first_since).excludes(stamp))

    def _is_outdated(self, source: Source, held: ledger.Held, surveyed: Sizes | None) -> bool:
        if not held.is_complete and held.recipe != self.recipe_index:  # one video, one recipe
            return True
        if all(entry.emptied for entry in held.entries):
            return False
        if held.recipe == ledger.LOST or (self.retry_failed and any(entry.failed for entry in held.entries)):
            return True
        if surveyed and held.recipe == self.recipe_index and held.misses(surveyed):
            return True
        return held.recipe in self.rescore.recipes and not self.rescore.window.excludes(
            self.archive.stamp(source.name)
        )

    def sample_size(self, camera: str | None, frames: int, *, of_video: bool) -> int:
        """A search for all sizes costs a still several times as much, so a sample says where it pays.

        What a sample can show depends on its size and not on its share, so that of a large run grows slowly.
        """
        recorded = self.surveyed.get(camera or "")
        is_settled = self.archive.sizes_of(camera) or self.all_sizes in (None, recorded)
        if is_settled or (of_video and not self.recipe.each_frame) or not frames:
            return 0
        return max(ceil(min(frames / SAMPLED_ONE_IN, sqrt(frames))), 0 if recorded else FIRST_SAMPLE)

    def survey(self, frame: Frame) -> Sizes | None:
        from gabormark.engine.scoring.finding import within

        model: Any = self._model()
        sizes = model.sizes_for([within(self.archive.region_of(frame.camera), frame.pixels)])
        return widest(sizes, self.surveyed.get(frame.camera or ""))

    def prepare(self) -> None:
        self._model()

    def _model(self, sizes: Sizes | None = None) -> Model:
        from gabormark.engine.scoring.finding import sized_model  # a listing needs none of the method

        return sized_model(self.model, sizes)

    def step(self, pending: Pending, camera: str | None) -> Step:
        from gabormark.engine.scoring.finding import Finding

        model = self._model(
            self.archive.sizes_of(camera) or self._surveyed_for(pending, camera) or self.all_sizes
        )
        source = pending.source.name, _filing(pending).origin
        return Finding(model, self.recipe, self.archive, camera, source, partial(self._was_pruned, pending))

    def _surveyed_for(self, pending: Pending, camera: str | None) -> Sizes | None:
        """The sizes to search, or None if no survey has a say in them."""
        is_followed = pending.source.is_video and not self.recipe.each_frame
        if is_followed or self.archive.sizes_of(camera) or not self.all_sizes:
            return None
        return pending.sizes or self.surveyed.get(camera or "") or self.model_sizes

    def step_on_cube(self, cube: Cube) -> dict[str, Any]:
        recipe, (width, height) = self.recipe, cube.frame_size
        findings = self._model().find_in_cube(cube, top_k=recipe.top_k, min_confidence=recipe.min_confidence)
        return {"width": width, "height": height, "findings": findings}

    def stage(self, stretches: Iterator[Stretch], label: str, outcome: Outcome) -> None:
        groups: dict[tuple[object, ...], _Group] = {}
        answered: set[str] = set()
        held = 0

        def flush() -> None:
            stage = partial(self._stage_group, f"{label}-{len(outcome.staged):06}")
            outcome.staged += in_threads(stage, groups.values())
            groups.clear()

        for pending, frames in stretches:
            name, filing = pending.source.name, _filing(pending)
            homes = filing.held.parts if filing.held and not pending.goes_on else ()
            for frame in frames:
                if (day := frame.time and frame.time.date(), homes) not in groups:
                    groups[day, homes] = _Group(str(day or UNDATED), homes)
                group = groups[day, homes]
                if name not in group.entries:
                    group.entries[name] = self._entry(pending, frame, is_first=name not in answered)
                    answered.add(name)
                if self._was_pruned(pending, frame.time):
                    continue
                scored = ScoredFrame(name, *frame[:4], error=frame.error, **frame.value or {})
                group.frames.append(scored)
                if (entry := group.entries[name]).emptied or (frame.error and not entry.failed):
                    group.entries[name] = entry._replace(emptied=False, failed=bool(frame.error))
                outcome.count(name, frame)
                outcome.objects += len(scored.findings.objects) if scored.findings else 0
                held += scored.rows
            if held >= PIECE_ROWS:
                flush()
                held = 0
        flush()

    def _was_pruned(self, pending: Pending, time: datetime | None) -> bool:
        """A pruned source that is scored again must not bring its old frames back."""
        if not (self.pruned_before and _filing(pending).was_pruned):
            return False
        return (time or datetime.fromtimestamp(pending.source.modified, UTC)) < self.pruned_before

    def _entry(self, pending: Pending, frame: Stepped, *, is_first: bool) -> ledger.Entry:
        """A batch may give a video several entries, and the first answers for its spans."""
        source, filing = pending.source, _filing(pending)
        is_searched = source.is_video or not frame.error
        least, greatest = (is_searched and self._surveyed_for(pending, frame.camera)) or ledger.ANY_SIZE
        return ledger.Entry(
            *ledger.keys_of([source.name])[0],
            version=version_digest(source.version),
            recipe=self.recipe_index,
            failed=False,
            pruned=filing.was_pruned,
            modified=source.modified,
            emptied=filing.was_pruned,
            content=filing.content,
            origin=filing.origin,
            hint=ledger.hint_of(source),
            stamp=stamp_digest(self.archive, source.name),
            first=pending.first,
            stop=pending.first + (len(pending.portions or [source]) if is_first else 0),
            spans=pending.total,
            least=least,
            greatest=greatest,
        )

    def _stage_group(self, label: str, group: _Group) -> Piece:
        tables = {name: dataset.table(group.frames, self._model()) for name, dataset in DATASETS.items()}
        tables["shots"] = pa.Table.from_pylist(
            [row for each in group.frames for row in each.shots], shots.SCHEMA
        )
        tables["ledger"] = ledger.table_of(list(group.entries.values()))
        staged, size = stage_piece(self.out, self.staging, label, tables), sum(map(len, tables.values()))
        replaces = tuple(group.entries) if group.homes else ()
        return Piece(staged, group.day, size, Period.of(self.archive, group.entries), group.homes, replaces)


def _filing(pending: Pending) -> Filing:
    """A new source has none until its bytes are known."""
    return pending.filing or Filing()
