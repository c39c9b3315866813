"""The signs of trouble in one camera's activity, whose last slot is the present.

A count is compared with those of the same hours on earlier days. So nights, weekends and quiet lanes
need no settings.
"""

import math
from collections.abc import Iterable
from datetime import timedelta
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import pdtr

from gabormark.report.health.activity import Activity
from gabormark.report.health.counts import SLOT

HOUR = timedelta(hours=1) // SLOT
DAY = 24 * HOUR

_SHORTEST_TROUBLE = 2 * HOUR  # Anything shorter may be a restart or a jam.
_STRETCHES = [round(hours * HOUR) for hours in (0.25, 0.5, 1, 2, 3, 4, 6, 9, 12, 24, 48, 96, 168)]
_SHIFTS = np.array([-HOUR, 0, HOUR])  # Clocks change, and rush hours wander.
_NEW_WEEKDAY = 0.4  # What is expected of a day of the week that has not been seen, beside the others.
_QUIETEST_WEEKEND = 0.08  # Likewise for a weekend, before one has been seen.

_FAR_FEWER = 0.22  # of the usual count
_SLOW_DAY = 0.5  # A count is significant if even this share of the usual would hardly ever give it,
_CHANCE = 1e-4  # which is to say with this probability, as a Poisson variable.
_QUIET_DAY = 0.9  # of the usual count, at the median camera
_HOLIDAY = 0.3  # On such a day, this share of what a camera sees on its own quiet days is enough.
_FEWEST_STEADY = 3  # missing frames, of a camera that keeps to a timer
_FEWEST_TELLING = 6  # passes, to say that a camera works or how its day goes

_FAILED_SHARE, _FAILED_SLOTS, _RECENT_SLOTS = 0.2, 8, 24


class Sign(NamedTuple):
    """`since` is the slot from which it has been seen."""

    kind: Literal["silent", "failing", "frozen", "few"]
    since: int
    detail: str


class _Usual(NamedTuple):
    """What a stretch of slots holds."""

    expected: float = 0
    cautious: float = 0  # The same, but lowered if this day of the week has not been seen before.
    on_any_day: float = 0
    on_quiet_days: float = 0
    is_steady: bool = False  # It is the same from day to day, as frames on a timer are.


def is_quiet_day(cameras: Iterable[Activity]) -> bool:
    """Whether most cameras have had little traffic, of late or in the last day: a weekend or a holiday."""
    shares: dict[int, list[float]] = {3 * HOUR: [], DAY: []}
    for activity in cameras:
        present, totals = np.flatnonzero(activity.frames), np.r_[0, np.cumsum(_traffic(activity)[1])]
        now = present[-1] + 1
        for length, of_cameras in shares.items():
            if (usual := _usual(totals, now - length, now, present[0], now).on_any_day) >= _FEWEST_TELLING:
                of_cameras.append((totals[now] - totals[now - length]) / usual)
    return any(np.median(of_cameras) < _QUIET_DAY for of_cameras in shares.values() if of_cameras)


def find_sign(activity: Activity, quiet_day: bool) -> Sign | None:
    """The first that applies, since each of them causes those after it."""
    present = np.flatnonzero(activity.frames)
    return (
        _silent(activity, present)
        or _failing(activity, present)
        or _frozen(activity, present)
        or _few(activity, present, quiet_day)
    )


def _silent(activity: Activity, present: np.ndarray) -> Sign | None:
    since, now = present[-1] + 1, len(activity.frames)
    # A recording arrives only when it has ended.
    if now - since < 1.5 * activity.longest_recording / SLOT or not _has_stopped(present, now):
        return None
    return Sign("silent", since, "no frames")


def _failing(activity: Activity, present: np.ndarray) -> Sign | None:
    """Slots count alike, since a whole video that cannot be read is only one row."""
    recent = present[-_RECENT_SLOTS:]
    shares = activity.failed[recent] / activity.frames[recent]
    if shares.mean() < _FAILED_SHARE or np.count_nonzero(shares) < _FAILED_SLOTS:
        return None
    failed, frames = activity.failed[recent].sum(), activity.frames[recent].sum()
    return Sign("failing", recent[0], f"{failed:,} of {frames:,} frames failed")


def _frozen(activity: Activity, present: np.ndarray) -> Sign | None:
    least, greatest = activity.checksums[:, present]
    changes = present[(least != greatest) | np.r_[True, least[1:] != greatest[:-1]]]
    repeats = activity.frames[changes[-1] + 1 :].sum()
    if repeats < _FEWEST_STEADY or not _has_stopped(changes, present[-1] + 1):
        return None
    return Sign("frozen", changes[-1], "the same picture")


def _few(activity: Activity, present: np.ndarray, quiet_day: bool) -> Sign | None:
    """Over the longest stretch that shows it, unless a shorter one shows that the camera works again."""
    name, counts = _traffic(activity)
    totals, now, sign = np.r_[0, np.cumsum(counts)], present[-1] + 1, None
    healthy_until = _healthy_until(totals, present[0], now)
    for start in (now - length for length in _STRETCHES if length < now):
        count, usual = totals[now] - totals[start], _usual(totals, start, now, present[0], healthy_until)
        if count >= max(_FEWEST_TELLING, _SLOW_DAY * usual.expected):
            break
        if now - start < _SHORTEST_TROUBLE or (quiet_day and 0 < _HOLIDAY * usual.on_quiet_days < count):
            continue
        if _is_far_fewer(count, usual.cautious if quiet_day else usual.expected):
            sign = Sign("few", start, f"{count:,} {name}, where about {usual.expected:,.0f} are usual,")
    return sign


def _traffic(activity: Activity) -> tuple[str, np.ndarray]:
    """Passes, unless the camera's tracks began too lately to know what is usual."""
    known_by = max(np.argmax(activity.sightings > 0) + DAY, len(activity.passes) - 3 * DAY)
    if activity.passes[:known_by].any() or not activity.sightings.any():
        return "passes", activity.passes
    return "sightings", activity.sightings


def _has_stopped(slots: np.ndarray, now: int) -> bool:
    """Whether something that happened in these slots has not happened for longer than is usual."""
    since = slots[-1] + 1
    if now - since < _SHORTEST_TROUBLE:
        return False
    totals = np.searchsorted(slots, np.arange(now + 1))
    for stop in {min(since + length, now) for length in _STRETCHES if length >= _SHORTEST_TROUBLE}:
        usual = _usual(totals, since, stop, slots[0], since)
        if usual.expected >= _FEWEST_STEADY if usual.is_steady else _is_far_fewer(0, usual.cautious):
            return True
    return False


def _is_far_fewer(count: int, usual: float) -> bool:
    return count < _FAR_FEWER * usual and pdtr(count, _SLOW_DAY * usual) < _CHANCE


def _healthy_until(totals: np.ndarray, first: int, now: int) -> int:
    """The end of the last ordinary day, so that a fault that lasts does not become what is usual."""
    ends = np.arange(now, first + DAY - 1, -DAY)
    days = totals[ends] - totals[ends - DAY]
    return ends[np.argmax(days >= _FAR_FEWER * np.quantile(days, 0.9))] if len(ends) else now


def _usual(totals: np.ndarray, start: int, stop: int, first: int, last: int) -> _Usual:
    """What the slots from `start` to `stop` held on earlier days, of those from `first` to `last`.

    `totals` is the cumulative count, from 0. A day counts as the least of its shifts. The usual count is
    the median of all days or, if that is lower, of the same day of the week.
    """
    length, last = stop - start, min(last, start)
    days_ago = np.arange(math.ceil((stop - last) / DAY), (start - first) // DAY + 1)
    if not len(days_ago):
        return _Usual()
    starts = np.clip(start - DAY * days_ago[:, None] + _SHIFTS, first, last - length)  # (days, shifts)
    shifted = totals[starts + length] - totals[starts]
    low, high = np.quantile(shifted, (0.1, 0.9))
    is_steady, counts = len(days_ago) > 1 and high - low <= 1 + 0.1 * low, shifted.min(axis=1)
    same_weekday = counts[days_ago % 7 == 0]
    median, least = np.median(counts), counts.min()
    if not len(same_weekday):
        return _Usual(least, _NEW_WEEKDAY * least, median, _QUIETEST_WEEKEND * least, is_steady)
    count = min(median, np.median(same_weekday))
    return _Usual(count, count, median, np.quantile(counts, 0.1, method="lower"), is_steady)
