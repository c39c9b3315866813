"""Finding where a container lost packets, which FFmpeg passes over without a word."""

from typing import NamedTuple

import numpy as np

from gabormark.data.archive.video.chains import first_break
from gabormark.data.archive.video.containers import (
    BARE,
    VideoFile,
    transport_continuity,
    transport_stride,
)

_FRAMING_BYTES = 128  # more than a container puts between two packets, unless it does so all the time
_LONGEST_START = 1 << 24  # bytes of zeros that are looked through
_EMPTY_CHUNK_BYTES = 8  # AVI fills a pause with one for each frame.


class Framing(NamedTuple):
    """Where and when a stream's packets lie. Each array is (packets,)."""

    positions: np.ndarray  # -1 where the container does not tell
    sizes: np.ndarray
    skipped: np.ndarray  # the longest run of bytes, since the packet before, that belongs to no stream
    times: np.ndarray  # NaN where there is none

    def pauses(self) -> np.ndarray:
        """The packets whose time comes later than the usual rate would have it."""
        known = np.flatnonzero(~np.isnan(self.times))
        rises, counts = np.diff(np.maximum.accumulate(self.times[known])), np.diff(known)
        if not rises.any():
            return known[:0]
        return known[1:][rises > (counts + 0.5) * np.median((rises / counts)[rises > 0])]


def find_breaks(kind: str, file: VideoFile, layout: Framing, flagged: set[int]) -> tuple[set[int], set[int]]:
    """The packets just before which others may be lost, and those that are damaged themselves.

    `flagged` are those that FFmpeg calls corrupt.
    """
    positions, pauses = np.maximum.accumulate(layout.positions), layout.pauses()
    if kind == "mpegts":
        # FFmpeg may flag the packet before the broken one, and misses one break in sixteen.
        last = len(positions) - 1
        suspects = {*flagged, *(at + 1 for at in flagged), *(pauses - 1).tolist(), last}
        stride = transport_stride(file)
        checked = {
            at: transport_continuity(file, int(layout.positions[at]), stride, is_last=at == last)
            for at in sorted(suspects)
            if 0 <= at <= last and layout.positions[at] >= 0
        }
        after = {at + 1 for at, continuity in checked.items() if continuity.is_broken}
        return after, {at for at, continuity in checked.items() if not continuity.is_whole}
    if kind == "mpeg":
        bounds = {at: positions[[max(at - 2, 0), at]].tolist() for at in pauses.tolist()}
        return {at for at in bounds if first_break(kind, file, *bounds[at]) is not None}, flagged
    if kind == "mov":
        return set(np.searchsorted(positions, list(file.patches)).tolist()), flagged
    skipped = layout.skipped
    if kind == "avi":
        skipped = skipped - _EMPTY_CHUNK_BYTES * np.diff(layout.times, prepend=0)
    steady = np.delete(skipped, [0, *pauses])
    usual = np.percentile(steady, 95, method="lower") if len(steady) else 0
    after = set((1 + np.flatnonzero(skipped[1:] > max(_FRAMING_BYTES, 2 * usual))).tolist())
    if kind in ("flv", "dhav", "asf"):  # They put notes or padding between frames, above all at a pause.
        bounds = {at: [int(positions[at - 1]), int(positions[at]) + 1] for at in after}
        after = {at for at in after if first_break(kind, file, *bounds[at]) is not None}
    return after, flagged


def is_start_lost(kind: str, file: VideoFile, position: int, time: float) -> bool:
    """Whether damage took frames before the first keyframe, which has this position and time.

    A recording may also just begin late, or between two keyframes.
    """
    if kind in ("mpegts", "mpeg"):  # They may begin at any byte and any time, so only zeros tell.
        at = first_break(kind, file, 0, position)
        return at is not None and not any(file.read_at(at, _FRAMING_BYTES))
    if kind in BARE or kind == "dhav":
        if any(file.read_at(0, _FRAMING_BYTES)):
            return False
        # Zeros that end within the first packet may have taken only its notes. FFmpeg reads a DAV that
        # starts with zeros as a bare stream, so a packet may also begin with that header.
        rest = file.read_at(0, _LONGEST_START).lstrip(b"\0")
        return position > 0 or not rest or rest.startswith((b"\1", b"DHAV"))
    if kind == "mov":
        return any(at < position for at in file.patches)
    return (
        kind in ("matroska", "avi", "flv", "asf")
        and time > 0
        and first_break(kind, file, 0, position) is not None
    )


def is_reached_by_damage(file: VideoFile, layout: Framing, ordinal: int) -> bool:
    """Whether damage just after a packet may have begun within it.

    It has not if another stream's packet lies between, or if it is zeros that start only after the packet.
    """
    end = int(layout.positions[ordinal] + layout.sizes[ordinal])
    is_adjacent = layout.positions[ordinal + 1] - layout.skipped[ordinal + 1] < end + _FRAMING_BYTES // 2
    return is_adjacent and bytes(16) not in file.read_at(end, 48)
