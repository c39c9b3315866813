"""An object is found from several peaks. Of the shapes that end in one place, one is kept."""

import numpy as np

from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.compiled import compiled

_APART = 0.2  # radii between the centres of shapes that offer different candidates
_MOST_VOTERS = 16
_AGREEMENT = 0.15  # radii, at every point
_TEMPERATURE = 2.5  # a shape that scores this much lower has 1/e of the vote


def distinct(
    layout: Layout, shapes: np.ndarray, scores: np.ndarray, least_score: float, fewest: int
) -> tuple[np.ndarray, np.ndarray]:
    """One shape for each place that reaches `least_score`, and for the `fewest` best in any case; and the
    index of the best shape there. Two shapes are in one place if the centre of either lies on the other.
    """
    merged, best = np.empty_like(shapes), np.empty(len(shapes), np.int64)
    count = _merge(shapes, scores, *layout.fit(shapes), layout.box, float(least_score), fewest, merged, best)
    return merged[:count], best[:count]


def topped_up(layout: Layout, shapes: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
    """The shapes, and then the first of the others that stand apart, until there are `count`."""
    joined = np.concatenate([shapes, others[: 4 * count]])
    return joined[: _keep_apart(joined, *layout.fit(joined), len(shapes), count)]


@compiled
def _merge(
    shapes: np.ndarray,
    scores: np.ndarray,
    centres: np.ndarray,
    poses: np.ndarray,
    box: tuple[complex, complex, complex],
    least_score: float,
    fewest: int,
    merged: np.ndarray,
    best: np.ndarray,
) -> int:
    """The shapes come best first."""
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
                _covers(box, poses[leader], offset) or _covers(box, poses[other], -offset)
            ):
                taken[other], voters[size] = True, other
                size += 1
        _consensus(shapes, scores, voters[: min(size, _MOST_VOTERS)], abs(poses[leader]), merged[count])
        best[count] = leader
        count += 1
    return count


@compiled
def _covers(box: tuple[complex, complex, complex], pose: complex, offset: complex) -> bool:
    middle, turn, half = box
    size = pose.real**2 + pose.imag**2  # multiplied through, since a complex division by zero would raise
    place = (offset * pose.conjugate() - middle * size) * turn
    return abs(place.real) < half.real * size and abs(place.imag) < half.imag * size


@compiled
def _consensus(
    shapes: np.ndarray, scores: np.ndarray, voters: np.ndarray, radius: float, mean: np.ndarray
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
            agrees = one == other or widest <= (_AGREEMENT * radius) ** 2
            votes[index] = agrees * np.exp((scores[other] - scores[voters[0]]) / _TEMPERATURE)
            total += votes[index]
        if total > most or one == voters[0]:
            most = total
            for point in range(len(mean)):
                mean[point] = 0
                for index, other in enumerate(voters):
                    mean[point] += shapes[other, point] * (votes[index] / total)


@compiled
def _keep_apart(shapes: np.ndarray, centres: np.ndarray, poses: np.ndarray, kept: int, most: int) -> int:
    """Move up each further shape that is near no earlier one."""
    for index in range(kept, len(shapes)):
        apart = kept < most
        for earlier in range(index * apart):
            apart &= abs(centres[index] - centres[earlier]) > _APART * abs(poses[earlier])
        if apart:
            for point in range(shapes.shape[1]):
                shapes[kept, point] = shapes[index, point]
            kept += 1
    return kept
