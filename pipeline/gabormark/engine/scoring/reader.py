"""In the isolated process: from sources to scored frames."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import Frame, plan_video, still_frame, video_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import CubeRow
from gabormark.data.model_file.container import read_model
from gabormark.data.results.rows import ScoredFrame
from gabormark.engine.isolation import Fatal, watched
from gabormark.engine.scoring.work import Pending, Reading, Unreached
from gabormark.errors import GabormarkError
from gabormark.method.models.findings import NO_OBJECT, Findings
from gabormark.method.models.model import Model

if TYPE_CHECKING:
    from gabormark.data.archive.video import Span

MAX_STILL_BYTES = 2 << 30  # above 100 megapixels of uncompressed floats with alpha
FETCHES_AHEAD = 16
BYTES_AHEAD = 64 << 20
OUTAGE_SOURCES = 16  # when so many in a row cannot be fetched, it is the storage that is down
# A video is read while it is decoded, and slow storage must not pass for a hang.
SLOWEST_BYTES_A_SECOND = 2e6
S3_RETRY_SECONDS = 180


@lru_cache(maxsize=2)
def load_model(location: str) -> Model:
    """Load a model and use it once, so that neither compiling nor a broken install is blamed on a file."""
    try:
        model = read_model(location)
    except storage.NotFound as error:
        raise not_shared(location) from error
    model.find(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8), top_k=1, min_confidence=0)
    return model


def not_shared(location: str) -> GabormarkError:
    return GabormarkError(
        f"A worker cannot see {location}. Every worker needs the archive and the results "
        "at the same place as this command: use S3 or a shared disk."
    )


def split(source: Source, reading: Reading) -> "list[Span] | Unreached":
    """A video's spans."""
    from gabormark.data.archive.video import Span

    try:
        with _blaming_file(f"split {source.name}", patience(source, reading.archive, reading.timeout)):
            return plan_video(reading.archive, source.name, every=reading.recipe.every)
    except Fatal as error:
        return [Span(0, 0, reading.recipe.every, None, damage=str(error))]
    except (storage.StorageError, OSError) as error:
        return _unreached(error, reading)


class Reader:
    """Scores sources frame by frame. A fault of a file gives a failed frame; one of storage, `unreached`."""

    def __init__(self, reading: Reading) -> None:
        self.model = load_model(reading.model)
        self.unreached: dict[str, Unreached] = {}
        self._reading, self._archive, self._recipe = reading, reading.archive, reading.recipe

    def frames(self, batch: list[Pending]) -> Iterator[tuple[Pending, ScoredFrame]]:
        misses = 0
        with closing(self._fetching_ahead(batch)) as fetches:
            for pending, fetch in fetches:
                try:
                    for frame in self._source(pending, fetch):
                        yield pending, frame
                    misses = 0
                except (storage.StorageError, OSError) as error:
                    self.unreached[pending.source.name] = unreached = _unreached(error, self._reading)
                    misses += unreached.may_pass
                    if misses == OUTAGE_SOURCES:
                        raise storage.StorageError(unreached.error) from None

    def _fetching_ahead(self, batch: list[Pending]) -> Generator[tuple[Pending, Future[bytes] | None]]:
        """From a disk, a thread would cost more than the wait that it saves."""
        if not storage.is_url(self._archive.root) or batch[0].portions is not None:
            yield from ((pending, None) for pending in batch)
            return
        ahead: deque[tuple[Pending, Future[bytes]]] = deque()
        threads, size = ThreadPoolExecutor(FETCHES_AHEAD), 0
        try:
            for pending in batch:
                ahead.append((pending, threads.submit(self._fetch, pending.source)))
                size += pending.source.size
                while len(ahead) > FETCHES_AHEAD or (size > BYTES_AHEAD and len(ahead) > 1):
                    size -= ahead[0][0].source.size
                    yield ahead.popleft()
            yield from ahead
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _fetch(self, source: Source) -> bytes:
        too_large = source.size > MAX_STILL_BYTES
        return b"" if too_large else storage.read_bytes(self._archive.location_of(source.name))

    def _source(self, pending: Pending, fetch: Future[bytes] | None) -> Iterator[ScoredFrame]:
        source = pending.source
        if pending.portions is None:
            yield self._still(source, fetch)
        for portion in pending.portions or ():
            if isinstance(portion, CubeRow):
                yield self._cube(portion)
            else:
                yield from self._span(source, portion)

    def _still(self, source: Source, fetch: Future[bytes] | None) -> ScoredFrame:
        name = source.name
        if source.size > MAX_STILL_BYTES:
            return self._failed(
                name, 0, f"the file is past the limit of {MAX_STILL_BYTES >> 30} GB for a still"
            )
        data = fetch.result() if fetch else self._fetch(source)
        try:
            with _blaming_file(f"still {name}", self._reading.timeout):
                return self._score(name, still_frame(self._archive, name, data))
        except Fatal as error:
            return self._failed(name, 0, str(error))

    def _span(self, source: Source, span: "Span") -> Iterator[ScoredFrame]:
        name, seconds = source.name, patience(source, self._archive, self._reading.timeout)
        if span.damage and span.first == span.stop:
            yield self._failed(name, span.stop, span.damage)
            return
        frames, due = video_frames(self._archive, name, span), span.first
        while True:
            try:
                with _blaming_file(f"decode {span.first} {due} {name}", seconds):
                    frame = next(frames, None)
            except Fatal as error:  # the frames up to the next keyframe depend on this one
                yield from (self._failed(name, index, str(error)) for index in span.wanted() if index >= due)
                return
            if frame is None:
                return
            due = frame.index + 1
            try:
                with _blaming_file(f"find {frame.index} {name}", self._reading.timeout):
                    scored = self._score(name, frame)
            except Fatal as error:
                scored = _unscored(name, frame)._replace(error=str(error))
            yield scored

    def _cube(self, row: CubeRow) -> ScoredFrame:
        assert self._reading.cubes
        frame = ScoredFrame(row.source, row.frame, row.offset_seconds, row.camera, row.time, error=row.error)
        if row.error:
            return frame
        cube, recipe = self._reading.cubes.read_cube(row), self._recipe
        findings = self.model.find_in_cube(cube, top_k=recipe.top_k, min_confidence=recipe.min_confidence)
        return frame._replace(width=row.width, height=row.height, findings=findings)

    def _score(self, name: str, frame: Frame) -> ScoredFrame:
        pixels, recipe = frame.pixels, self._recipe
        if pixels is None:
            return _unscored(name, frame)
        height, width = pixels.shape
        if region := self._archive.region_of(frame.camera):
            pixels = np.ascontiguousarray(pixels[region.y_min : region.y_max, region.x_min : region.x_max])
            if not pixels.size:
                return _unscored(name, frame)._replace(
                    error=f"the camera's region lies outside the {width}×{height} frame"
                )
        findings = self.model.find(pixels, top_k=recipe.top_k, min_confidence=recipe.min_confidence)
        if region:
            findings = _moved(findings, region.x_min, region.y_min)
        if recipe.objects_only:
            findings = Findings(
                findings.candidates[findings.candidates["object"] != NO_OBJECT], findings.objects
            )
        return ScoredFrame(
            name, frame.index, frame.offset_seconds, frame.camera, frame.time, width, height, findings
        )

    def _failed(self, name: str, index: int, error: str) -> ScoredFrame:
        stamp = self._archive.stamp(name)
        return ScoredFrame(name, index, camera=stamp.camera, time=stamp.time, error=error)


@contextmanager
def _blaming_file(step: str, seconds: float) -> Iterator[None]:
    """A crash, a hang and an error that nobody foresaw all raise `Fatal`."""
    with watched(step, seconds):
        try:
            yield
        except (storage.StorageError, OSError):
            raise
        except Exception as error:
            raise Fatal(f"{type(error).__name__}: {' '.join(str(error).split())}"[:300]) from None


def patience(source: Source, archive: Archive, timeout: float) -> float:
    """The time limit for a step that reads the source as it goes."""
    retries = S3_RETRY_SECONDS * storage.is_url(archive.root)
    return timeout + source.size / SLOWEST_BYTES_A_SECOND + retries


def _unreached(error: Exception, reading: Reading) -> Unreached:
    root = reading.archive.root
    if isinstance(error, storage.NotFound) and not reading.cubes:
        if not storage.is_url(root) and not storage.exists(root):
            raise not_shared(root)
        return Unreached(None, may_pass=False)
    return Unreached(str(error), may_pass=not isinstance(error, storage.Forbidden | storage.NotFound))


def _unscored(name: str, frame: Frame) -> ScoredFrame:
    return ScoredFrame(name, frame.index, frame.offset_seconds, frame.camera, frame.time, error=frame.error)


def _moved(findings: Findings, x: int, y: int) -> Findings:
    candidates, objects = findings.candidates.copy(), findings.objects.copy()
    for axis, shift in ("x", x), ("y", y):
        candidates[axis] += shift
        objects[f"{axis}_min"] += shift
        objects[f"{axis}_max"] += shift
    return Findings(candidates, objects)
