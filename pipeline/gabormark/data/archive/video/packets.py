"""One pass over a video's packets, decoding none: their times, the keyframes, and every sign of loss.

A packet is known by its ordinal: its place in the file, which is the order of decoding.
"""

import math
import zlib
from array import array
from collections import Counter
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from gabormark.data.archive.video.breaks import Framing, find_breaks, is_reached_by_damage, is_start_lost
from gabormark.data.archive.video.containers import PLAIN, Outline, VideoFile, kind_of
from gabormark.data.archive.video.slices import H264Reader, HevcReader, Slice

_READERS = {"h264": H264Reader, "hevc": HevcReader}
_TAIL_BYTES = 256
_HOLE_BYTES = 1000
_VP8_SHOWN = 0x10
_CLOSING_BYTES = 128  # the boundary that ends multipart JPEG
_UNKNOWN_AVI_LENGTH = 1 << 30  # FFmpeg's, when it cannot go back to write the true one
_CUT_SHORT = "the video is cut short"


class Keyframe(NamedTuple):
    """A packet at which decoding can start."""

    ordinal: int
    position: int | None  # in the file; a little before it where the container does not tell
    timestamps: tuple[int, ...]  # to seek by: containers differ in whether they take pts or dts
    fingerprint: int
    is_closed: bool  # no packet after it needs one before it
    is_intra: bool  # if not, it only starts a gradual refresh


def fingerprint(packet: av.Packet) -> int:
    return zlib.crc32(bytes(packet).rstrip(b"\0")[-_TAIL_BYTES:])


class Packets:
    """The packets of a container's main picture stream."""

    def __init__(
        self, file: VideoFile, container: InputContainer, stream: VideoStream, shape: Outline
    ) -> None:
        self.kind, self.codec = kind_of(container), stream.cctx.name
        self.pts, self.dts = array("d"), array("d")  # in the stream's time base; NaN where there is none
        self.order_counts, self.order_cycle = array("d"), 1  # HEVC's; NaN where they start anew
        self.keyframes: list[Keyframe] = []
        self.hidden: set[int] = set()  # They give no frame of their own.
        self.damaged: set[int] = set()
        self.after_break: set[int] = set()  # Something was lost just before, if the clock jumps there too.
        self.after_loss: dict[int, int] = {}  # So many frames were lost just before, by the codec's count.
        self.lost_start: float | None = None  # If frames were lost before the first keyframe, its true time.
        # FFmpeg looks only at the first frames, and a recording that is joined on may differ.
        self.is_reordered = bool(stream.cctx.has_b_frames)
        self.faults: list[str] = []  # why the file holds more than these packets

        self._positions, self._sizes, self._skipped = array("q"), array("q"), array("q")
        self._headless: set[int] = set()
        self._zero_ended: set[int] = set()
        self._flagged: set[int] = set()
        self._entry: int | None = None  # the last position known since the last keyframe
        reader = _READERS.get(self.codec)
        self._reader = reader and reader(stream.cctx.extradata)
        self._last_reference: int | None = None
        self._first_field: Slice | None = None
        # AVI stores no times, so only its index knows a packet's place once others are lost.
        entries = stream.index_entries if self.kind == "avi" else ()
        self._indexed = {entry.pos + 8: entry.timestamp for entry in entries}

        self._read(file, container, stream, shape)
        if len(self):
            self._weigh_signs(file, shape)
        if self.keyframes:
            self._check_start(file, self.keyframes[0], 0 if shape.is_short else stream.frames)

    def __len__(self) -> int:
        return len(self.pts)

    def _read(self, file: VideoFile, container: InputContainer, stream: VideoStream, shape: Outline) -> None:
        counts: Counter[int] = Counter()
        ends: dict[int, int] = {}  # the latest time of each stream
        reached = skipped = 0
        try:
            for packet in container.demux():
                if not (size := packet.size):
                    continue
                index, position, time = packet.stream_index, packet.pos, packet.pts
                if position is not None and position > reached:
                    skipped, reached = max(skipped, position - reached), position
                reached += size
                counts[index] += 1
                if (time := packet.dts if time is None else time) is not None:
                    ends[index] = max(ends.get(index, time), time + (packet.duration or 0))
                if index == stream.index:
                    self._add(packet, skipped)
                    skipped = 0
        except av.FFmpegError as error:
            if self.kind != "mpjpeg" or file.size - reached > _CLOSING_BYTES:
                self.faults.append(f"the video cannot be read from here on ({error.strerror})")
        # The sound can go on after a hole that took the last frames.
        ends_in_hole = self.kind in ("matroska", "flv") and skipped > _HOLE_BYTES
        if not self.faults and (ends_in_hole or self._is_cut_short(container, stream, ends, shape)):
            self.faults.append(_CUT_SHORT)
        self.faults += [
            f"the file's other picture stream, number {other.index}, is left out"
            for other in container.streams.video
            if other.index != stream.index and counts[other.index] > 1  # One picture is a thumbnail.
        ]

    def _add(self, packet: av.Packet, skipped: int) -> None:
        ordinal, position, pts, dts = len(self.pts), packet.pos, packet.pts, packet.dts
        if self.kind in ("avi", "asf"):  # They store one time, from which FFmpeg guesses the other.
            pts = dts = self._indexed.get(position or 0, dts)
        self.pts.append(math.nan if pts is None else pts)
        self.dts.append(math.nan if dts is None else dts)
        if position is not None:
            self._entry = position
        self._positions.append(-1 if position is None else position)
        self._sizes.append(packet.size)
        self._skipped.append(skipped)
        if packet.is_discard or (self.codec == "vp8" and not memoryview(packet)[0] & _VP8_SHOWN):
            self.hidden.add(ordinal)
        if packet.is_corrupt:
            self._flagged.add(ordinal)
        first = self._read_slice(packet, ordinal)
        is_keyframe = packet.is_keyframe or (first is not None and first.is_idr)
        if is_keyframe and (first is None or first.is_bottom_field is None or self._first_field):
            timestamps = tuple(time for time in dict.fromkeys((pts, dts)) if time is not None)
            is_closed, is_intra = first is not None and first.is_idr, first is None or first.is_intra
            self.keyframes.append(
                Keyframe(ordinal, self._entry, timestamps, fingerprint(packet), is_closed, is_intra)
            )
            self._entry = None

    def _read_slice(self, packet: av.Packet, ordinal: int) -> Slice | None:
        if not self._reader:
            return None
        if packet.is_keyframe and packet.has_sidedata("new_extradata"):
            self._reader.configure(bytes(packet.get_sidedata("new_extradata")))
        data = bytes(packet)
        if data.endswith(bytes(4)):
            self._zero_ended.add(ordinal)
        try:
            if (first := self._reader.read(data)) is None:
                self.hidden.add(ordinal)
        except ValueError:
            first = self._last_reference = None
            self._headless.add(ordinal)
        if ordinal in self._headless or self._reader.has_hole(data):
            self.damaged.add(ordinal)
        self.is_reordered |= bool(first and first.may_reorder)
        if self.codec == "hevc":
            self.order_counts.append(math.nan if first is None or first.counter is None else first.counter)
            self.order_cycle = first.cycle if first else self.order_cycle
        elif first:
            self._count_references(first, ordinal)
            self._pair_fields(first, ordinal)
        return first

    def _count_references(self, first: Slice, ordinal: int) -> None:
        """H.264's frame_num goes up by one after each frame that others may be decoded from."""
        number, last = first.counter, self._last_reference
        if number is not None and last is not None and not first.is_idr:
            step = (number - last) % first.cycle
            if step > 1 or (step == 0 and first.is_bottom_field is None):
                self.after_break.add(ordinal)
            # A lower number means that the count began again, at a lost keyframe or at the encoder's wish.
            if step > 1 and number:
                self.after_loss[ordinal] = step - 1 if number > last else number
        self._last_reference = None if number is None else (number - (not first.is_reference)) % first.cycle

    def _pair_fields(self, first: Slice, ordinal: int) -> None:
        before, self._first_field = self._first_field, None
        if first.is_bottom_field is None:
            return
        if before and before.is_bottom_field != first.is_bottom_field and before.counter == first.counter:
            self.hidden.add(ordinal)
        else:
            self._first_field = first

    def _weigh_signs(self, file: VideoFile, shape: Outline) -> None:
        if 2 * len(self.after_break) > len(self) - len(self.keyframes) > 20:
            self.after_loss, self.after_break = {}, set()  # It is the encoder that counts wrongly.
        times = np.where(np.isnan(self.dts), self.pts, self.dts)
        layout = Framing(
            np.asarray(self._positions), np.asarray(self._sizes), np.asarray(self._skipped), times
        )
        after, damaged = find_breaks(self.kind, file, layout, self._flagged)
        if self.kind == "mpegts" and len(self) in after:
            self.faults.append(_CUT_SHORT)
        if self.kind == "avi" and shape.is_short and len(self._indexed) < len(self):  # No clock shows it.
            self.after_loss = dict.fromkeys(after, 1) | self.after_loss
        if self.kind not in PLAIN:
            # Damage that took a packet's start has usually begun in the one before.
            suspects = after.intersection(layout.pauses().tolist()) | (self._headless - {0, *self._flagged})
            for ordinal in suspects:
                if ordinal - 1 in self._zero_ended or is_reached_by_damage(file, layout, ordinal - 1):
                    self.damaged.add(ordinal - 1)
        self.damaged |= damaged
        self.after_break |= after | {ordinal + 1 for ordinal in self.damaged}

    def _check_start(self, file: VideoFile, first: Keyframe, stated_frames: int) -> None:
        time = (self.pts if self.kind == "matroska" else self.dts)[first.ordinal]
        if self.kind == "avi":  # FFmpeg counts from the first packet that it finds.
            time += max(stated_frames - 1 - self.dts[-1], 0)
        if is_start_lost(self.kind, file, first.position or 0, time):
            self.lost_start = time

    def _is_cut_short(
        self, container: InputContainer, stream: VideoStream, ends: dict[int, int], shape: Outline
    ) -> bool:
        """Whether the header promises more than the file holds."""
        if stream.frames in (len(self), _UNKNOWN_AVI_LENGTH) and not shape.is_short:
            return False
        if self.kind == "mov" and shape.is_short:
            return len(self) < stream.frames or bool(shape.fragments)
        if stream.index not in ends or self.kind not in ("mov", "avi", "matroska", "flv", "asf"):
            return False  # Other containers state no length: FFmpeg estimates it.
        seconds = {
            index: float(end * (container.streams[index].time_base or 0)) for index, end in ends.items()
        }
        if self.kind == "avi":
            missing = float(stream.frames * (stream.time_base or 0)) - max(self.dts) * (stream.time_base or 0)
        elif self.kind == "mov":
            end = (stream.start_time or 0) + (stream.duration or 0)
            missing = float(end * (stream.time_base or 0)) - seconds[stream.index]
        else:
            missing = (container.duration or 0) / av.time_base - max(seconds.values())
        # Trimming can explain a second or so, in a file of its stated size.
        step = seconds[stream.index] / len(self)
        return missing > (1.5 * step if shape.is_short else 1 + 2 * step)
