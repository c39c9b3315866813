"""The job of `score`: find a model's landmarks in each frame, and stage the rows as pieces."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache, partial

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.cubes.reader import CubeStore
from gabormark.data.model_file.container import read_model
from gabormark.data.results import ledger
from gabormark.data.results.journal import in_threads, read_manifest
from gabormark.data.results.manifest import UNDATED, Manifest, Period, Recipe, model_location
from gabormark.data.results.parts import Piece, stage_piece
from gabormark.data.results.results import Results
from gabormark.data.results.rows import DATASETS, ScoredFrame
from gabormark.engine.runner.job import Job, Outcome, Pending, Step, Stepped, not_shared
from gabormark.method.gabor.cube import Cube
from gabormark.method.models.findings import NO_OBJECT, Findings
from gabormark.method.models.model import Model

PIECE_ROWS = 100_000

_Found = tuple[int, int, Findings]  # the frame's width and height, and what is in it


@dataclass
class _Group:
    """Frames of one day whose sources' older rows, if any, are in the same parts."""

    day: str
    homes: tuple[str, ...]
    frames: list[ScoredFrame] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    pruned: set[str] = field(default_factory=set)


@dataclass(frozen=True, kw_only=True)
class Scoring(Job):
    model: str  # a location
    recipe: Recipe
    recipe_index: int  # in the lineage
    rescore: bool  # whether to replace the rows of other recipes
    retry_failed: bool = False
    pruned_before: datetime | None

    @classmethod
    def into(cls, results: Results, archive: Archive, cubes: CubeStore | None) -> "Scoring":
        """The job that goes on with the recipe in use."""
        manifest = results.manifest
        recipe = manifest.lineage[manifest.current].recipe
        return cls(
            archive=archive,
            cubes=cubes,
            every=recipe.every,
            out=results.location,
            model=model_location(results.location, recipe.model),
            recipe=recipe,
            recipe_index=manifest.current,
            rescore=manifest.on_change == "rescore",
            pruned_before=manifest.pruned_before,
        )

    def select(self, sources: list[Source]) -> list[Pending]:
        only_recipe = self.recipe_index if self.rescore else None
        wanted, previous = self.remembered(self._read_ledger).select(
            sources, only_recipe=only_recipe, retry_failed=self.retry_failed
        )
        return [Pending(source, previous.get(source.name)) for source in wanted]

    def _read_ledger(self) -> ledger.Ledger:
        """What this run has committed since its start concerns only sources that have been selected."""
        return Results(self.out, read_manifest(self.out) or Manifest()).ledger(self.archive)

    def step(self) -> Step:
        return partial(self._find_in_cube if self.cubes else self._find, _load_model(self.model))

    def _find_in_cube(self, model: Model, cube: Cube) -> _Found:
        recipe = self.recipe
        return *cube.frame_size, model.find_in_cube(
            cube, top_k=recipe.top_k, min_confidence=recipe.min_confidence
        )

    def _find(self, model: Model, frame: Frame) -> _Found:
        pixels, recipe = frame.pixels, self.recipe
        assert pixels is not None
        height, width = pixels.shape
        if region := self.archive.region_of(frame.camera):
            pixels = np.ascontiguousarray(pixels[region.y_min : region.y_max, region.x_min : region.x_max])
            if not pixels.size:
                raise UnreadableSource(f"the camera's region lies outside the {width}×{height} frame")
        findings = model.find(pixels, top_k=recipe.top_k, min_confidence=recipe.min_confidence)
        if region:
            findings = _moved(findings, region.x_min, region.y_min)
        if recipe.objects_only:
            findings = Findings(
                findings.candidates[findings.candidates["object"] != NO_OBJECT], findings.objects
            )
        return width, height, findings

    def stage(self, frames: Iterator[Stepped], label: str, outcome: Outcome) -> None:
        groups: dict[tuple[object, ...], _Group] = {}
        held = 0

        def flush() -> None:
            stage = partial(self._stage_group, f"{label}-{len(outcome.staged):06}")
            outcome.staged += in_threads(stage, groups.values())
            groups.clear()

        for pending, frame, found in frames:
            day, homes = frame.time and frame.time.date(), pending.previous.parts if pending.previous else ()
            if (day, homes) not in groups:
                groups[day, homes] = _Group(str(day or UNDATED), homes)
            group, name = groups[day, homes], pending.source.name
            group.sources[name] = pending.source
            if self._was_pruned(pending, frame):
                group.pruned.add(name)
                continue
            origin = name, frame.index, frame.offset_seconds, frame.camera, frame.time
            width, height, findings = found or (None, None, None)
            group.frames.append(scored := ScoredFrame(*origin, width, height, findings, frame.error))
            outcome.count(name, frame)
            if scored.findings:
                outcome.objects += len(scored.findings.objects)
            else:
                group.failed.add(name)
            if (held := held + scored.rows) >= PIECE_ROWS:
                flush()
                held = 0
        flush()

    def _was_pruned(self, pending: Pending, frame: Frame) -> bool:
        """A pruned source that has been touched or has grown must not bring its old frames back."""
        if not (self.pruned_before and pending.previous and pending.previous.pruned):
            return False
        return (frame.time or datetime.fromtimestamp(pending.source.modified, UTC)) < self.pruned_before

    def _stage_group(self, label: str, group: _Group) -> Piece:
        tables = {
            name: dataset.table(group.frames, _load_model(self.model)) for name, dataset in DATASETS.items()
        }
        tables["ledger"] = ledger.entries(
            list(group.sources.values()), self.recipe_index, group.failed, group.pruned
        )
        staged, size = stage_piece(self.out, self.staging, label, tables), sum(map(len, tables.values()))
        replaces = tuple(group.sources) if group.homes else ()
        return Piece(staged, group.day, size, Period.of(self.archive, group.sources), group.homes, replaces)


@lru_cache(maxsize=2)
def _load_model(location: str) -> Model:
    """Load a model and use it once, so that neither compiling nor a broken install is blamed on a file."""
    try:
        model = read_model(location)
    except storage.NotFound as error:
        raise not_shared(location) from error
    model.find(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8), top_k=1, min_confidence=0)
    return model


def _moved(findings: Findings, x: int, y: int) -> Findings:
    candidates, objects = findings.candidates.copy(), findings.objects.copy()
    for axis, shift in ("x", x), ("y", y):
        candidates[axis] += shift
        objects[f"{axis}_min"] += shift
        objects[f"{axis}_max"] += shift
    return Findings(candidates, objects)
