"""Decoding a span to the frames that one pass over the file would give, and telling which are sound.

A frame is sound if no packet is lost or damaged from the keyframe that it builds on up to its own.
"""

from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.video.frame import PictureType
from av.video.stream import VideoStream

from gabormark.data.archive.jpeg import decode_jpeg, is_lossless
from gabormark.data.archive.stills import MAX_PIXELS, UnreadableSource, check_size, still_size
from gabormark.data.archive.video.containers import PLAIN, VideoFile, open_video
from gabormark.data.archive.video.packets import Keyframe, fingerprint
from gabormark.data.archive.video.raster import Display, Raster
from gabormark.data.archive.video.slices import HevcReader
from gabormark.data.archive.video.spans import Route, Span

UNSOUND = "the frame is lost or damaged, or is decoded from one that is"

_MOST_HELD = 8  # B-frames that wait for the frame after them, from which they were decoded
_PREDICTED = (PictureType.P, PictureType.B)
# The scan has learnt what FFmpeg would learn by decoding the first frames on every opening.
_WITHOUT_PROBING = {"probesize": "32", "skip_frame": "all"}


class Decoded(NamedTuple):
    """A frame as the video alone knows it: its picture, or the reason why there is none."""

    number: int
    offset_seconds: float | None
    picture: Raster | None = None
    error: str | None = None


def decode_span(file: BinaryIO, span: Span, *, colour: bool = False) -> Iterator[Decoded]:
    """Yield a span's wanted frames in order. Pictures may lack colour unless it is asked for."""
    if span.route and span.wanted():
        with _packets_of(file, span.route) as (stream, packets):
            frames = _Decoder(stream, span, colour).frames(packets)
            number, picture = -1, None
            for wanted, offset in zip(span.wanted(), span.route.offsets.tolist(), strict=True):
                while number < wanted:
                    number, picture = next(frames, (span.stop, None))
                if number == wanted and picture:
                    yield Decoded(wanted, offset, picture)
                else:
                    yield Decoded(wanted, offset, error=UNSOUND)
    if span.damage:
        yield Decoded(span.stop, None, error=span.damage)


class _Decoder:
    """Decodes a route. Each packet's ordinal is passed through FFmpeg as its pts."""

    def __init__(self, stream: VideoStream, span: Span, colour: bool) -> None:
        assert span.route
        self._stream, self._route, self._wanted, self._colour = stream, span.route, span.wanted(), colour
        self._numbers: list[int] = span.route.numbers.tolist()
        self._damaged = list(span.route.damaged)
        self._display: Display | None = None
        self._sent = 0
        self._context = context = stream.cctx
        context.thread_count, context.reorder_depth = 1, span.route.reorder_depth
        context.options = {"max_pixels": str(MAX_PIXELS)}
        self._is_jpeg = context.name == "mjpeg"
        self._hevc = HevcReader(context.extradata) if context.name == "hevc" else None
        if self._hevc:  # Other decoders flag a frame that they patched up. This one only can refuse it.
            context.options["err_detect"] = "explode"

    def frames(self, packets: Iterator[av.Packet]) -> Iterator[tuple[int, Raster | None]]:
        """The number of each frame that comes out, and its picture if it is sound."""
        held: deque[tuple[int, av.VideoFrame, int, int]] = deque()
        for entry in self._numbered(packets):
            held.append(entry)
            waits = self._route.reorder_depth and entry[1].pict_type == PictureType.B
            while len(held) > (_MOST_HELD if waits else 0):
                yield self._judged(*held.popleft())
        yield from (self._judged(*entry) for entry in held)

    def _judged(self, number: int, frame: av.VideoFrame, base: int, last: int) -> tuple[int, Raster | None]:
        damaged, numbers = self._damaged, self._numbers
        for ordinal in damaged[bisect_left(damaged, base) : bisect_right(damaged, last)]:
            # Nothing after a keyframe is decoded from the frames that lead it.
            if ordinal % 1 or not 0 <= numbers[int(ordinal)] < numbers[base] <= number:
                return number, None
        self._display = self._display or Display.of(self._stream, frame)
        return number, Raster(frame, self._display)

    def _numbered(self, packets: Iterator[av.Packet]) -> Iterator[tuple[int, av.VideoFrame, int, int]]:
        """Each frame with its number, and the first and last ordinals of the packets that must be sound."""
        numbers, bounds = self._numbers, [0, *self._route.keyframes, len(self._numbers)]
        keyframes, free = set(self._route.keyframes), {}
        base = last_keyframe = min(keyframes, default=0)
        for frame in self._decoded(packets):
            if (ordinal := frame.pts) is None or not 0 <= ordinal < len(numbers) or numbers[ordinal] < 0:
                continue
            if frame.is_corrupt:
                insort(self._damaged, ordinal)
            if ordinal in keyframes:
                # A gradual refresh has healed the picture only when the next one starts.
                base = last_keyframe if frame.pict_type in _PREDICTED else ordinal
                last_keyframe = ordinal
            if not self._route.is_counted:
                yield numbers[ordinal], frame, base, ordinal
                continue
            group = bisect_right(bounds, ordinal)
            if group not in free:
                free[group] = (number for number in numbers[bounds[group - 1] : bounds[group]] if number >= 0)
            # After any loss so far, the count may be wrong too.
            yield next(free[group], -1), frame, base, min(self._sent, bounds[group] - 1)

    def _decoded(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        # Across a loss the decoder would drop the sound frames that it still holds. And packets before
        # the first keyframe must leave nothing behind but their parameters.
        restarts = {*self._route.damaged, *(first - 0.5 for first in self._route.keyframes[:1] if first)}
        for ordinal, packet in enumerate(islice(packets, len(self._numbers))):
            if ordinal - 0.5 in restarts:
                yield from self._drained()
            self._sent = packet.pts = packet.dts = ordinal
            try:
                frames = self._decode(packet, ordinal)
            except av.FFmpegError, ValueError, UnreadableSource:
                insort(self._damaged, ordinal)
                continue
            yield from frames
        yield from self._drained()

    def _drained(self) -> Iterator[av.VideoFrame]:
        with suppress(av.FFmpegError):
            yield from self._context.decode(None)
        self._context.flush_buffers()

    def _decode(self, packet: av.Packet, ordinal: int) -> list[av.VideoFrame]:
        if self._is_jpeg:
            return self._decode_jpeg(packet) if self._numbers[ordinal] in self._wanted else []
        if self._hevc and (bare := self._hevc.without_notes(bytes(packet))):
            original, packet = packet, av.Packet(bare)
            packet.pts = ordinal
            for extra in original.iter_sidedata():
                packet.set_sidedata(extra)
        return self._context.decode(packet)

    def _decode_jpeg(self, packet: av.Packet) -> list[av.VideoFrame]:
        """libjpeg sees damage that FFmpeg does not, and is quicker, since it can leave colour out."""
        data = bytes(packet)
        check_size(*still_size(data))
        grey = None if is_lossless(data) else decode_jpeg(data)
        # A picture of another size holds one of two fields.
        if self._colour or grey is None or grey.shape != (self._context.height, self._context.width):
            return self._context.decode(packet)
        if not self._display:
            self._display = Display.of(self._stream, *self._context.decode(packet))
        frame = av.VideoFrame.from_numpy_buffer(grey, "gray")
        frame.pts = packet.pts
        return [frame]


@contextmanager
def _packets_of(file: BinaryIO, route: Route) -> Iterator[tuple[VideoStream, Iterator[av.Packet]]]:
    """The stream, and its packets from the route's first on."""
    options = _WITHOUT_PROBING if route.kind in ("mov", "matroska") else {}
    if route.start and route.kind == "dhav":  # FFmpeg cannot seek by byte here, but each frame has a header.
        with open_video(VideoFile(file, origin=route.start.position or 0)) as (container, stream):
            yield stream, _demuxed(container, stream)
            return
    if route.start:
        # With `ignidx`, FFmpeg reads an MP4's fragments as it comes to them, and not all at once.
        lazily = {"fflags": "ignidx"} if route.shortcut else {}
        with open_video(
            VideoFile(file, {**route.patches, **route.shortcut}), route.stream, **options, **lazily
        ) as opened:
            if packets := _seek(*opened, route, route.start):
                yield opened[1], packets
                return
    with open_video(VideoFile(file, route.patches), route.stream, **options) as (container, stream):
        yield stream, islice(_demuxed(container, stream), route.start.ordinal if route.start else 0, None)


def _seek(
    container: InputContainer, stream: VideoStream, route: Route, start: Keyframe
) -> Iterator[av.Packet] | None:
    """The packets from a keyframe on, or None if the container cannot be led to it."""
    assert start.position is not None
    by_byte = route.kind in PLAIN
    for target in [start.position] if by_byte or route.shortcut else start.timestamps:
        with suppress(av.FFmpegError):
            if not route.shortcut:
                container.seek(target, stream=stream, unsupported_byte_offset=by_byte)
            packets = _demuxed(container, stream)
            for packet in packets:
                position = packet.pos
                is_near = packet.is_keyframe and (by_byte or position == start.position)
                if is_near and fingerprint(packet) == start.fingerprint:
                    return chain([packet], packets)
                if position is not None and position > start.position:
                    break
    return None


def _demuxed(container: InputContainer, stream: VideoStream) -> Iterator[av.Packet]:
    """The scan has already told of an error."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)
