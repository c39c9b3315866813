"""In the isolated process: from a batch's sources to frames, and through the step."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from gabormark.data import storage
from gabormark.data.archive.frames import Frame, plan_video, still_frame, video_frames
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.cubes.reader import CubeRow
from gabormark.engine.isolation import Fatal, watched
from gabormark.engine.runner.job import Job, Outcome, Pending, Stepped, Unreached, not_shared
from gabormark.engine.runner.shards import Shard

if TYPE_CHECKING:
    from gabormark.data.archive.video import Span

MAX_STILL_BYTES = 2 << 30  # above 100 megapixels of uncompressed floats with alpha
FETCHES_AHEAD = 16
BYTES_AHEAD = 64 << 20
OUTAGE_SOURCES = 16  # when so many in a row cannot be fetched, it is the storage that is down
# A video is read while it is decoded, and slow storage must not pass for a hang.
SLOWEST_BYTES_A_SECOND = 2e6
S3_RETRY_SECONDS = 180


def run_batch(job: Job, batch: list[Shard], label: str) -> Outcome:
    reader = Reader(job)
    started = time.perf_counter()
    job.stage(reader.frames([each for shard in batch for each in shard.sources()]), label, reader.outcome)
    return replace(reader.outcome, seconds=time.perf_counter() - started)


def split(job: Job, video: Pending) -> Pending | Unreached:
    """The video with its spans as portions."""
    from gabormark.data.archive.video import Span

    name = video.source.name
    try:
        with _blaming_file(f"split {name}", _patience(video.source, job)):
            return video._replace(portions=plan_video(job.archive, name, every=job.every))
    except Fatal as error:
        return video._replace(portions=[Span(0, 0, job.every, None, damage=str(error))])
    except (storage.StorageError, OSError) as error:
        return _unreached(video, error, job)


class Reader:
    """Takes sources through the step. A fault of a file fails a frame; one of storage leaves it unreached."""

    def __init__(self, job: Job) -> None:
        self.outcome = Outcome()
        self._job, self._archive, self._step = job, job.archive, job.step()

    def frames(self, batch: list[Pending]) -> Iterator[Stepped]:
        misses = 0
        with closing(self._fetching_ahead(batch)) as fetches:
            for pending, fetch in fetches:
                try:
                    if pending.portions is None:
                        yield self._still(pending, fetch)
                    for portion in pending.portions or ():
                        yield from (
                            self._cube(pending, portion) if self._job.cubes else self._span(pending, portion)
                        )
                    self.outcome.sources, misses = self.outcome.sources + 1, 0
                except (storage.StorageError, OSError) as error:
                    self.outcome.unreached.append(unreached := _unreached(pending, error, self._job))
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

    def _still(self, pending: Pending, fetch: Future[bytes] | None) -> Stepped:
        source = pending.source
        if source.size > MAX_STILL_BYTES:
            return self._failed(
                pending, 0, f"the file is past the limit of {MAX_STILL_BYTES >> 30} GB for a still"
            )
        data = fetch.result() if fetch else self._fetch(source)
        try:
            with _blaming_file(f"still {source.name}", self._job.timeout):
                return self._stepped(pending, still_frame(self._archive, source.name, data))
        except Fatal as error:
            return self._failed(pending, 0, str(error))

    def _span(self, pending: Pending, span: "Span") -> Iterator[Stepped]:
        name, seconds = pending.source.name, _patience(pending.source, self._job)
        if span.damage and span.first == span.stop:
            yield self._failed(pending, span.stop, span.damage)
            return
        frames, due = video_frames(self._archive, name, span), span.first
        while True:
            try:
                with _blaming_file(f"decode {span.first} {due} {name}", seconds):
                    frame = next(frames, None)
            except Fatal as error:  # the frames up to the next keyframe depend on this one
                yield from (
                    self._failed(pending, index, str(error)) for index in span.wanted() if index >= due
                )
                return
            if frame is None:
                return
            due = frame.index + 1
            try:
                with _blaming_file(f"step {frame.index} {name}", self._job.timeout):
                    stepped = self._stepped(pending, frame)
            except Fatal as error:
                stepped = Stepped(pending, replace(frame, error=str(error)))
            yield stepped

    def _cube(self, pending: Pending, row: CubeRow) -> Iterator[Stepped]:
        assert self._job.cubes
        frame = Frame(row.frame, row.offset_seconds, row.camera, row.time, error=row.error)
        yield Stepped(pending, frame, None if row.error else self._step(self._job.cubes.read_cube(row)))

    def _stepped(self, pending: Pending, frame: Frame) -> Stepped:
        try:
            return Stepped(pending, frame, None if frame.error else self._step(frame))
        except UnreadableSource as error:
            return Stepped(pending, replace(frame, error=str(error)))

    def _failed(self, pending: Pending, index: int, error: str) -> Stepped:
        stamp = self._archive.stamp(pending.source.name)
        return Stepped(pending, Frame(index, None, stamp.camera, stamp.time, error=error))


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


def _patience(source: Source, job: Job) -> float:
    """The time limit for reading the source."""
    retries = S3_RETRY_SECONDS if storage.is_url(job.archive.root) else 0
    return job.timeout + source.size / SLOWEST_BYTES_A_SECOND + retries


def _unreached(pending: Pending, error: Exception, job: Job) -> Unreached:
    root = job.archive.root
    if isinstance(error, storage.NotFound) and not job.cubes:
        if not storage.is_url(root) and not storage.exists(root):
            raise not_shared(root)
        return Unreached(pending, None, may_pass=False)
    return Unreached(
        pending, str(error), may_pass=not isinstance(error, storage.Forbidden | storage.NotFound)
    )
