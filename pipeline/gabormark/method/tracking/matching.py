"""Which tracklet continues which track, by where each was heading and by how each looks."""

from collections.abc import Sequence
from math import log

import numpy as np

from gabormark.method.tracking.records import End, Path, Track, velocity
from gabormark.method.tracking.template import resemblance

HIDDEN_SECONDS = 3.0  # the longest that a moving object may be out of sight
STILL_SECONDS = 900.0  # and one that does not move
_WAITING_SECONDS = 60.0  # and one that came, and stopped
_BURST_SECONDS = 5.0  # the most between two stills that show one moving object
_REPEAT_SECONDS = 0.25  # for which a recorder may repeat a frame, so that the object then jumps
_MOST_LINGERING = 64

# How far an object may be from where it is expected, in its sizes: at once, for each second unseen if its
# velocity is known and if it is not, and for each size that it should have gone.
_LEEWAY, _LEEWAY_A_SECOND, _BLIND_LEEWAY_A_SECOND, _LEEWAY_A_SIZE = 0.6, 0.8, 3.0, 0.4
_GROWTH, _GROWTH_A_SECOND = 0.4, 0.4  # as the log of a ratio of sizes
# The leeway's factor at each resemblance.
_RESEMBLANCES, _FACTORS = (0.2, 0.5, 0.75, 0.88), (0.0, 0.7, 1.2, 4.0)
_MOST_FACTOR = _FACTORS[-1]
# The least resemblance after so many seconds unseen; of an object that did not move, and of one that came and
# stopped, after longer; and across a jolt. Number plates of one design reach about 0.7.
_GAPS, _LEAST_RESEMBLANCES = (0.3, 1.0, 4.0), (0.2, 0.55, 0.8)
_SAME_STILL, _SAME_WAITING, _SAME_AFTER_JOLT = 0.8, 0.9, 0.86
_SAME_PLACE = 0.2  # sizes
_RESTING_SPEED = 0.3  # sizes a second


def pairs(tracks: Sequence[Track], tracklets: Sequence[Track], slack: float = 0.0) -> dict[int, int]:
    """For tracklets that begin in one frame, the index of the track that each continues, by its own index.

    The time between the two may be wrong by `slack` seconds. The likeliest pairs are taken first.
    """
    costs = [
        (cost, old, new)
        for old, track in enumerate(tracks)
        for new, tracklet in enumerate(tracklets)
        if (cost := _cost(track, tracklet, max(slack, _REPEAT_SECONDS))) is not None
    ]
    chosen: dict[int, int] = {}
    for _, old, new in sorted(costs):
        if new not in chosen and old not in chosen.values():
            chosen[new] = old
    return chosen


def still_open(tracks: Sequence[Track], now: float) -> list[bool]:
    """Whether a tracklet that begins from `now` on could continue each track."""
    gaps = [now - track.end.path[0].seconds for track in tracks]
    is_open = [gap <= _patience(track) for track, gap in zip(tracks, gaps, strict=True)]
    lingering = [
        index
        for index, track in enumerate(tracks)
        if not is_open[index] and gaps[index] <= _resting_patience(track)
    ]
    for index in sorted(lingering, key=lambda index: (-tracks[index].frames, gaps[index]))[:_MOST_LINGERING]:
        is_open[index] = True
    return is_open


def _patience(track: Track) -> float:
    if track.interval is None:
        return _BURST_SECONDS
    return max(HIDDEN_SECONDS, min(2 * track.interval, _BURST_SECONDS))


def _resting_patience(track: Track) -> float:
    if not track.moving:
        return STILL_SECONDS
    return _WAITING_SECONDS if _is_resting(track.end) else 0.0


def _is_resting(end: End) -> bool:
    return abs(velocity(end.path) or 0) < _RESTING_SPEED * end.path[0].size


def _cost(track: Track, tracklet: Track, slack: float) -> float | None:
    """Lower is likelier, and None is impossible."""
    last, first = track.end.path[0], tracklet.start.path[0]
    gap, size = first.seconds - last.seconds, (last.size * first.size) ** 0.5
    if gap <= 0:
        return None
    move, growth = (first.centre - last.centre) / size, abs(log(first.size / last.size))
    if gap > _patience(track):
        if max(abs(move), growth) > _SAME_PLACE or gap > _resting_patience(track):
            return None
        alike = resemblance(track.end.thumbnail, tracklet.start.thumbnail)
        settled = track.moving is False and _is_resting(tracklet.start)
        return 2 - alike if alike >= (_SAME_STILL if settled else _SAME_WAITING) else None
    paths = track.end.path, tracklet.start.path
    misses = [_miss(move, speed / size, gap, slack) for speed in map(velocity, paths) if speed is not None]
    if not misses or any(_may_be_repeated(path) for path in paths):
        misses.append(abs(move) / (_LEEWAY + _BLIND_LEEWAY_A_SECOND * min(gap + slack, 1)))
    miss = min(misses)
    if miss > _MOST_FACTOR or growth > _GROWTH + _GROWTH_A_SECOND * min(gap, 1):
        return None
    alike = resemblance(track.end.thumbnail, tracklet.start.thumbnail)
    if alike < (_SAME_AFTER_JOLT if tracklet.start.jolted else np.interp(gap, _GAPS, _LEAST_RESEMBLANCES)):
        return None
    factor = float(np.interp(alike, _RESEMBLANCES, _FACTORS))
    return miss / _MOST_FACTOR + growth / 2 + (1 - alike) + gap / 20 if miss < factor else None


def _may_be_repeated(path: Path) -> bool:
    """Whether it seems to stand still, for too short a time to be sure."""
    is_short = 0 < abs(path[0].seconds - path[-1].seconds) <= _REPEAT_SECONDS
    return is_short and abs(path[0].centre - path[-1].centre) < _SAME_PLACE * path[0].size / 4


def _miss(move: complex, speed: complex, gap: float, slack: float) -> float:
    """How far a move is from the one expected at this speed, in leeways."""
    if speed:
        gap = min(max((move / speed).real, gap - slack, 0), gap + slack)
    leeway = _LEEWAY + _LEEWAY_A_SECOND * min(gap, 1) + _LEEWAY_A_SIZE * min(abs(speed) * gap, 2)
    return abs(move - speed * gap) / leeway
