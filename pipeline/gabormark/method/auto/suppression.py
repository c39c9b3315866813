"""Non-maximum suppression. An object is found from several peaks, and must be reported once."""

from dataclasses import dataclass

import numpy as np

from gabormark.method.auto.detections import Detections
from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.compiled import compiled

_LEAST_HALF = 0.25  # radii to either side of landmarks that lie in a line


@dataclass(frozen=True)
class Suppression:
    """Two shapes are in one place if the centre of either lies on the other.

    The `most_voters` best shapes of a place each vote with the weight exp(score / temperature), for every
    shape that is within `agreement` radii of them at all points. The winner's voters are averaged.
    """

    most_voters: int = 16
    temperature: float = 2.5
    agreement: float = 0.15
    runners_up_apart: float = 0.2  # radii between the centres of shapes that offer different candidates

    def __call__(
        self, layout: Layout, shapes: np.ndarray, scores: np.ndarray, least_score: float, fewest: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """From shapes, (N, points), best first: one for each place that reaches `least_score`, and for the
        `fewest` best places in any case; and the index of the best shape in each.
        """
        kept, best = np.empty_like(shapes), np.empty(len(shapes), np.int64)
        voting = self.most_voters, self.temperature, self.agreement
        count = _suppress(
            shapes, scores, *layout.fit(shapes), layout.box[:], voting, float(least_score), fewest, kept, best
        )
        return kept[:count], best[:count]

    def with_runners_up(
        self, layout: Layout, shapes: np.ndarray, others: np.ndarray, count: int
    ) -> np.ndarray:
        """The shapes, and then the first of the others that stand apart, until there are `count`."""
        joined = np.concatenate([shapes, others[: 4 * count]])
        return joined[: _keep_apart(joined, *layout.fit(joined), self.runners_up_apart, len(shapes), count)]


def lies_on(places: np.ndarray, points: np.ndarray, poses: np.ndarray, margin: float = 0.0) -> np.ndarray:
    """Whether each place, (M,), is within `margin` radii of each object's landmarks' box: (M, objects)."""
    offsets, (across, down) = (places[:, None] - points.mean(axis=1)) / poses, _half_sides(points, poses)
    return (abs(offsets.real) < across + margin) & (abs(offsets.imag) < down + margin)


def _half_sides(points: np.ndarray, poses: np.ndarray) -> list[np.ndarray]:
    """Half the width and height, in radii, of the box of each object's landmarks, (objects, landmarks)."""
    own = (points - points.mean(axis=1, keepdims=True)) / poses[:, None]
    return [abs(part).max(axis=1, initial=_LEAST_HALF) for part in (own.real, own.imag)]


@dataclass(frozen=True)
class Rivalry:
    """One object may be found in two looks, or in both hands, and must be reported once.

    It is so found if the centre of one look lies on the other, or if two hands are under `twins_apart` radii
    apart. A part of an object often passes for a smaller look, so a probable object that is larger than the
    others gains up to `whole` in the choice.

    What goes with an object can resemble it, as a badge does a number plate. So a detection loses the share
    `shadow` of the lead that a better one has over it, if their centres are under `beside` radii apart.
    """

    twins_apart: float = 0.6
    whole: float = 3.0
    shadow: float = 0.4
    beside: float = 3.2

    def shadowed_scores(self, found: Detections) -> np.ndarray:
        """For detections with finite scores."""
        centres, radii = found.points.mean(axis=1), abs(found.poses)
        near = abs(centres[:, None] - centres) < self.beside * np.maximum(radii[:, None], radii)
        return found.scores - self.shadow * (near * (found.scores - found.scores[:, None])).max(axis=1)

    def __call__(self, found: Detections) -> Detections:
        """The winners, best first."""
        found = found[np.argsort(-found.scores, kind="stable")]
        scored = found[: np.count_nonzero(np.isfinite(found.scores))]
        centres, lost = scored.points.mean(axis=1), np.zeros(len(found), bool)
        near = abs(centres[:, None] - centres) < self.twins_apart * abs(scored.poses)
        inside = lies_on(centres, scored.points, scored.poses)
        clashes = near & (scored.mirrored[:, None] != scored.mirrored)
        clashes |= (inside | inside.T) & (scored.looks[:, None] != scored.looks)
        if clashes.any():
            areas = np.prod(_half_sides(scored.points, scored.poses), axis=0) * abs(scored.poses) ** 2
            smallest = np.where(clashes, areas, areas[:, None]).min(axis=1)
            sizes = np.log(areas / smallest).clip(0, 1) * (scored.probabilities >= 0.5)
            order = np.argsort(-scored.scores - self.whole * sizes, kind="stable")
            for rank, index in enumerate(order.tolist()):
                lost[index] = (clashes[index, order[:rank]] & ~lost[order[:rank]]).any()
        return found[~lost]


@compiled
def _suppress(
    shapes: np.ndarray,
    scores: np.ndarray,
    centres: np.ndarray,
    poses: np.ndarray,
    box: tuple[complex, complex, complex],
    voting: tuple[int, float, float],
    least_score: float,
    fewest: int,
    kept: np.ndarray,
    best: np.ndarray,
) -> int:
    most_voters, temperature, agreement = voting
    taken, voters, count = np.zeros(len(shapes), np.bool_), np.empty(len(shapes), np.int64), 0
    for leader in range(len(shapes)):
        if scores[leader] < least_score and count >= fewest:
            break
        if taken[leader]:
            continue
        voters[0], size = leader, 1
        for other in range(leader + 1, len(shapes)):
            offset = centres[other] - centres[leader]
            if not taken[other] and (
                _contains(box, poses[leader], offset) or _contains(box, poses[other], -offset)
            ):
                taken[other], voters[size] = True, other
                size += 1
        tolerance = agreement * abs(poses[leader])
        _consensus(shapes, scores, voters[: min(size, most_voters)], tolerance, temperature, kept[count])
        best[count] = leader
        count += 1
    return count


@compiled
def _contains(box: tuple[complex, complex, complex], pose: complex, offset: complex) -> bool:
    middle, turn, half = box
    size = pose.real**2 + pose.imag**2  # multiplied through, since a complex division by zero would raise
    place = (offset * pose.conjugate() - middle * size) * turn
    return abs(place.real) < half.real * size and abs(place.imag) < half.imag * size


@compiled
def _consensus(
    shapes: np.ndarray,
    scores: np.ndarray,
    voters: np.ndarray,
    tolerance: float,
    temperature: float,
    mean: np.ndarray,
) -> None:
    """Average the group of voters that agrees and scores best."""
    votes, most = np.zeros(len(voters)), 0.0
    for one in voters:
        total = 0.0
        for index, other in enumerate(voters):
            widest = 0.0
            for point in range(len(mean)):
                gap = shapes[one, point] - shapes[other, point]
                widest = max(widest, gap.real**2 + gap.imag**2)
            agrees = one == other or widest <= tolerance**2
            votes[index] = agrees * np.exp((scores[other] - scores[voters[0]]) / temperature)
            total += votes[index]
        if total > most or one == voters[0]:
            most = total
            for point in range(len(mean)):
                mean[point] = 0
                for index, other in enumerate(voters):
                    mean[point] += shapes[other, point] * (votes[index] / total)


@compiled
def _keep_apart(
    shapes: np.ndarray, centres: np.ndarray, poses: np.ndarray, apart: float, kept: int, most: int
) -> int:
    """Move up each further shape that is near no earlier one."""
    for index in range(kept, len(shapes)):
        if kept >= most:
            break
        is_apart = True
        for earlier in range(index):
            is_apart &= abs(centres[index] - centres[earlier]) > apart * abs(poses[earlier])
        if is_apart:
            for point in range(shapes.shape[1]):
                shapes[kept, point] = shapes[index, point]
            kept += 1
    return kept
