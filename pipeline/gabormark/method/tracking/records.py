"""What tracking hands on. All of it is plain data, whose size does not grow with a track's length."""

from datetime import datetime
from math import atan2, degrees, exp, hypot, log
from typing import NamedTuple

type Key = tuple[str, int, int]  # the source, frame and number of a track's first object

_SCORES_KEPT = 3
_MOST_LOG_ODDS, _UNSEEN_LOG_ODDS = 5.0, -3.0
_BEST_SHARE = 0.75  # of the judgement that rests on the best scores; the rest is on the mean of all
_FLICKER_SECONDS, _STILL_FLICKER_SECONDS = 0.13, 0.25
_BEYOND_DOUBT = 0.95
_LEAST_MOVING = 0.8  # probability: the best of many scores flatters, and a false pass is counted as traffic
_SLOW_INTERVAL, _LONE_INTERVAL = 0.19, 0.75  # frames so far apart may show an object only twice, or once

_HEADING_SECONDS, _WAYPOINTS_APART = 0.3, 0.07
_LEAST_MOVE, _LEAST_LATE_MOVE, _LATE_SECONDS = 0.3, 1.0, 60.0  # the moves are in the object's sizes


class Moment(NamedTuple):
    """A frame. `seconds` is its offset in a video, and None for a still."""

    source: str
    frame: int = 0
    seconds: float | None = None
    time: datetime | None = None

    @property
    def is_timeless(self) -> bool:
        """A still with no time, which nothing can be linked to."""
        return self.seconds is None and self.time is None


class Glimpse(NamedTuple):
    """An object in one frame."""

    moment: Moment
    object: int
    quality: float


class Waypoint(NamedTuple):
    """An object's centre and size, in pixels."""

    seconds: float
    x: float
    y: float
    size: float

    @property
    def centre(self) -> complex:
        return complex(self.x, self.y)


type Path = tuple[Waypoint, ...]


def trimmed(path: Path) -> Path:
    """Of a path that leads away from one end of a track, just enough to give the velocity there."""
    kept = [path[0]]
    for point in path[1:]:
        if abs(kept[-1].seconds - kept[0].seconds) >= _HEADING_SECONDS:
            break
        if point is path[-1] or len(kept) == 1 or abs(point.seconds - kept[-1].seconds) >= _WAYPOINTS_APART:
            kept.append(point)
    return tuple(kept)


def velocity(path: Path) -> complex | None:
    """In pixels a second, or None if the path is a single place."""
    seconds = path[0].seconds - path[-1].seconds
    return (path[0].centre - path[-1].centre) / seconds if seconds else None


class Evidence(NamedTuple):
    """The model's scores of one object, as log-odds: the best few, their number, and their sum."""

    best: tuple[float, ...] = ()
    scores: int = 0
    total: float = 0.0

    @classmethod
    def of(cls, probability: float) -> Evidence:
        odds = (probability + 1e-6) / (1 - probability + 1e-6)
        log_odds = min(max(log(odds), -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
        return cls((log_odds,), 1, log_odds)

    def joined(self, other: Evidence) -> Evidence:
        best = tuple(sorted(self.best + other.best, reverse=True)[:_SCORES_KEPT])
        return Evidence(best, self.scores + other.scores, self.total + other.total)

    def probability(self, interval: float | None, shown: float = 1.0) -> float:
        """That the object is real, for frames `interval` seconds apart, if this share have `shown` it.

        The best scores weigh most, since every pass has frames that are far off or half hidden. A missing
        one of those counts as the worst.
        """
        needed = scores_needed(interval)
        best = sum((*self.best, *[-_MOST_LOG_ODDS] * needed)[:needed]) / needed
        mean = shown * self.total / max(self.scores, 1) + (1 - shown) * _UNSEEN_LOG_ODDS
        return 1 / (1 + exp(-_BEST_SHARE * best - (1 - _BEST_SHARE) * mean))

    def convinces(self, interval: float | None) -> bool:
        return self.scores >= scores_needed(interval) and self.probability(interval) >= 0.5


def scores_needed(interval: float | None) -> int:
    if interval is None or interval >= _LONE_INTERVAL:
        return 1
    return 2 if interval >= _SLOW_INTERVAL else _SCORES_KEPT


class End(NamedTuple):
    """The first or the last of an object: where it was, from that end inward, and a thumbnail of it.

    The very end is often half hidden, so the thumbnail is of the view of most `worth`: the log of its
    quality, less its seconds from the end. `jolted` says that the whole picture jumped there.
    """

    path: Path
    thumbnail: bytes
    worth: float
    jolted: bool

    def backed_by(self, inner: End) -> End:
        """With the frames that lie further inward."""
        worth = inner.worth - abs(inner.path[0].seconds - self.path[0].seconds)
        thumbnail = inner.thumbnail if worth > self.worth else self.thumbnail
        return End(trimmed(self.path + inner.path), thumbnail, max(worth, self.worth), self.jolted)

    def delayed(self, seconds: float) -> End:
        return self._replace(
            path=tuple(point._replace(seconds=point.seconds + seconds) for point in self.path)
        )


class Track(NamedTuple):
    """An object's frames, summed up. A part of a track, or tracklet, has the same form.

    `interval` is the seconds between the frames that were looked at, and None for stills. `sums` are those
    of x, y, x² + y² and the size, over the frames. In `outshone` of them a far likelier object lay right
    beside it. `number` tells a span's tracklets apart.
    """

    number: int
    first: Glimpse
    last: Glimpse
    best: Glimpse
    start: End
    end: End
    frames: int
    outshone: int
    interval: float | None
    evidence: Evidence
    sums: tuple[float, float, float, float]

    def joined(self, later: Track) -> Track:
        x, y, squares, size = (mine + theirs for mine, theirs in zip(self.sums, later.sums, strict=True))
        return Track(
            number=self.number,
            first=self.first,
            last=later.last,
            best=later.best if later.best.quality > self.best.quality else self.best,
            start=self.start.backed_by(later.start),
            end=later.end.backed_by(self.end),
            frames=self.frames + later.frames,
            outshone=self.outshone + later.outshone,
            interval=self.interval or later.interval,
            evidence=self.evidence.joined(later.evidence),
            sums=(x, y, squares, size),
        )

    def delayed(self, seconds: float) -> Track:
        """On a clock that reads so much more."""
        return self._replace(start=self.start.delayed(seconds), end=self.end.delayed(seconds))

    @property
    def key(self) -> Key:
        return self.first.moment.source, self.first.moment.frame, self.first.object

    @property
    def probability(self) -> float:
        """A moving object's frames with no row count against it. A still one may have gone unrecorded."""
        if not (self.interval and self.moving):
            return self.evidence.probability(self.interval)
        seconds = self.end.path[0].seconds - self.start.path[0].seconds + self.interval
        return self.evidence.probability(self.interval, min(self.frames * self.interval / seconds, 1))

    @property
    def reported(self) -> bool:
        """False for a flicker, for what is improbable on the whole, and for a doubtful thing that keeps
        beside a likelier one, as a badge does above a number plate.
        """
        if self.interval and self.outshone > self.frames / 2 and self.probability < _BEYOND_DOUBT:
            return False
        if self.interval is None or self.interval >= _LONE_INTERVAL:
            return self.interval is None or self.evidence.convinces(self.interval)
        seconds, least = (_FLICKER_SECONDS, _LEAST_MOVING) if self.moving else (_STILL_FLICKER_SECONDS, 0.5)
        is_long_enough = self.frames * self.interval >= seconds
        return is_long_enough and self.evidence.convinces(self.interval) and self.probability >= least

    @property
    def distance(self) -> float:
        return abs(self._displacement)

    @property
    def direction(self) -> float | None:
        """In degrees, anticlockwise on screen from the right."""
        move = self._displacement
        return degrees(atan2(-move.imag, move.real)) % 360 if self.moving and move else None

    @property
    def moving(self) -> bool | None:
        """Whether it ended away from its start, or spent much of its time away from its mean place.

        A few frames out of place, as when something passes in front, change neither. The longer an object
        stays, the farther it must go, since a mount sags and the light shifts the landmarks.
        """
        if self.frames == 1:
            return None
        first, last = self.start.path[0], self.end.path[0]
        x, y, squares, size = (total / self.frames for total in self.sums)
        spread = max(squares - x * x - y * y, 0) ** 0.5
        lateness = min((last.seconds - first.seconds) / _LATE_SECONDS, 1)
        least = _LEAST_MOVE + (_LEAST_LATE_MOVE - _LEAST_MOVE) * lateness
        return max(hypot(self.distance, last.size - first.size), 2 * spread) > least * size

    @property
    def _displacement(self) -> complex:
        return self.end.path[0].centre - self.start.path[0].centre


class Snapshot(NamedTuple):
    """A frame's size and thumbnail."""

    width: int
    height: int
    thumbnail: bytes


class Shot(NamedTuple):
    """Frames of one source with no cut among them. Its tracklets are in the order of their first frames, and
    their clock is the source's.
    """

    first: Moment
    last: Moment
    opening: Snapshot
    closing: Snapshot
    interval: float | None
    tracklets: tuple[Track, ...]
