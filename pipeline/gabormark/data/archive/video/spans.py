"""Cutting a video at keyframes into spans, each with all that decoding it alone needs.

The cuts and the frames' numbers follow from the file alone, and not from where decoding began.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice, pairwise
from typing import BinaryIO

import av
import numpy as np

from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.archive.video import containers
from gabormark.data.archive.video.packets import Keyframe, Packets
from gabormark.data.archive.video.timeline import NO_FRAME, Timeline, lay_out

SPAN_FRAMES = 250
_WORTH_A_SEEK = 40  # frames that need not be decoded
_SAFE_REORDER_DEPTH = 4


@dataclass(frozen=True, eq=False)
class Route:
    """The packets to decode for a span. Ordinals count from the first of them."""

    kind: str  # of container
    stream: int
    reorder_depth: int
    is_counted: bool
    patches: containers.Patches
    start: Keyframe | None = None  # None at the start of the file
    shortcut: containers.Patches = field(default_factory=dict)  # over the fragments of an MP4 before `start`
    numbers: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # (packets,)
    keyframes: tuple[int, ...] = ()
    damaged: tuple[float, ...] = ()  # ordinals; packets that are lost lie halfway between two
    offsets: np.ndarray = field(default_factory=lambda: np.empty(0))  # (wanted frames,) in seconds


@dataclass(frozen=True, slots=True)
class Span:
    """Frames `first` up to `stop` of a video, of which those whose number divides by `every` are wanted."""

    first: int
    stop: int
    every: int
    recorded: datetime | None  # when the video starts, by its container; with no zone if by a local clock
    route: Route | None = field(default=None, compare=False, repr=False)
    damage: str | None = None  # why the file holds more than can be read, told after this span

    def wanted(self) -> range:
        return range(self.first + -self.first % self.every, self.stop, self.every)


def split_video(
    file: BinaryIO, *, every: int = 1, frames: int = SPAN_FRAMES, holding: set[int] | None = None
) -> list[Span]:
    """Cut a video at keyframes into spans of at least `frames` frames, or fewer where that skips many that
    are not wanted. Reads the whole file. `holding` keeps only the spans of those frames.
    """
    shape = containers.outline(containers.VideoFile(file))
    patched = containers.VideoFile(file, shape.patches)
    with containers.open_video(patched) as (container, stream):
        packets = Packets(patched, container, stream, shape)
        damage = "; ".join(packets.faults) or None
        if not packets or not len((timeline := lay_out(packets, stream)).offsets):
            raise UnreadableSource(damage or "the video holds no frames")
        if unshown := _unshown_at_start(containers.VideoFile(file, shape.patches), packets, timeline):
            packets.hidden |= unshown
            timeline = lay_out(packets, stream)
        depth = stream.cctx.reorder_depth or _SAFE_REORDER_DEPTH * packets.is_reordered
        route = Route(packets.kind, stream.index, depth, timeline.is_counted, shape.patches)
        whole = Span(0, len(timeline.offsets), every, containers.recording_time(container), route, damage)
    spans = _cut(whole, packets, timeline, shape.fragments, frames, holding)
    return [span for span in spans if span.wanted() or span.damage]


def _unshown_at_start(file: containers.VideoFile, packets: Packets, timeline: Timeline) -> set[int]:
    """A recording that was cut from a longer one can open with packets that need what came before.

    They are those of a gradual refresh, and B-frames that lead the first keyframe. Timestamps show the
    latter. Otherwise the first frames are decoded, to see which come out.
    """
    if not packets.keyframes or (first := packets.keyframes[0]).is_closed:
        return set()
    if first.is_intra and not timeline.is_counted:
        return set()
    shown: list[int] = []
    with containers.open_video(file) as (container, stream), suppress(av.FFmpegError):
        stream.cctx.thread_count = 1
        demuxed = enumerate(packet for packet in container.demux(stream) if packet.size)
        for ordinal, packet in islice(demuxed, first.ordinal, None):
            packet.pts = packet.dts = ordinal
            shown += [frame.pts or 0 for frame in stream.decode(packet)]
            if len(shown) > 1:
                shown += [frame.pts or 0 for frame in stream.decode(None)]
                unshown = set(range(first.ordinal, sorted(shown)[1])) - set(shown)
                return unshown if bisect_left(timeline.damaged, ordinal) == 0 else set()
    return set()


def _cut(
    whole: Span,
    packets: Packets,
    timeline: Timeline,
    fragments: list[int],
    frames: int,
    holding: set[int] | None,
) -> Iterator[Span]:
    assert whole.route
    numbers, keyframes = timeline.numbers, [keyframe.ordinal for keyframe in packets.keyframes]
    ordinals = np.full(whole.stop, NO_FRAME)  # of each frame's packet
    ordinals[numbers[numbers >= 0]] = np.flatnonzero(numbers >= 0)
    starts = _starts(packets, timeline, whole.every, frames)
    for (first, start), (stop, _) in pairwise([*starts, (whole.stop, None)]):
        if holding is not None and holding.isdisjoint(range(first, stop)):
            continue
        span = replace(whole, first=first, stop=stop, damage=whole.damage if stop == whole.stop else None)
        begin, wanted = start.ordinal if start else 0, np.array(span.wanted(), int)
        end = int(ordinals[wanted].max(initial=begin)) + 1
        if timeline.is_counted:
            following = bisect_left(keyframes, end)
            end = keyframes[following] if following < len(keyframes) else len(packets)
        end += end in packets.hidden  # the last frame's second field
        route = replace(
            whole.route,
            start=start,
            shortcut=_shortcut(fragments, start),
            numbers=numbers[begin:end],
            keyframes=tuple(at - begin for at in _between(keyframes, begin, end)),
            damaged=tuple(at - begin for at in _between(timeline.damaged, begin, end)),
            offsets=timeline.offsets[wanted],
        )
        yield replace(span, route=route)


def _starts(
    packets: Packets, timeline: Timeline, every: int, frames: int
) -> list[tuple[int, Keyframe | None]]:
    """Each span's first frame, and the keyframe at which its decoding starts."""
    starts: list[tuple[int, Keyframe | None]] = [(0, None)]
    for before, keyframe in pairwise(packets.keyframes):
        number = int(timeline.numbers[keyframe.ordinal])
        # A gradual refresh, or frames that lead the keyframe and are counted with it, need a run-up.
        needs_run_up = not keyframe.is_intra or (timeline.is_counted and not keyframe.is_closed)
        start = before if needs_run_up else keyframe
        run_up = number - timeline.numbers[start.ordinal]
        length = number - starts[-1][0]
        skipped = 0 if packets.codec == "mjpeg" else (number - 1) % every  # Those are passed over for free.
        is_due = length >= max(frames, 2 * run_up) or (length > 0 and skipped >= _WORTH_A_SEEK)
        if is_due and start.position is not None and timeline.numbers[start.ordinal] >= 0:
            starts.append((number, start))
    return starts


def _shortcut(fragments: list[int], start: Keyframe | None) -> containers.Patches:
    before = bisect_right(fragments, start.position or 0) if start else 0
    return containers.skipping(fragments[0], fragments[before - 1]) if before > 1 else {}


def _between(values: list, low: int, high: int) -> list:
    return values[bisect_left(values, low) : bisect_left(values, high)]
