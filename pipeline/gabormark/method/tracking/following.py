"""Known objects are followed from frame to frame, and new ones back to where they first showed.

An object's own pixels say where it went. While they look the same, its landmarks are carried along with them,
and the model scores it again only now and then.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import log

import numpy as np

from gabormark.method.models.findings import CANDIDATE
from gabormark.method.tracking.examining import Examination, Examiner
from gabormark.method.tracking.records import (
    Evidence,
    Moment,
    Path,
    Waypoint,
    scores_needed,
    trimmed,
    velocity,
)
from gabormark.method.tracking.rows import Observation, Sighting
from gabormark.method.tracking.schedule import Search
from gabormark.method.tracking.template import Match

# Probabilities: from which a find is followed, and down to which the model's landmarks are taken.
_WORTH_FOLLOWING, _WORTH_TAKING = 0.1, 0.02
# Correlations with the object as it was last scored: the same pixels; the same look; it is there, whatever
# the model says; and it may be the same object.
_REPEATED, _UNCHANGED, _PRESENT, _SIMILAR = 0.99, 0.9, 0.8, 0.55
_BLURRED = 0.85  # the correlation, but for blur, at which it is there too
_HOPEFUL_LOG_ODDS, _SETTLED = -1.0, 0.85  # a best score, and a track's probability: between them is doubt
_ENOUGH_SCORES = 16  # after which doubt earns no more scores than usual
_NEAR, _FAR = 0.4, 2.5  # in the object's sizes: how far it is sought, at first and at last
_AT_REST, _UNMOVED = 0.01, 0.03  # in its sizes
_MOST_SLIP = 0.35  # in its sizes, and as a log ratio of them: between the pixels' place and the model's
_MOST_GROWTH = 0.8  # as a log ratio: the model may find the whole of what it had found a part of
_RESCORE_MOVE, _RESCORE_SECONDS, _RESCORE_CHANGED_SECONDS = 0.7, 0.45, 0.11  # the move is in its sizes
_HIDDEN_SECONDS, _DOUBT_SECONDS = 0.3, 0.7  # for which a hidden object is sought, and a weak still one kept

_NO_CANDIDATES = np.empty(0, CANDIDATE)


@dataclass(eq=False)
class Picture:
    """A frame whose rows may still change.

    `changed` is the share that differs from the frame before, and `jolted` says that it is far more than
    usual, as when a recording skips. `spare` are the candidates outside objects, if it was searched.
    """

    moment: Moment
    seconds: float
    grey: np.ndarray
    changed: float | None
    jolted: bool
    sightings: dict[Trail, Sighting] = field(default_factory=dict)
    spare: np.ndarray = field(default_factory=lambda: _NO_CANDIDATES)


@dataclass(eq=False)
class Trail:
    """One object, for as long as it can be followed. It is sure in a frame where the model alone would report
    it, and believed once its scores together convince. The times are in seconds.
    """

    latest: Sighting
    path: Path = ()
    evidence: Evidence = field(default_factory=Evidence)
    first_sure: float = np.inf
    last_sure: float = -np.inf
    last_moved: float = 0.0
    believed: bool = False
    number: int | None = None  # of its tracklet, once it has a row

    @property
    def was_sure(self) -> bool:
        return self.last_sure > -np.inf

    def go_to(self, sighting: Sighting, seconds: float) -> None:
        move = abs(sighting.centre - self.latest.observation.template.centre)
        if not self.path or move > _UNMOVED * sighting.size:
            self.last_moved = seconds
        here = Waypoint(seconds, sighting.centre.real, sighting.centre.imag, sighting.size)
        self.latest, self.path = sighting, trimmed((here, *self.path))

    def matched(self, picture: Picture) -> Match:
        """Where its pixels are in another picture. If they are nowhere, it is where it was heading."""
        ahead = (velocity(self.path) or 0) * (picture.seconds - self.path[0].seconds)
        best = expected = Match(self.latest.centre + ahead, self.latest.match.turn)
        for match in self._matches(picture.grey, expected):
            best = match if match.correlation > best.correlation else best
            if best.correlation >= _UNCHANGED:
                return best
        template = self.latest.observation.template
        if best.correlation < _PRESENT and self.was_sure:
            if (
                far := template.sought(picture.grey, expected, _FAR * self.latest.size)
            ).correlation >= _PRESENT:
                return far
            if template.correlation_but_for_blur(picture.grey, best) >= _BLURRED:
                return best._replace(correlation=_PRESENT)
        return best if best.correlation >= _SIMILAR else expected._replace(correlation=best.correlation)

    def _matches(self, grey: np.ndarray, expected: Match) -> Iterator[Match]:
        """The cheapest first. The second is for a frame that is repeated."""
        template, size = self.latest.observation.template, self.latest.size
        yield template.aligned(grey, expected)
        if abs(expected.centre - self.latest.centre) > _UNMOVED * size:
            yield template.aligned(grey, self.latest.match)
        yield template.sought(grey, expected, _NEAR * size)


class Follower:
    """Fills in the sightings of one shot's pictures. `lost` has the sizes of the objects that were sure in
    the picture before the last, and could not be followed from there.
    """

    def __init__(self, examiner: Examiner) -> None:
        self._examiner, self._threshold = examiner, examiner.model.calibration.threshold
        self._trails: list[Trail] = []
        self._interval = 0.0
        self.lost: list[float] = []

    def advance(self, pictures: Sequence[Picture], search: Search | None, interval: float) -> None:
        """Deal with the last of the pictures. The others are those before it, `interval` seconds apart."""
        self.lost = []
        if not (search or self._trails):
            return
        picture, self._interval = pictures[-1], interval
        examination = Examination(self._examiner, picture.grey, picture.seconds)
        found: list[Observation] = []
        if search:
            found, picture.spare = examination.search(search, min(_WORTH_FOLLOWING, self._threshold))
        traced = {trail for trail in self._trails if trail.was_sure}
        for trail in self._trails:
            if trail in picture.sightings:
                continue
            if sighting := self._sight(trail, picture, examination, found, picture.jolted):
                self._record(trail, trail, picture, sighting)
        for observation in found:
            self._record(trail := Trail(observation.sighting), trail, picture, observation.sighting)
        for trail in [trail for trail in picture.sightings if trail.was_sure and trail not in traced]:
            self._trace_back(trail, pictures)
        before = pictures[-2].sightings if len(pictures) > 1 else {}
        self.lost = [
            trail.latest.size
            for trail, sighting in before.items()
            if sighting.probability >= self._threshold
            and not (trail in picture.sightings and picture.sightings[trail].probability >= _WORTH_FOLLOWING)
        ]
        known = dict.fromkeys([*picture.sightings, *self._trails])
        alive = [trail for trail in known if _is_alive(trail, picture)]
        self._trails = sorted(alive, key=lambda trail: not trail.believed)

    def objects(self, picture: Picture) -> dict[Trail, Sighting]:
        """The sightings that make rows, the most probable first: the sure ones, and of a believed object
        those that lie between sure ones, or that would have been worth following.
        """
        chosen = {
            trail: sighting
            for trail, sighting in picture.sightings.items()
            if sighting.probability >= self._threshold
            or (trail.believed and sighting.probability >= _WORTH_FOLLOWING)
            or (trail.believed and trail.first_sure < picture.seconds < trail.last_sure)
        }
        return dict(sorted(chosen.items(), key=lambda item: -item[1].probability))

    def _sight(
        self,
        trail: Trail,
        picture: Picture,
        examination: Examination,
        found: list[Observation],
        jolted: bool,
    ) -> Sighting | None:
        """The trail's object in a picture. Another that turns up in its place is added to `found`."""
        known = trail.latest.observation
        carried = Sighting(known, trail.matched(picture), scored=False)
        correlation = carried.match.correlation
        if not examination.admits(carried):
            return None
        seen = next((each for each in found if each.sighting.overlaps(carried)), None)
        if correlation >= _UNCHANGED and self._is_at_rest(trail, carried):
            return carried._replace(match=Match(known.template.centre, 1 + 0j, correlation))
        if seen is None:
            if not self._needs_score(trail, carried, picture.seconds):
                return carried
            if correlation >= _REPEATED and _stir(carried) < _AT_REST:  # it would score the same
                return carried._replace(observation=replace(known, seconds=picture.seconds))
            was_hidden = abs(picture.seconds - trail.path[0].seconds) > 1.5 * self._interval
            if was_hidden and correlation < _PRESENT:
                return None
        if seen is None or seen.probability < self._threshold:
            seen = self._scored(trail, carried, examination, seen)
        if self._continues(trail, carried, seen, picture.grey, _PRESENT if jolted else _SIMILAR):
            return seen.sighting if examination.admits(seen.sighting) else None
        if seen.probability >= self._threshold and seen not in found and examination.admits(seen.sighting):
            found.append(seen)
        if trail.believed and correlation >= _PRESENT:
            held = replace(
                known, probability=min(seen.probability, known.probability), seconds=picture.seconds
            )
            return carried._replace(observation=held)
        return None

    def _scored(
        self, trail: Trail, carried: Sighting, examination: Examination, searched: Observation | None
    ) -> Observation:
        """The model's best word on an object. Following is quick, but can settle on a poor fit. So its place
        is searched too if its track is in doubt, or if it looks the same and yet is no longer sure.
        """
        nearest, correlation = examination.follow(carried.points), carried.match.correlation
        options, followed = [nearest, searched], nearest.probability
        has_dropped = correlation >= _PRESENT and followed < self._threshold <= carried.probability
        is_in_doubt = correlation >= _SIMILAR and followed < _SETTLED and self._is_in_doubt(trail)
        if searched is None and (has_dropped or is_in_doubt):
            options.append(examination.search_at(carried, _WORTH_FOLLOWING))
        return max(filter(None, options), key=lambda each: each.probability)

    def _is_at_rest(self, trail: Trail, carried: Sighting) -> bool:
        """A sure object that has not stirred keeps its rows, so that its place cannot drift."""
        return trail.believed and carried.probability >= self._threshold and _stir(carried) < _AT_REST

    def _is_in_doubt(self, trail: Trail) -> bool:
        """Whether it moves, and better scores could still decide whether it is reported."""
        is_moving = abs(velocity(trail.path) or 0) * _DOUBT_SECONDS > _UNMOVED * trail.latest.size
        is_hopeful = trail.evidence.best[0] > _HOPEFUL_LOG_ODDS
        return is_moving and is_hopeful and trail.evidence.probability(self._interval) < _SETTLED

    def _needs_score(self, trail: Trail, carried: Sighting, seconds: float) -> bool:
        """A new object is scored in a few frames running, which tells it from a flicker."""
        known, correlation = carried.observation, carried.match.correlation
        if (
            trail.was_sure
            and not trail.believed
            and trail.evidence.scores < 2 * scores_needed(self._interval)
        ):
            return True
        has_moved = abs(carried.centre - known.template.centre) >= _RESCORE_MOVE * known.size
        if correlation < _PRESENT or (has_moved and known.probability >= _WORTH_TAKING):
            return True
        is_urgent = trail.evidence.scores < _ENOUGH_SCORES and self._is_in_doubt(trail)
        is_known = correlation >= _UNCHANGED and not is_urgent
        patience = _RESCORE_SECONDS if is_known else _RESCORE_CHANGED_SECONDS
        return abs(seconds - known.seconds) >= patience

    def _continues(
        self, trail: Trail, carried: Sighting, seen: Observation, grey: np.ndarray, least_correlation: float
    ) -> bool:
        """Whether what the model saw is the trail's object, and probable enough to go on from."""
        if seen.probability < (_WORTH_TAKING if trail.was_sure else _WORTH_FOLLOWING / 2):
            return False
        slip = max(abs(seen.template.centre - carried.centre) / seen.size, abs(log(seen.size / carried.size)))
        if abs(log(seen.size / carried.size)) > _MOST_GROWTH:
            return False
        is_corrected = seen.probability >= self._threshold and seen.sighting.overlaps(carried)
        if carried.match.correlation >= least_correlation:
            return slip < _MOST_SLIP or is_corrected
        start = Match(seen.template.centre, carried.match.turn * seen.size / carried.size)
        return carried.observation.template.aligned(grey, start).correlation >= least_correlation

    def _record(self, trail: Trail, leader: Trail, picture: Picture, sighting: Sighting) -> bool:
        """Credit the trail with a sighting that `leader` came to. Only a sure object displaces another, and
        only one that never was.
        """
        is_sure = sighting.probability >= self._threshold
        rivals = [other for other, theirs in picture.sightings.items() if theirs.overlaps(sighting)]
        if rivals and (any(other.was_sure for other in rivals) or not (trail.was_sure or is_sure)):
            return False
        for other in rivals:
            del picture.sightings[other]
        picture.sightings[trail] = sighting
        # Where the model sees nothing, as far off or at the frame's edge, it says nothing of the object.
        if sighting.observation.seconds == picture.seconds and sighting.probability >= _WORTH_TAKING:
            leader.evidence = trail.evidence = trail.evidence.joined(Evidence.of(sighting.probability))
            leader.believed = trail.believed = trail.believed or trail.evidence.convinces(self._interval)
        if is_sure:
            trail.first_sure = min(trail.first_sure, picture.seconds)
            trail.last_sure = max(trail.last_sure, picture.seconds)
        leader.go_to(sighting, picture.seconds)
        return True

    def _trace_back(self, trail: Trail, pictures: Sequence[Picture]) -> None:
        """Follow it back from its earliest picture, until it is lost or meets an object that is known."""
        own = [index for index, picture in enumerate(pictures) if trail in picture.sightings]
        leader = replace(trail, path=())
        for index in reversed(own):
            leader.go_to(pictures[index].sightings[trail], pictures[index].seconds)
        for index in reversed(range(own[0])):
            picture, jolted = pictures[index], pictures[index + 1].jolted
            examination = Examination(self._examiner, picture.grey, picture.seconds)
            if sighting := self._sight(leader, picture, examination, [], jolted):
                if not self._record(trail, leader, picture, sighting):
                    return
            elif jolted or leader.path[0].seconds - picture.seconds >= _HIDDEN_SECONDS / 2:
                return


def _stir(carried: Sighting) -> float:
    """How far its landmarks have moved since it was scored, in its sizes."""
    known = carried.observation
    return abs(carried.centre - known.template.centre) / known.size + abs(carried.match.turn - 1) / 2


def _is_alive(trail: Trail, picture: Picture) -> bool:
    if trail in picture.sightings:
        return trail.was_sure or picture.seconds - trail.last_moved < _DOUBT_SECONDS
    is_replaced = picture.jolted or any(other.overlaps(trail.latest) for other in picture.sightings.values())
    return trail.believed and not is_replaced and picture.seconds - trail.path[0].seconds < _HIDDEN_SECONDS
