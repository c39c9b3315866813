"""One image or one video at a time, in this process: `load(model).locate(image)` and `.track(video)`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from gabormark.data import storage
from gabormark.data.archive.frames import Frame, frames_of
from gabormark.data.archive.stills import UnreadableSource, decode_still, exif_time, to_grey
from gabormark.data.catalog.catalog import resolve
from gabormark.data.catalog.entries import ArchiveEntry
from gabormark.data.model_file.container import read_model
from gabormark.data.storage import Location
from gabormark.errors import UsageError
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.findings import Findings
from gabormark.method.models.model import Model
from gabormark.method.tracking.linking import link
from gabormark.method.tracking.records import Moment
from gabormark.method.tracking.tracker import Tracked, Tracker

if TYPE_CHECKING:
    import pyarrow as pa

MAX_TOP_K = 1000
_FIRST_EMPTY, _ONE_EMPTY_IN = 8, 40  # of the images with no object, those that are searched at all sizes
_SURE = 0.9  # the probability of an object that shows all sizes to be needed

Image = Location | bytes | np.ndarray


def check_ranking(top_k: int, min_confidence: float) -> None:
    if not 1 <= top_k <= MAX_TOP_K:
        raise UsageError(f"--top-k must be from 1 to {MAX_TOP_K}, not {top_k}.")
    if not 0 <= min_confidence <= 1:
        raise UsageError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")


@dataclass
class Located:
    """The rows that `score` would write for one image, as Arrow tables that are built on first use.

    `findings` holds the same numbers as NumPy record arrays, and costs nothing.
    """

    findings: Findings
    width: int
    height: int
    source: str | None  # the file's name, if a path was given
    _model: Model = field(repr=False)
    _encoded: bytes | None = field(repr=False)

    @cached_property
    def frames(self) -> pa.Table:
        return self._table("frames")

    @cached_property
    def candidates(self) -> pa.Table:
        return self._table("candidates")

    @cached_property
    def objects(self) -> pa.Table:
        return self._table("objects")

    def _table(self, dataset: str) -> pa.Table:
        from gabormark.data.results.rows import DATASETS, ScoredFrame

        time = exif_time(self._encoded, UTC) if self._encoded else None
        frame = ScoredFrame(
            self.source, time=time, width=self.width, height=self.height, findings=self.findings
        )
        return DATASETS[dataset].table([frame], self._model)


class Footage(NamedTuple):
    """The rows that `score` would write for one video, as Arrow tables."""

    candidates: pa.Table
    objects: pa.Table
    tracks: pa.Table
    frames: pa.Table


@dataclass(eq=False)
class Locator:
    """A loaded model. Use one in each thread."""

    model: Model
    _empty_images: int = field(default=0, init=False, repr=False)
    _needs_all_sizes: bool = field(default=False, init=False, repr=False)

    @property
    def landmarks(self) -> tuple[str, ...]:
        return tuple(self.model.landmarks)

    def locate(
        self,
        image: Image,
        *,
        sizes: tuple[float, float] | None = None,
        top_k: int = 5,
        min_confidence: float = 0.0,
    ) -> Located:
        """Find the landmarks in a path or URL, an image file's bytes, or a grey, RGB or RGBA array.

        `sizes` are the least and greatest object in pixels. Raises `UnreadableSource` where
        `score` would write a failed row.
        """
        check_ranking(top_k, min_confidence)
        grey, source, encoded = _read(image)
        model = _sized(self.model, *_checked_entry((), sizes).sizes["*"]) if sizes else self.model
        findings = model.find(grey, top_k=top_k, min_confidence=min_confidence)
        if not (sizes or len(findings.objects)) and (wider := self._wider_model()):
            again = wider.find(grey, top_k=top_k, min_confidence=min_confidence)
            self._needs_all_sizes |= bool((again.objects["probability"] >= _SURE).any())
            findings = again if len(again.objects) else findings
        return Located(findings, grey.shape[1], grey.shape[0], source, self.model, encoded)

    def _wider_model(self) -> Model | None:
        """For an image with no object at the labelled sizes, the model at all sizes, if worth a try."""
        if not isinstance(self.model, AutoModel) or self.model.sizes == self.model.all_sizes:
            return None
        self._empty_images += 1
        is_sampled = self._empty_images <= _FIRST_EMPTY or self._empty_images % _ONE_EMPTY_IN == 0
        return self.model.at_all_sizes if self._needs_all_sizes or is_sampled else None

    def track(
        self,
        video: Location | Iterable[Image],
        *,
        rate: float = 25.0,
        every: int = 1,
        each_frame: bool = False,
        sizes: tuple[float, float] | None = None,
        ignore: Sequence[Any] = (),
        top_k: int = 5,
        min_confidence: float = 0.0,
    ) -> Footage:
        """Follow the objects through a video at a path or URL, or through images that are `rate` a second.

        The other options are those of `score` and of the catalog.
        """
        check_ranking(top_k, min_confidence)
        if not isinstance(self.model, AutoModel):
            raise UsageError("Only an `auto` model finds objects to track.")
        if every < 1 or not 0 < rate < np.inf:
            raise UsageError(f"`every` must be at least 1 and `rate` above 0, not {every} and {rate}.")
        entry = _checked_entry(ignore, sizes)
        model = _sized(self.model, *entry.sizes["*"]) if sizes else self.model.at_all_sizes
        tracker = Tracker(
            model, ignore=entry.ignore["*"], top_k=top_k, min_confidence=min_confidence, each_frame=each_frame
        )
        if isinstance(video, str | os.PathLike):
            source, frames = _name(video), frames_of(os.fspath(video), every=every)
        else:
            source, frames = None, _as_frames(video, rate, every)
        return _footage(model, tracker, source, frames, each_frame)


def load(model: Location) -> Locator:
    """Load a model from a path, a URL or an `@name`. Neither Dask nor Prefect is imported."""
    return Locator(read_model(resolve(model, "models")))


@lru_cache(maxsize=8)
def _sized(model: Model, least: float, greatest: float) -> Model:
    if not isinstance(model, AutoModel):
        raise UsageError("`sizes` are those of objects, and a `paper` model finds none.")
    return model.sized(least, greatest)


def _name(location: Location) -> str:
    return os.fspath(location).rpartition("/")[2]


def _read(image: Image) -> tuple[np.ndarray, str | None, bytes | None]:
    """Its grey pixels, and if it is a file, its name and its bytes."""
    source = encoded = None
    if isinstance(image, str | os.PathLike):
        source, encoded = _name(image), storage.read_bytes(storage.absolute(image))
    elif isinstance(image, bytes | bytearray | memoryview):
        encoded = bytes(image)
    try:
        return to_grey(np.asarray(image)) if encoded is None else decode_still(encoded), source, encoded
    except UnreadableSource as error:
        raise UnreadableSource(f"Cannot read {source or 'the image'}: {error}.") from None


def _checked_entry(ignore: Sequence[Any], sizes: tuple[float, float] | None) -> ArchiveEntry:
    """The two options, checked as a catalog's entry is."""
    try:
        shapes = [np.asarray(shape).tolist() for shape in ignore]
        return ArchiveEntry.model_validate(
            {"path": ".", "ignore": {"*": shapes}, "sizes": {"*": sizes} if sizes else {}}
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"`{first['loc'][0]}`: {first['msg'].removeprefix('Value error, ')}.") from None


def _as_frames(images: Iterable[Image], rate: float, every: int) -> Iterator[Frame]:
    """They are copied, since a camera's reader may fill the same array again."""
    if isinstance(images, bytes | bytearray | memoryview):
        raise UsageError("A video must be given as a path or URL, or as its frames one by one.")
    for index, image in enumerate(images):
        if index % every == 0:
            yield Frame(index, index / rate, None, None, _read(image)[0].copy())


def _footage(
    model: Model, tracker: Tracker, source: str | None, frames: Iterable[Frame], each_frame: bool
) -> Footage:
    from gabormark.data.results.rows import DATASETS, ScoredFrame
    from gabormark.data.results.shots import marked, track_id, track_row

    rows, tracked = {}, list[Tracked]()
    for frame in frames:
        width, height = (None, None) if frame.error else frame.size
        facts = frame.index, frame.offset_seconds, None, frame.time, width, height
        rows[frame.index] = ScoredFrame(source, *facts, error=frame.error)
        if not frame.error:
            moment = Moment(marked(source or "", 0), frame.index, frame.offset_seconds, frame.time)
            tracked += tracker.add(frame.pixels if each_frame else frame.luma, moment)
    if rows and not (tracked := tracked + tracker.finish()):
        raise UnreadableSource(f"Cannot read {source}: {next(iter(rows.values())).error}.")
    tracks, keys = link(tracker.shots)
    reported = sorted((track for track in tracks if track.reported), key=lambda track: track.key)
    ids = {track.key: track_id(track.key) for track in reported}
    id_of = {number: ids.get(key) for (_, _, number), key in keys.items()}
    for moment, findings, tracklets, quality, changed in tracked:
        track = [id_of[number] for number in tracklets.tolist()]
        rows[moment.frame] = rows[moment.frame]._replace(
            findings=findings, quality=quality, changed=changed, track=track
        )
    names = dict.fromkeys(("source", "first_source", "last_source"), source)
    summary = ScoredFrame(source, tracks=[track_row(track, None) | names for track in reported])
    held = {name: [summary] if name == "tracks" else list(rows.values()) for name in Footage._fields}
    return Footage(*(DATASETS[name].table(scored, model) for name, scored in held.items()))
