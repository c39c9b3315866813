"""Known objects are followed from frame to frame, and new ones back to where they first showed.

An object's own pixels say where it went. While they look the same, its landmarks are carried along with them,
and the model scores it again only now and then.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import log

import numpy as np

from gabormark.method.auto.model import AutoModel, PreparedFrame
from gabormark.method.models.findings import CANDIDATE, NO_OBJECT
from gabormark.method.tracking.patches import Match
from gabormark.method.tracking.records import (
    Evidence,
    Moment,
    Path,
    Waypoint,
    scores_needed,
    trimmed,
    velocity,
)
from gabormark.method.tracking.rows import Ignored, Observation, Sighting, observations
from gabormark.method.tracking.schedule import Search

# Probabilities: from which a find is followed, and down to which a weak frame of a believed object is a row.
_WORTH_FOLLOWING, _WORTH_A_ROW = 0.1, 0.02
# Correlations with the object as it was last scored: it needs no new score; it is there, whatever the model
# says; and it may be the same object.
_UNCHANGED, _PRESENT, _SIMILAR = 0.9, 0.8, 0.55
_NEAR, _FAR = 0.4, 2.5  # in the object's sizes: how far it is sought, at first and at last
_AT_REST = 0.03  # in its sizes
_MOST_SLIP = 0.35  # in its sizes, and as a log ratio of them: between the pixels' place and the model's
_RESCORE_SECONDS, _HIDDEN_SECONDS, _DOUBT_SECONDS = 0.3, 0.3, 0.7

_NO_CANDIDATES = np.empty(0, CANDIDATE)


@dataclass(eq=False)
class Picture:
    """A frame whose rows may still change. `spare` are the candidates outside objects, if it was searched."""

    moment: Moment
    seconds: float
    grey: np.ndarray
    changed: float | None
    sightings: dict["Trail", Sighting] = field(default_factory=dict)
    spare: np.ndarray = field(default_factory=lambda: _NO_CANDIDATES)


@dataclass(eq=False)
class Trail:
    """One object, for as long as it can be followed. The times are those of its frames."""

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
        if (
            not self.path
            or abs(sighting.centre - self.latest.observation.patch.centre) > _AT_REST * sighting.size
        ):
            self.last_moved = seconds
        here = Waypoint(seconds, sighting.centre.real, sighting.centre.imag, sighting.size)
        self.latest, self.path = sighting, trimmed((here, *self.path))

    def expected(self, seconds: float) -> Match:
        ahead = (velocity(self.path) or 0) * (seconds - self.path[0].seconds)
        return Match(self.latest.centre + ahead, self.latest.match.turn)


class Follower:
    """Fills in the sightings of one shot's pictures."""

    def __init__(self, model: AutoModel, ignored: Ignored, top_k: int, min_confidence: float) -> None:
        self.interval = 0.0
        self._model, self._ignored, self._top_k, self._min_confidence = model, ignored, top_k, min_confidence
        self._threshold = model.calibration.threshold
        self._trails: list[Trail] = []

    def advance(self, pictures: Sequence[Picture], search: Search | None) -> None:
        """Deal with the last of the pictures. The others are those just before it."""
        picture = pictures[-1]
        look = _Examination(self._model, self._ignored, picture)
        found = look.search(search, self._top_k, self._min_confidence) if search else []
        doubted = [trail for trail in self._trails if not trail.was_sure]
        for trail in self._trails:
            if trail not in picture.sightings and (sighting := self._sight(trail, look, found)):
                self._record(trail, trail, picture, sighting)
        for observation in found:
            self._begin(observation, picture)
        for trail in list(picture.sightings):
            if trail.was_sure and (trail in doubted or trail not in self._trails):
                self._trace_back(trail, pictures)
        known = dict.fromkeys([*self._trails, *picture.sightings])
        self._trails = [trail for trail in known if self._is_alive(trail, picture)]
        self._trails.sort(key=lambda trail: (not trail.believed, trail not in picture.sightings))

    def is_object(self, trail: Trail, picture: Picture) -> bool:
        """Whether the trail's sighting in this picture makes a row."""
        probability = picture.sightings[trail].probability
        if probability >= self._threshold:
            return True
        between = trail.first_sure < picture.seconds < trail.last_sure
        return trail.believed and (between or probability >= _WORTH_A_ROW)

    def _sight(self, trail: Trail, look: "_Examination", found: list[Observation]) -> Sighting | None:
        """The trail's object in a picture. What it takes from `found` is removed, and what turns up in its
        place is added.
        """
        picture, known = look.picture, trail.latest.observation
        carried = Sighting(known, _matched(trail, picture), scored=False)
        correlation = carried.match.correlation
        if not look.shows(carried.centre):
            return None
        seen = next((each for each in found if each.sighting.overlaps(carried)), None)
        if correlation >= _UNCHANGED:
            if self._is_at_rest(trail, carried):
                return carried._replace(match=Match(known.patch.centre, 1 + 0j, correlation))
            if seen is None and not self._needs_score(trail, picture.seconds):
                return carried
        if seen is None or seen.probability < self._threshold or not _agree(seen.sighting, carried):
            followed = look.follow(carried.points)
            if followed and (seen is None or followed.probability > seen.probability):
                seen = followed
        if seen and _agree(seen.sighting, carried) and _is_same(carried, seen, picture.grey):
            if seen.probability >= (_WORTH_A_ROW if trail.was_sure else _WORTH_FOLLOWING / 2):
                return seen.sighting
        elif seen and seen not in found and seen.probability >= self._threshold:
            found.append(seen)
        if trail.believed and correlation >= _PRESENT:
            probability = seen.probability if seen and _agree(seen.sighting, carried) else 0.0
            return carried._replace(
                observation=replace(known, probability=probability, seconds=picture.seconds)
            )
        return None

    def _is_at_rest(self, trail: Trail, carried: Sighting) -> bool:
        """An object that is believed and has not stirred keeps its rows, so that its place cannot drift."""
        known = carried.observation
        stir = abs(carried.centre - known.patch.centre) / known.size + abs(carried.match.turn - 1) / 2
        return trail.believed and known.probability >= self._threshold and stir < _AT_REST / 3

    def _needs_score(self, trail: Trail, seconds: float) -> bool:
        """A new object is scored in a few frames running, which tells it from a flicker."""
        if trail.latest.probability >= self._threshold and not trail.believed:
            return trail.evidence.scores < 2 * scores_needed(self.interval)
        return abs(seconds - trail.latest.observation.seconds) >= _RESCORE_SECONDS

    def _begin(self, observation: Observation, picture: Picture) -> None:
        self._record(trail := Trail(observation.sighting), trail, picture, observation.sighting)

    def _record(self, trail: Trail, leader: Trail, picture: Picture, sighting: Sighting) -> bool:
        """Credit the trail with a sighting that `leader` came to, unless a better one has that place."""
        rivals = [other for other, theirs in picture.sightings.items() if theirs.overlaps(sighting)]
        if any(
            other.was_sure or not (trail.was_sure or sighting.probability >= self._threshold)
            for other in rivals
        ):
            return False
        for other in rivals:
            del picture.sightings[other]
        picture.sightings[trail] = sighting
        leader.go_to(sighting, picture.seconds)
        if sighting.scored:
            leader.evidence = trail.evidence = trail.evidence.joined(Evidence.of(sighting.probability))
            leader.believed = trail.believed = trail.believed or trail.evidence.convinces(
                self.interval or 1e-3
            )
        if sighting.probability >= self._threshold:
            trail.first_sure = min(trail.first_sure, picture.seconds)
            trail.last_sure = max(trail.last_sure, picture.seconds)
        return True

    def _trace_back(self, trail: Trail, pictures: Sequence[Picture]) -> None:
        """Follow it back from its earliest picture, until it is lost or meets an object that is known."""
        own = [index for index, picture in enumerate(pictures) if trail in picture.sightings]
        leader = replace(trail, path=())
        for index in reversed(own):
            leader.go_to(pictures[index].sightings[trail], pictures[index].seconds)
        for index in reversed(range(own[0])):
            picture = pictures[index]
            if sighting := self._sight(leader, _Examination(self._model, self._ignored, picture), []):
                if not self._record(trail, leader, picture, sighting):
                    return
            elif leader.path[0].seconds - picture.seconds >= _HIDDEN_SECONDS / 2:
                return

    def _is_alive(self, trail: Trail, picture: Picture) -> bool:
        if trail not in picture.sightings:
            taken = any(sighting.overlaps(trail.latest) for sighting in picture.sightings.values())
            return trail.believed and not taken and picture.seconds - trail.path[0].seconds < _HIDDEN_SECONDS
        return trail.was_sure or picture.seconds - trail.last_moved < _DOUBT_SECONDS


def _matched(trail: Trail, picture: Picture) -> Match:
    """Where its pixels are: tried where it was heading, where it last was, and then farther and farther off.
    If they are nowhere, it is where it was heading.
    """
    patch, grey, size = trail.latest.observation.patch, picture.grey, trail.latest.size
    expected, unmoved = trail.expected(picture.seconds), trail.latest.match

    def tries() -> Iterable[Match]:
        yield patch.aligned(grey, expected)
        if abs(expected.centre - unmoved.centre) > _AT_REST * size:
            yield patch.aligned(grey, unmoved)
        yield patch.sought(grey, expected, _NEAR * size)

    best = expected
    for match in tries():
        best = match if match.correlation > best.correlation else best
        if best.correlation >= _UNCHANGED:
            return best
    if best.correlation < _PRESENT and trail.was_sure:
        far = patch.sought(grey, expected, _FAR * size)
        best = far if far.correlation >= _PRESENT else best
    return best if best.correlation >= _SIMILAR else expected._replace(correlation=best.correlation)


def _agree(one: Sighting, other: Sighting) -> bool:
    slip = abs(one.centre - other.centre) / one.size
    return slip < _MOST_SLIP and abs(log(one.size / other.size)) < _MOST_SLIP


def _is_same(carried: Sighting, seen: Observation, grey: np.ndarray) -> bool:
    if carried.match.correlation >= _SIMILAR:
        return True
    start = Match(seen.patch.centre, carried.match.turn * seen.size / carried.size)
    return carried.observation.patch.aligned(grey, start).correlation >= _SIMILAR


@dataclass
class _Examination:
    """The model's work on one picture, which shares a pyramid."""

    model: AutoModel
    ignored: Ignored
    picture: Picture

    @cached_property
    def _frame(self) -> PreparedFrame:
        return self.model.prepare(self.picture.grey)

    def shows(self, point: complex) -> bool:
        height, width = self.picture.grey.shape
        return (
            0 <= point.real < width
            and 0 <= point.imag < height
            and not self.ignored.holds(point.real, point.imag)
        )

    def search(self, search: Search, top_k: int, min_confidence: float) -> list[Observation]:
        """What is worth following, best first. The other candidates are left with the picture."""
        least = min(_WORTH_FOLLOWING, self.model.calibration.threshold)
        found = search.model.search(self._frame, search.boxes, least_probability=least, total=top_k)
        count = int(np.count_nonzero(found.probabilities >= least))
        findings = self.model.findings(
            self._frame, found, objects=count, top_k=top_k, min_confidence=min_confidence
        )
        findings = self.ignored.left_out_of(findings)
        self.picture.spare = findings.candidates[findings.candidates["object"] == NO_OBJECT]
        return observations(self.model, self.picture.grey, findings, self.picture.seconds)

    def follow(self, points: np.ndarray) -> Observation | None:
        found = self.model.follow(self._frame, points[None].astype(np.complex64))
        if found.probabilities[0] < _WORTH_A_ROW or not self.shows(complex(found.points.mean())):
            return None
        findings = self.model.findings(self._frame, found, objects=1, top_k=1)
        return observations(self.model, self.picture.grey, findings, self.picture.seconds)[0]
