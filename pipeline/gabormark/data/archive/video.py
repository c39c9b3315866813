"""Splitting a video at keyframes, and decoding each span to the frames that one pass would give.

A frame's number is the rank of its timestamp in the file. So it does not depend on where
decoding began, and a lost frame does not renumber the ones after it.
"""

from array import array
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import pairwise
from typing import BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream

from gabormark.data.archive.stills import MAX_PIXELS, UnreadableSource, check_size

SPAN_FRAMES = 250
_WORTH_A_SEEK = 40  # frames that need not be decoded

# Playlist formats are left out: they would make a file in the archive open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts"


@dataclass(frozen=True, slots=True)
class Span:
    """Frames `first` up to `stop` of a video, of which those whose number divides by `every` are wanted."""

    first: int
    stop: int
    every: int
    recorded: datetime | None  # when the video starts, by its container
    timestamps: array | None = None  # pts, up to the last wanted frame; None if they cannot be trusted
    origin: int = 0  # the pts of the video's frame 0
    seeks: tuple[int, ...] = ()  # timestamps to try seeking to, nearest first
    damage: str | None = None  # why the file cannot be read past this span

    def wanted(self) -> range:
        return range(self.first + -self.first % self.every, self.stop, self.every)


class Picture(NamedTuple):
    """A frame as the video alone knows it: its pixels, or the reason why it was lost."""

    number: int
    offset_seconds: float | None
    pixels: np.ndarray | None = None
    error: str | None = None


def split_video(file: BinaryIO, *, every: int = 1, frames: int = SPAN_FRAMES) -> list[Span]:
    """Cut a video at keyframes into spans of at least `frames` frames, or fewer where that skips many that
    are not wanted. Reads the file, but decodes none.
    """
    with _open(file) as (container, stream):
        packets = _scan(container, stream)
        whole = Span(0, packets.count, every, _recorded(container), damage=packets.damage)
        # AVI stores no presentation times, so those of reordered frames are guesses.
        reordered_avi = container.format.name == "avi" and stream.codec_context.has_b_frames
    if not packets.count:
        raise UnreadableSource(packets.damage or "the video holds no frames")
    if reordered_avi or not packets.is_timed():
        return [whole]
    return [span for span in _cut(whole, packets, frames) if span.wanted() or span.damage]


def decode_span(file: BinaryIO, span: Span, *, colour: bool = False) -> Iterator[Picture]:
    """Yield a span's wanted frames in order, upright, as grey or RGB. A lost one has an `error`."""
    reformatter, stop = VideoReformatter(), span.stop
    numbered = _counted(file, span) if span.timestamps is None else _timed(file, span, span.timestamps)
    for index, offset, frame in numbered:
        stop = max(stop, index + 1)
        if index % span.every:
            continue
        if frame is None or frame.is_corrupt:
            yield Picture(index, offset, error="the frame is damaged")
            continue
        pixels = reformatter.reformat(frame, format="rgb24" if colour else "gray", threads=1).to_ndarray()
        yield Picture(index, offset, np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90))))
    if span.damage:
        yield Picture(stop, None, error=span.damage)


@dataclass(frozen=True)
class _Packets:
    count: int
    timestamps: np.ndarray  # sorted pts of the frames that are shown
    keyframes: list[tuple[int, int]]  # pts and dts, in the file's order
    damage: str | None

    def is_timed(self) -> bool:
        """Whether each frame has a timestamp of its own, on a clock that never jumps back."""
        ordered = all(before[0] < after[0] for before, after in pairwise(self.keyframes))
        distinct = len(self.timestamps) == self.count and bool(np.diff(self.timestamps).all())
        return bool(self.keyframes) and ordered and distinct


def _scan(container: InputContainer, stream: VideoStream) -> _Packets:
    timestamps, keyframes, damage = array("q"), [], None
    read = count = 0
    try:
        for packet in container.demux(stream):
            read += packet.size > 0
            if packet.is_keyframe and packet.pts is not None:
                keyframes.append((packet.pts, packet.pts if packet.dts is None else packet.dts))
            # A recording that starts between keyframes shows nothing until the first one.
            early = packet.pts is not None and (not keyframes or packet.pts < keyframes[0][0])
            if packet.size and not packet.is_discard and not (early and len(keyframes) < 2):
                count += 1
                if packet.pts is not None:
                    timestamps.append(packet.pts)
    except av.FFmpegError as error:
        damage = f"the video cannot be read from here on ({error.strerror})"
    if damage is None and _is_cut_short(container, stream, read, timestamps):
        damage = "the video is cut short"
    return _Packets(count, np.sort(np.asarray(timestamps, np.int64)), keyframes, damage)


def _is_cut_short(container: InputContainer, stream: VideoStream, read: int, timestamps: array) -> bool:
    """Whether the header promises more than the file holds. Trimming and sound can explain a second or so."""
    if read == stream.frames or not timestamps or stream.time_base is None:
        return False
    if stream.duration:
        promised = float(stream.duration * stream.time_base)
    elif container.duration and len(container.streams) == 1:
        promised = container.duration / av.time_base - float(min(timestamps) * stream.time_base)
    else:
        return False
    held = float((max(timestamps) - min(timestamps)) * stream.time_base)
    return promised - held > 1 + 2 * held / max(len(timestamps) - 1, 1)


def _cut(whole: Span, packets: _Packets, frames: int) -> Iterator[Span]:
    timestamps = packets.timestamps
    starts: list[tuple[int, tuple[int, ...]]] = [(0, ())]
    ranks = np.searchsorted(timestamps, [pts for pts, _ in packets.keyframes])
    for rank, (before, keyframe) in zip(ranks[1:].tolist(), pairwise(packets.keyframes), strict=True):
        skipped = (rank - 1) % whole.every
        if (rank - starts[-1][0] >= frames or skipped >= _WORTH_A_SEEK) and rank < whole.stop:
            # Containers differ in whether they seek by pts or by dts.
            starts.append((rank, tuple(dict.fromkeys((*keyframe, before[1])))))
    for (first, seeks), (stop, _) in pairwise([*starts, (whole.stop, ())]):
        last = max(first, stop - 1 - (stop - 1) % whole.every)
        yield replace(
            whole,
            first=first,
            stop=stop,
            timestamps=array("q", timestamps[first : last + 1].tolist()),
            origin=int(timestamps[0]),
            seeks=seeks,
            damage=whole.damage if stop == whole.stop else None,
        )


_Numbered = Iterator[tuple[int, float | None, av.VideoFrame | None]]


def _timed(file: BinaryIO, span: Span, timestamps: array) -> _Numbered:
    """Match decoded frames to the span's timestamps."""
    for seek in (*span.seeks, None):
        with _open(file) as (container, stream), closing(_decoded(container, stream, seek)) as decoded:
            frames = (frame for frame in decoded if frame.pts is not None)
            frame = next(frames, None)
            if seek is not None and (frame is None or (frame.pts or 0) > timestamps[0] or frame.is_corrupt):
                continue  # the seek went too far, or this keyframe does not stand alone
            for index, pts in enumerate(timestamps, span.first):
                while frame is not None and (frame.pts or 0) < pts:
                    frame = next(frames, None)
                found = frame if frame is not None and frame.pts == pts else None
                yield index, float((pts - span.origin) * (stream.time_base or 0)), found
            return


def _counted(file: BinaryIO, span: Span) -> _Numbered:
    """Number the frames of a whole video in the order that they come."""
    if not span.stop:
        return
    with _open(file) as (container, stream):
        rate, index = stream.guessed_rate, -1
        for index, frame in enumerate(_decoded(container, stream, None)):
            yield index, float(index / rate) if rate else None, frame
        for lost in range(index + 1, span.stop):
            yield lost, None, None


def _decoded(container: InputContainer, stream: VideoStream, seek: int | None) -> Generator[av.VideoFrame]:
    """Every frame that decodes from a timestamp on. The callers notice the ones that do not."""
    with suppress(av.FFmpegError):
        if seek is not None:
            container.seek(seek, stream=stream)
        for packet in container.demux(stream):
            if packet.size:
                with suppress(av.FFmpegError):
                    yield from stream.decode(packet)
    with suppress(av.FFmpegError):
        yield from stream.decode(None)


def _recorded(container: InputContainer) -> datetime | None:
    try:
        time = datetime.fromisoformat(container.metadata.get("creation_time", ""))
    except ValueError:
        return None
    # Recorders with no clock write the start of 1904 or 1970.
    return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC) if time.year > 1970 else None


@contextmanager
def _open(file: BinaryIO) -> Iterator[tuple[InputContainer, VideoStream]]:
    if not file.seek(0, 2):
        raise UnreadableSource("the file is empty")
    file.seek(0)
    options = {"format_whitelist": _CONTAINERS, "max_pixels": str(MAX_PIXELS)}
    try:
        container = av.open(file, "r", options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise UnreadableSource(f"not a readable MP4, MKV, AVI or MPEG-TS video ({error.strerror})") from None
    with container:
        stream = container.streams.best("video")
        if not isinstance(stream, VideoStream) or stream.codec_context is None:
            raise UnreadableSource("the file holds no video that can be decoded")
        check_size(stream.codec_context.width, stream.codec_context.height)
        stream.codec_context.thread_count = 1
        yield container, stream
