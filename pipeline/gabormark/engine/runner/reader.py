"""In the isolated process: from a batch's sources to frames, and through the step."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache, partial
from itertools import groupby, islice
from typing import TYPE_CHECKING

from gabormark.data import storage
from gabormark.data.archive.frames import Frame, plan_video, still_frame, video_frames
from gabormark.data.archive.source import Source
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.cubes.reader import CubeRow
from gabormark.data.results.content import content_of, read_content
from gabormark.data.results.manifest import Sizes, Surveyed, widest
from gabormark.engine.isolation import Fatal, Stall, watched
from gabormark.engine.runner.job import Glance, Job, Outcome, Pending, Stepped, Stretch, Unreached, not_shared
from gabormark.engine.runner.shards import Shard, spread

if TYPE_CHECKING:
    from gabormark.data.archive.video import Span

MAX_STILL_BYTES = 2 << 30  # above 100 megapixels of uncompressed floats with alpha
FETCHES_AHEAD = 16
BYTES_AHEAD = 64 << 20
OUTAGE_SOURCES = 16  # when so many in a row cannot be fetched, it is the storage that is down
# A video is read while it is decoded, and slow storage must not pass for a hang.
SLOWEST_BYTES_A_SECOND = 2e6
S3_RETRY_SECONDS = 180
STRETCH_FRAMES = 4000  # bounds what a step holds of a span that could not be cut


class Stalled(storage.StorageError):
    """A read did not return. Trying again in this run would only cost as much time again."""


def run_batch(job: Job, batch: list[Shard], label: str) -> Outcome:
    reader = Reader(job)
    started = time.perf_counter()
    job.stage(reader.stretches([each for shard in batch for each in shard.sources()]), label, reader.outcome)
    return replace(reader.outcome, seconds=time.perf_counter() - started)


def split(job: Job, video: Pending) -> tuple[Pending | None, Outcome]:
    """The video with its spans as portions, unless there is nothing to do for it now."""
    reader = Reader(job)
    try:
        return reader.split(video), reader.outcome
    except (storage.StorageError, OSError) as error:
        return None, Outcome(unreached=[_unreached(video, error, job)])


def survey(job: Job, sample: list[Source]) -> Sizes | None:
    return Reader(job).survey(sample)


class Reader:
    """Takes sources through the step. A fault of a file fails a frame; one of storage leaves it unreached."""

    def __init__(self, job: Job, most_frames: int | None = None) -> None:
        self.outcome = Outcome()
        self._job, self._archive, self._most_frames = job, job.archive, most_frames  # of each span
        job.prepare()

    def stretches(self, batch: list[Pending]) -> Iterator[Stretch]:
        misses = 0
        with closing(self._fetching_ahead(batch)) as fetches:
            for pending, fetch in fetches:
                try:
                    if pending.portions is None:
                        yield from self._still(pending, fetch)
                    else:
                        for portion in pending.portions:
                            yield from (self._cube if self._job.cubes else self._span)(pending, portion)
                    misses = 0
                except (storage.StorageError, OSError) as error:
                    self.outcome.unreached.append(unreached := _unreached(pending, error, self._job))
                    misses += unreached.may_pass or isinstance(error, Stalled)
                    if misses == OUTAGE_SOURCES:
                        raise storage.StorageError(unreached.error) from None

    def split(self, video: Pending) -> Pending | None:
        from gabormark.data.archive.video import Span

        job, name = self._job, video.source.name
        with self._reading(video.source):
            content = read_content(self._archive.location_of(name))

        @cache
        def plan() -> list[Span]:
            try:
                with self._decoding(f"split {name}", video.source):
                    return plan_video(self._archive, name, every=job.every, frames=job.span_frames)
            except Fatal as error:
                return [Span(0, 0, job.every, None, damage=str(error))]

        def glance() -> Glance:
            frames = sum(span.stop - span.first for span in plan())
            return Glance(next(self._decoded(video.source, plan()[0])).time, frames, plan()[-1].damage)

        if not (admitted := job.admit(video, content, glance, self.outcome)):
            return None
        spans, camera = plan(), self._archive.camera_of(name)
        sizes = None
        if count := job.sample_size(camera, sum(len(span.wanted()) for span in spans), of_video=True):
            sizes = self._surveyed(self._sample_of(video.source, spans, count), name)
            self.outcome.staged += [Surveyed(camera, sizes)] if sizes else []
        if admitted.done and admitted.total != len(spans):  # another release cut it otherwise
            admitted = admitted._replace(done=frozenset(), goes_on=False)
        return admitted._replace(portions=spans, total=len(spans), sizes=sizes)

    def survey(self, sample: list[Source]) -> Sizes | None:
        def frames() -> Iterator[Frame]:
            for source in sample:
                with suppress(storage.StorageError, OSError):  # it is met again when it is scored
                    yield self._still_frame(source, self._fetched(source, None))

        return self._surveyed(frames(), "stills")

    def _surveyed(self, frames: Iterable[Frame], name: str) -> Sizes | None:
        sizes = None
        for number, frame in enumerate(frames):
            with suppress(Fatal), _blaming_file(f"survey {number} {name}", self._job.timeout):
                sizes = sizes if frame.error else widest(sizes, self._job.survey(frame))
        return sizes

    def _sample_of(self, source: Source, spans: list[Span], count: int) -> Iterator[Frame]:
        chosen = spread(spans, count)
        for span in chosen:
            wanted = set(spread(span.wanted(), -(-count // len(chosen))))
            for frame in self._decoded(source, span):
                if frame.index in wanted:
                    yield frame
                if frame.index >= max(wanted, default=0):
                    break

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

    def _fetched(self, source: Source, fetch: Future[bytes] | None) -> bytes:
        with self._reading(source):
            return fetch.result() if fetch else self._fetch(source)

    @contextmanager
    def _reading(self, source: Source) -> Iterator[None]:
        try:
            with watched(f"read {source.name}", _patience(source, self._job)):
                yield
        except Fatal as error:
            raise self._stalled(source, error) from None

    @contextmanager
    def _decoding(self, step: str, source: Source) -> Iterator[None]:
        """A video is read as it is decoded, so either the file or the storage may be to blame."""
        try:
            with _blaming_file(step, _patience(source, self._job), reads=True):
                yield
        except Stall as error:
            raise self._stalled(source, error) from None

    def _stalled(self, source: Source, error: Fatal) -> Stalled:
        return Stalled(f"Cannot read {self._archive.location_of(source.name)}: {error}.")

    def _still(self, pending: Pending, fetch: Future[bytes] | None) -> Iterator[Stretch]:
        source = pending.source
        data = self._fetched(source, fetch)
        decode = cache(partial(self._still_frame, source, data))

        def glance() -> Glance:
            return Glance(decode().time, not decode().error, decode().error)

        if admitted := self._job.admit(pending, content_of(data), glance, self.outcome):
            yield from self._stepped(admitted, [decode()], decode().camera)
            self.outcome.sources += 1

    def _still_frame(self, source: Source, data: bytes) -> Frame:
        if source.size > MAX_STILL_BYTES:
            return self._failed(
                source, 0, f"the file is past the limit of {MAX_STILL_BYTES >> 30} GB for a still"
            )
        try:
            with _blaming_file(f"still {source.name}", self._job.timeout):
                return still_frame(self._archive, source.name, data)
        except Fatal as error:
            return self._failed(source, 0, str(error))

    def _span(self, pending: Pending, span: Span) -> Iterator[Stretch]:
        """Stretches follow from the file alone, and each is of one day, as parts are."""

        def stretch_of(frame: Frame) -> tuple[object, ...]:
            number = (frame.index - span.first) // (STRETCH_FRAMES * span.every)
            return frame.camera, frame.time and frame.time.date(), number

        frames = islice(self._decoded(pending.source, span), self._most_frames)
        for _, stretch in groupby(frames, stretch_of):
            yield from self._stepped(pending, stretch, self._archive.camera_of(pending.source.name))

    def _decoded(self, source: Source, span: Span) -> Iterator[Frame]:
        name = source.name
        if span.damage and span.first == span.stop:
            yield self._failed(source, span.stop, span.damage)
            return
        frames, due = video_frames(self._archive, name, span), span.first
        while True:
            try:
                with self._decoding(f"decode {span.first} {due} {name}", source):
                    frame = next(frames, None)
            except Fatal as error:  # the frames up to the next keyframe depend on this one
                lost = [index for index in span.wanted() if index >= due] or [due]
                yield from (self._failed(source, index, str(error)) for index in lost)
                return
            if frame is None:
                return
            due = frame.index + 1
            yield frame

    def _stepped(self, pending: Pending, frames: Iterable[Frame], camera: str | None) -> Iterator[Stretch]:
        name, step = pending.source.name, self._job.step(pending, camera)
        held: dict[int, Stepped] = {}
        for frame in frames:
            done = [Stepped.of(frame)]
            try:
                if frame.error is None:
                    held[frame.index] = done[0]
                    with _blaming_file(f"step {frame.index} {name}", self._job.timeout):
                        done = step.add(frame)
            except Fatal as error:
                done = [Stepped.of(frame, error=str(error))]
            for each in done:
                held.pop(each.frame, None)
            if done:
                yield pending, done
        if held:
            try:
                with _blaming_file(f"finish {min(held)} {name}", self._job.timeout):
                    done = step.finish()
            except Fatal as error:
                done = [each._replace(error=str(error)) for each in held.values()]
            yield pending, done

    def _cube(self, pending: Pending, row: CubeRow) -> Iterator[Stretch]:
        assert self._job.cubes
        value = None if row.error else self._job.step_on_cube(self._job.cubes.read_cube(row))
        yield pending, [Stepped(row.frame, row.offset_seconds, row.camera, row.time, row.error, value)]

    def _failed(self, source: Source, index: int, error: str) -> Frame:
        stamp = self._archive.stamp(source.name)
        return Frame(index, None, stamp.camera, stamp.time, error=error)


@contextmanager
def _blaming_file(step: str, seconds: float, *, reads: bool = False) -> Iterator[None]:
    """A crash, a hang and an error that nobody foresaw all raise `Fatal`."""
    with watched(step, seconds, reads=reads):
        try:
            yield
        except storage.StorageError, OSError:
            raise
        except UnreadableSource as error:
            raise Fatal(str(error)) from None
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
        pending, str(error), may_pass=not isinstance(error, storage.Forbidden | storage.NotFound | Stalled)
    )
