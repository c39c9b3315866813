"""One camera's shots become runs of unbroken footage, and the tracklets of each run become tracks.

Shots are taken in an order that follows from the shots alone, and each decision rests on earlier ones only.
So the tracks do not depend on how the work was shared, and linking can go on from a stored state.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

from gabormark.method.tracking.change import difference, is_cut
from gabormark.method.tracking.matching import STILL_SECONDS, pairs, still_open
from gabormark.method.tracking.records import Key, Moment, Shot, Snapshot, Track

_CLOCK_SLACK = 1.0  # seconds: a file's time is often given to the second
_LEAST_STILL_GAP = 0.1  # for stills with the same time
_MOST_OVERLAP = 2.0  # seconds by which a file may seem to start before the last one ended
_MOST_SEQUENCES = 32


class Sequence(NamedTuple):
    """Shots of one view that follow each other. Its clock reads `seconds` at the `last` frame."""

    last: Moment
    scene: Snapshot
    seconds: float
    tracks: tuple[Track, ...]


type State = tuple[Sequence, ...]


def order(first: Moment) -> tuple[bool, float, list[str], str, int]:
    """Shots go by the time of their first frame, and then come those with none. Numbers in names count as
    numbers.
    """
    source, frame, _, time = first
    name = [part.zfill(24) if part.isdigit() else part for part in re.split(r"(\d+)", source)]
    return time is None, time.timestamp() if time else 0.0, name, source, frame


class Linker:
    """Takes shots in their `order`."""

    def __init__(self, state: State = ()) -> None:
        self.state = state

    def add(self, shot: Shot) -> tuple[dict[int, Key], list[Track]]:
        """The track of each of the shot's tracklets, by its number; and the tracks that are now over."""
        before, gap, slack = self._continued(shot)
        # Each sequence's clock starts as its first source's, and stays small enough to be exact.
        start = shot.first.seconds or 0.0
        delay = before.seconds + gap - start if before else 0.0
        tracks, keys, ended = list(before.tracks if before else ()), {}, []
        for _, group in groupby(shot.tracklets, lambda tracklet: tracklet.first.moment.frame):
            tracklets = [tracklet.delayed(delay) for tracklet in group]
            ended += close(tracks, tracklets[0].start.path[0].seconds)
            for tracklet, track in zip(tracklets, extend(tracks, tracklets, slack), strict=True):
                keys[tracklet.number] = track.key
        now = delay + (shot.last.seconds or 0.0)
        ended += close(tracks, now)
        others = [each for each in self.state if each is not before]
        kept = [each for each in others if _may_go_on(each, shot)][1 - _MOST_SEQUENCES :]
        ended += [track for each in others if each not in kept for track in each.tracks]
        self.state = (*kept, Sequence(shot.last, shot.closing, now, tuple(tracks))) if tracks else tuple(kept)
        return keys, ended

    def open_tracks(self) -> list[Track]:
        return [track for sequence in self.state for track in sequence.tracks]

    def _continued(self, shot: Shot) -> tuple[Sequence | None, float, float]:
        """The sequence that the shot goes on with, the seconds between them, and how wrong those may be."""
        options = [
            (each.last.source != shot.first.source, difference(each.scene, shot.opening), gap, index)
            for index, each in enumerate(self.state)
            if (gap := _gap(each.last, shot)) is not None and not is_cut(each.scene, shot.opening)
        ]
        if not options:
            return None, 0.0, 0.0
        other_source, _, gap, index = min(options)
        return self.state[index], gap, _CLOCK_SLACK * other_source


def link(shots: Iterable[Shot]) -> tuple[list[Track], dict[tuple[str, int, int], Key]]:
    """Every track, reported or not; and the key of each tracklet's, by its shot's source and first frame, and
    its own number.
    """
    linker, tracks = Linker(), []
    keys: dict[tuple[str, int, int], Key] = {}
    for shot in sorted(shots, key=lambda shot: order(shot.first)):
        own, ended = linker.add(shot)
        keys |= {(shot.first.source, shot.first.frame, number): key for number, key in own.items()}
        tracks += ended
    return tracks + linker.open_tracks(), keys


def extend(tracks: list[Track], tracklets: list[Track], slack: float = 0.0) -> list[Track]:
    """Join tracklets that begin in one frame to the tracks, or add them. Returns the track of each."""
    chosen, results = pairs(tracks, tracklets, slack), []
    for index, tracklet in enumerate(tracklets):
        if index in chosen:
            tracklet = tracks[chosen[index]] = tracks[chosen[index]].joined(tracklet)
        else:
            tracks.append(tracklet)
        results.append(tracklet)
    return results


def close(tracks: list[Track], now: float) -> list[Track]:
    """Take out those that nothing can continue any more."""
    flagged = list(zip(tracks, still_open(tracks, now), strict=True))
    tracks[:] = [track for track, is_open in flagged if is_open]
    return [track for track, is_open in flagged if not is_open]


def _gap(last: Moment, shot: Shot) -> float | None:
    """The seconds from a frame to a shot that may come next."""
    first, interval = shot.first, shot.interval or _LEAST_STILL_GAP
    if last.source == first.source:
        return (
            max((first.seconds or 0.0) - (last.seconds or 0.0), interval)
            if first.frame > last.frame
            else None
        )
    if last.time and first.time:
        gap = (first.time - last.time).total_seconds()
        return max(gap, min(interval, 1.0)) if -_MOST_OVERLAP <= gap <= STILL_SECONDS else None
    are_untimed_videos = not (last.time or first.time) and None not in (last.seconds, first.seconds)
    return interval if are_untimed_videos and _folder(last) == _folder(first) else None


def _may_go_on(sequence: Sequence, shot: Shot) -> bool:
    """Whether a shot after this one could continue the sequence."""
    last, first = sequence.last, shot.first
    if not (last.time and first.time):
        return last.source == first.source
    return (first.time - last.time).total_seconds() <= STILL_SECONDS


def _folder(moment: Moment) -> str:
    return moment.source.rpartition("/")[0]
