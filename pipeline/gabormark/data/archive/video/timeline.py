"""Numbering a video's frames in the order shown, with numbers kept free for those that were lost.

A jump of the clock alone is no loss, since many cameras record at a variable rate. It counts as one where
the container or the codec shows a break at the same place.
"""

from typing import NamedTuple

import numpy as np
from av.video.stream import VideoStream

from gabormark.data.archive.video.containers import BARE
from gabormark.data.archive.video.packets import Packets

NO_FRAME = -1
MAX_LOST = 20_000  # A longer jump is taken for another recording, joined on.
_REORDERING = 8  # the most packets between a frame's place in the file and its place when shown
_JITTER_SECONDS = 0.5  # A clock that goes back further has been set anew.
_USUAL_RATE = 25
_WITHOUT_ZERO = BARE | {"mpegts", "mpeg", "dhav"}  # Their clocks may start at any time.


class Timeline(NamedTuple):
    numbers: np.ndarray  # (packets,) the frame that each packet gives, or NO_FRAME
    offsets: np.ndarray  # (frames,) seconds from the first frame
    damaged: list[float]  # sorted ordinals; packets that are lost lie halfway between two
    is_counted: bool  # Between two keyframes, only decoding tells which packet gives which of the numbers.


def lay_out(packets: Packets, stream: VideoStream) -> Timeline:
    pts, dts = np.asarray(packets.pts), np.asarray(packets.dts)
    has_pts = packets.kind not in BARE and not np.isnan(pts).any()
    is_sorted_by_pts = packets.is_reordered and has_pts and bool((np.diff(pts) < 0).any())
    shown = _order_shown(packets, pts if is_sorted_by_pts else None)
    is_counted = packets.is_reordered and not is_sorted_by_pts

    ticks = _without_spikes((pts if has_pts else dts)[shown])
    if packets.kind in BARE:
        ticks[:] = np.nan
    tick = stream.time_base or 1
    step = _usual_step(ticks) or float(1 / (stream.cctx.framerate or _USUAL_RATE) / tick)
    lost, after_loss = _count_lost(packets, shown, ticks / step, is_sorted_by_pts, is_counted)

    damaged = {*packets.damaged, *(ordinal - 0.5 for ordinal in after_loss)}
    if packets.kind in ("hevc", "mpeg") and packets.codec == "hevc":
        # Lost bytes leave the frame before them unfinished, and this decoder does not notice.
        damaged.update(shown[np.flatnonzero(lost) - 1].tolist())
    if packets.kind in BARE or (packets.kind == "avi" and packets.after_loss):
        lost += _short_of_whole_groups(packets, shown, lost, sorted(damaged))

    if packets.lost_start is not None:
        is_from_zero = packets.kind not in _WITHOUT_ZERO and 1 <= packets.lost_start / step <= MAX_LOST
        lost[:1] = round(packets.lost_start / step) if is_from_zero else _fewest_lost_at_start(packets, shown)

    numbers = np.full(len(packets), NO_FRAME)
    numbers[shown] = np.arange(len(shown)) + np.cumsum(lost)
    ticks = _steady_clock(ticks, numbers[shown], step, float(_JITTER_SECONDS / tick))
    return Timeline(numbers, ticks * tick.numerator / tick.denominator, sorted(damaged), is_counted)


def _order_shown(packets: Packets, pts: np.ndarray | None) -> np.ndarray:
    """The ordinals of the packets that give a frame. Nothing is shown before the first keyframe."""
    keyframes = [keyframe.ordinal for keyframe in packets.keyframes] or [0]
    ordinals = np.arange(keyframes[0], len(packets))
    if pts is not None:
        # Sorting from keyframe to keyframe keeps recordings apart whose clocks overlap.
        ordinals = ordinals[np.lexsort((pts[ordinals], np.searchsorted(keyframes, ordinals, "right")))]
        ordinals = ordinals[np.argmin(ordinals) :]
    return ordinals[~np.isin(ordinals, list(packets.hidden))]


def _without_spikes(ticks: np.ndarray) -> np.ndarray:
    """Forget each timestamp that is out of order between two that are in order, or that repeats."""
    before, here, after = ticks[:-2], ticks[1:-1], ticks[2:]
    here[((before <= after) & ((here < before) | (here > after))) | (here == after)] = np.nan
    return ticks


def _usual_step(values: np.ndarray) -> float:
    """The usual rise from one value to the next, or 0. Averaging near the median undoes rounding."""
    known = np.flatnonzero(~np.isnan(values))
    steps = np.diff(values[known]) / np.diff(known)
    if not len(steps := steps[steps > 0]):
        return 0
    median = np.percentile(steps, 50, method="lower")
    return float(steps[abs(steps - median) < median / 2].mean())


def _count_lost(
    packets: Packets, shown: np.ndarray, beats: np.ndarray, is_sorted_by_pts: bool, is_counted: bool
) -> tuple[np.ndarray, set[int]]:
    """How many frames were lost before each one shown, and the packets that follow a loss.

    `beats` is each frame's time in usual steps.
    """
    lost, after_loss = np.zeros(len(shown), int), set(packets.after_loss)
    by_order_count = np.zeros_like(lost) if is_counted else _gaps_in_order_count(packets, shown)
    breaks, unplaced = np.array(sorted(packets.after_break), int), dict(packets.after_loss)
    reach = _REORDERING if is_sorted_by_pts or is_counted else 0
    known = np.flatnonzero(~np.isnan(beats))
    excess = np.rint(np.diff(beats[known]) - np.diff(known))
    for jump in np.flatnonzero((excess > 0) & (excess <= MAX_LOST)):
        before, after = known[jump : jump + 2]
        low, high = sorted(shown[[before, after]])
        near = breaks[slice(*np.searchsorted(breaks, [low - reach, high + reach], "right"))].tolist()
        if near or by_order_count[after]:
            place = after if is_sorted_by_pts or not near else np.searchsorted(shown[:-1], near[0])
            lost[place] += excess[jump]
            after_loss.update(near)
            for ordinal in near:
                unplaced.pop(ordinal, None)
    # Where the clock shows nothing, as in a bare stream, the codec's own count must do.
    reached = np.maximum.accumulate(shown)
    for ordinal, count in unplaced.items():
        if (place := np.searchsorted(reached, ordinal)) < len(shown):
            lost[place] += count
    lost = np.where(lost, lost, by_order_count)
    lost[:1] = 0
    if lost.sum() > MAX_LOST + 10 * len(shown):  # It is the clock or the count that is damaged.
        lost[:] = 0
    return lost, after_loss


def _gaps_in_order_count(packets: Packets, shown: np.ndarray) -> np.ndarray:
    """How many frames HEVC's picture order count skips before each one shown."""
    gaps = np.zeros(len(shown), int)
    if packets.order_counts:
        steps = np.diff(np.asarray(packets.order_counts)[shown]) % packets.order_cycle
        restarts = [keyframe.ordinal for keyframe in packets.keyframes if keyframe.is_closed]
        # Pictures that lead an IDR are shown before it, but are counted from it.
        periods = np.searchsorted(restarts, shown, "right")
        counted = (steps > 0) & (steps < packets.order_cycle / 2) & (np.diff(periods) == 0)
        if counted.any():
            gaps[1:][counted] = np.maximum(steps[counted] // np.median(steps[counted]) - 1, 0)
        if (
            packets.is_reordered
        ):  # A recording may stop before the B-frames that come ahead of its last frame.
            gaps[-_REORDERING:] = 0
    return gaps


def _short_of_whole_groups(
    packets: Packets, shown: np.ndarray, lost: np.ndarray, damaged: list[float]
) -> np.ndarray:
    """With no clock, a fixed distance between keyframes shows how many more a damaged group lost."""
    more = np.zeros_like(lost)
    starts = np.flatnonzero(np.isin(shown, [key.ordinal for key in packets.keyframes]))
    lengths = np.diff((np.arange(len(shown)) + np.cumsum(lost))[starts])
    is_damaged = np.diff(np.searchsorted(damaged, shown[starts])) > 0
    if len(usual := np.unique(lengths[~is_damaged])) == 1:
        more[starts[1:]] = -lengths % usual[0]
    return more


def _fewest_lost_at_start(packets: Packets, shown: np.ndarray) -> int:
    """The packets that are left and their keyframe, rounded up to whole groups if those are of one length."""
    keyframes = [keyframe.ordinal for keyframe in packets.keyframes]
    lengths, fewest = np.unique(np.diff(np.flatnonzero(np.isin(shown, keyframes)))), keyframes[0] + 1
    return fewest + (-fewest % int(lengths[0]) if len(lengths) == 1 else 0)


def _steady_clock(ticks: np.ndarray, numbers: np.ndarray, step: float, jitter: float) -> np.ndarray:
    """The time of every frame from the first, lost ones included, on a clock that never goes back."""
    frames = np.arange(numbers[-1] + 1 if len(numbers) else 0)
    if not (known := ~np.isnan(ticks)).any():
        return frames * step
    ticks, numbers = ticks[known], numbers[known]
    rises = np.diff(ticks)
    rises = np.where(rises < -jitter, np.diff(numbers) * step, rises)
    ticks = np.maximum.accumulate(np.cumsum([numbers[0] * step, *rises]))
    return np.interp(frames, numbers, ticks) + (frames - frames.clip(numbers[0], numbers[-1])) * step
