"""What results hold about each frame, a part at a time, for `report`, `crops` and `export`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data import storage
from gabormark.data.archive.frames import read_frames
from gabormark.data.archive.source import is_video
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.catalog.catalog import open_archive
from gabormark.data.results.content import Scored, is_as_scored
from gabormark.data.results.manifest import Part
from gabormark.data.results.results import Results
from gabormark.data.storage import Location
from gabormark.errors import UsageError

KEY = ["source", "frame"]
BY_KEY = [(name, "ascending") for name in KEY]
_CHANGED, _GONE = "the file has changed since it was scored", "the file is no longer in the archive"
_IN_OBJECT = pc.field("object").is_valid()
_SHOWN = {
    "objects": (["probability"], _IN_OBJECT),
    "candidates": (
        ["landmark", "rank", "x", "y", "visible"],
        _IN_OBJECT | (pc.field("paper") & (pc.field("rank") == 1)),
    ),
}


@dataclass(frozen=True)
class FoundFrame:
    """A scored frame. `points` is (objects, landmarks, 2), best first, and NaN where there is no candidate.

    The paper preset reports no objects. Its frames have one, of the first candidates, with no probability.
    """

    source: str
    frame: int
    width: int
    height: int
    camera: str | None
    time: datetime | None
    points: np.ndarray
    visible: np.ndarray
    probabilities: tuple[float, ...]
    scored: Scored  # its source, as it was then
    scored_in: str  # the archive's root

    @property
    def title(self) -> str:
        return f"{self.source}, frame {self.frame}" if is_video(self.source) else self.source


class FoundReader:
    """Joins a part's three tables."""

    def __init__(self, results: Results) -> None:
        self.results = results
        models = {entry.recipe.model for entry in results.manifest.lineage}
        self._paper_models = [model for model in models if results.model(model).settings.preset == "paper"]
        self.has_objects = len(self._paper_models) < len(models)  # whether any of the models reports them

    def frames(self, part: Part, *, with_scores: bool = False) -> pa.Table:
        """The part's `frames`, with more columns.

        objects: how many. highest, lowest: their probabilities, or null. paper: scored by that preset.
        score: the mean of its first candidates' scores; read only if asked for, or for the paper preset.
        """
        frames = self.results.read(part, "frames")
        paper = pc.is_in(frames["model"], pa.array(self._paper_models, pa.string()))
        frames = frames.append_column("paper", paper).append_column("part", pa.repeat(part.name, len(frames)))
        objects = self.results.read(part, "objects", [*KEY, "probability"]).group_by(KEY, use_threads=False)
        objects = objects.aggregate([("probability", how) for how in ("count", "max", "min")])
        scored = part if with_scores or pc.any(paper).as_py() else part.model_copy(update={"rows": {}})
        candidates = self.results.read(scored, "candidates", [*KEY, "rank", "score"])
        first = candidates.filter(pc.field("rank") == 1).group_by(KEY, use_threads=False)
        for other in (
            objects.rename_columns([*KEY, "objects", "highest", "lowest"]),
            first.aggregate([("score", "mean")]).rename_columns([*KEY, "score"]),
        ):
            frames = frames.join(other, KEY, use_threads=False)
        return frames.drop_columns("objects").append_column("objects", frames["objects"].fill_null(0))

    def with_points(self, frames: pa.Table) -> list[FoundFrame]:
        """Rows of `frames`, from any parts and in their own order, with the places of their objects."""
        landmarks = self.results.landmarks
        candidates, objects = self._rows(frames, "candidates"), self._rows(frames, "objects")
        found, root, scored = [], self.results.archive_root, dict[str, Scored]()
        for part, wanted in self._by_part(frames):
            scored |= self.results.scored_as(part, wanted["source"].unique().to_pylist())
        for row in frames.select([*KEY, "width", "height", "camera", "time"]).to_pylist():
            key = row["source"], row["frame"]
            count = max((candidate["object"] or 1 for candidate in candidates[key]), default=0)
            points = np.full((count, len(landmarks), 2), np.nan)
            visible = np.zeros((count, len(landmarks)), bool)
            for candidate in candidates[key]:
                at = (candidate["object"] or 1) - 1, landmarks.index(candidate["landmark"])
                points[at], visible[at] = (candidate["x"], candidate["y"]), candidate["visible"]
            probabilities = tuple(each["probability"] for each in objects[key])
            row |= {"scored": scored[row["source"]], "scored_in": root}
            found.append(FoundFrame(**row, points=points, visible=visible, probabilities=probabilities))
        return found

    def _by_part(self, frames: pa.Table) -> Iterator[tuple[Part, pa.Table]]:
        """The keys of the frames in each part, each once."""
        names = set(frames["part"].unique().to_pylist())
        for part in (part for part in self.results.parts if part.name in names):
            yield part, frames.filter(pc.field("part") == part.name).group_by([*KEY, "paper"]).aggregate([])

    def _rows(
        self, frames: pa.Table, dataset: Literal["candidates", "objects"]
    ) -> dict[tuple[str, int], list[dict]]:
        """For each of these frames, its objects or their points, best object first."""
        columns, shown = _SHOWN[dataset]
        by_frame = defaultdict(list)
        for part, wanted in self._by_part(frames):
            rows = self.results.read(part, dataset, [*KEY, "object", *columns])
            rows = rows.filter(pc.field("source").isin(wanted["source"].unique()))
            rows = rows.join(wanted, KEY, join_type="inner", use_threads=False)
            for row in rows.filter(shown).sort_by("object").to_pylist():
                by_frame[row["source"], row["frame"]].append(row)
        return by_frame


def first_rows(kept: pa.Table | None, more: pa.Table, order: list[tuple[str, str]], count: int) -> pa.Table:
    """The rows that come first, of those that were kept so far and some more."""
    table = more if kept is None else pa.concat_tables([kept, more])
    return table.take(pc.sort_indices(table, order)[:count])


def pictures_root(results: Results, archive: Location | None) -> str | None:
    """Where the sources are: in the archive given, else the one scored. None if that was a cubes store."""
    if archive:
        return open_archive(archive).root
    assert results.manifest.archive
    return None if results.manifest.archive.cubes else results.archive_root


def needed_root(results: Results, archive: Location | None) -> str:
    if root := pictures_root(results, archive):
        return root
    raise UsageError(f"{results.location} was scored from cubes. Give the pictures' folder with --archive.")


def with_pixels(
    root: str | None, frames: Iterable[FoundFrame]
) -> Iterator[tuple[FoundFrame, np.ndarray | str]]:
    """Each frame with its RGB pixels, or the reason why there are none. Each source is opened once."""
    if root is None:
        yield from ((frame, "cubes hold no pictures") for frame in frames)
        return
    by_source: dict[str, dict[int, FoundFrame]] = defaultdict(dict)
    for frame in frames:
        by_source[frame.source][frame.frame] = frame
    for source, waiting in by_source.items():
        reason, count = _CHANGED, len(waiting)
        try:
            for index, pixels in read_frames(storage.join(root, source), list(waiting), colour=True):
                # Only now is the file open, and so safe from being replaced after the check.
                if len(waiting) == count and not _is_unchanged(root, waiting[index]):
                    break
                frame = waiting.pop(index)
                yield frame, pixels if pixels.shape[:2] == (frame.height, frame.width) else _CHANGED
        except storage.NotFound:
            reason = _GONE
        except (UnreadableSource, storage.Forbidden) as error:
            reason = str(error).removesuffix(".")
        yield from ((frame, reason) for frame in waiting.values())


def changed_sources(root: str, frames: Iterable[FoundFrame]) -> dict[str, str]:
    """The reason for each source that is gone, or is no longer what was scored."""
    reasons = {}
    for source, frame in {frame.source: frame for frame in frames}.items():
        try:
            if not _is_unchanged(root, frame):
                reasons[source] = _CHANGED
        except storage.NotFound:
            reasons[source] = _GONE
        except storage.Forbidden as error:
            reasons[source] = str(error).removesuffix(".")
    return reasons


def _is_unchanged(root: str, frame: FoundFrame) -> bool:
    """Format 1 knows a file only by its size and age, so it takes a copy on the word of --archive."""
    verdict = is_as_scored(storage.join(root, frame.source), frame.scored)
    return root != frame.scored_in if verdict is None else verdict
