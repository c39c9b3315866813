"""From a frame to its constellations: screen, refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.view import View
from gabormark.locate.objects.appearance import Appearance
from gabormark.locate.objects.cascade import Look, Stage
from gabormark.locate.objects.layout import Layout
from gabormark.locate.objects.screen import Screen

_BLOCK = 64  # shapes described at once, which keeps their features in the cache
_APART = 0.2  # radii between the centres of shapes that offer different candidates
_LANDMARKS_SAY = 0.05  # the weight of each one's log-likelihood ratio,
_MOST_SAY = 0.5  # until together they weigh this
_RATIO_LIMITS = -4.0, 16.0
_MOST_VOTERS = 16
_AGREEMENT = 0.15  # radii, at every point
_TEMPERATURE = 2.5  # a shape that scores this much lower has 1/e of the vote


@dataclass(frozen=True, eq=False)
class Constellations:
    """`shapes` starts with the distinct ones that have `scores`, best first. The rest are shapes that the
    search gave up on. The other arrays are (shapes, landmarks), as `Appearance` gives them.
    """

    shapes: np.ndarray
    scores: np.ndarray
    likelihood: np.ndarray
    ratio: np.ndarray
    has_contrast: np.ndarray


@dataclass(frozen=True, eq=False)
class Chain:
    """A constellation's score adds three opinions: the last stage verifier's, which sees detail; that of
    `verifier`, whose `look` sees the whole object; and the landmarks' mixtures'.
    """

    screen: Screen
    stages: tuple[Stage, ...]
    look: Look
    verifier: np.ndarray
    appearance: Appearance

    def __post_init__(self) -> None:
        if any(stage.look.layout.carry.shape != self.layout.carry.shape for stage in self.stages):
            raise ValueError("a chain's stages disagree about the shape")

    @property
    def layout(self) -> Layout:
        return self.look.layout

    def __call__(
        self, pyramid: Pyramid, least_score: float, fewest: int = 1, total: int = 0
    ) -> Constellations:
        """Every constellation that may score `least_score`, and the `fewest` best in any case. Shapes from
        other places make the number up to `total`.
        """
        view, shapes = View(pyramid), self.layout.placed(*self.screen(pyramid))
        if not len(shapes):
            return Constellations(shapes, np.empty(0), *np.empty((3, 0, self.layout.landmarks)))
        shapes, scores, others = self._refine(view, shapes)
        say = min(_LANDMARKS_SAY * self.layout.landmarks, _MOST_SAY)
        least_verified = least_score - say * _RATIO_LIMITS[1]
        distinct, kept = self._distinct(shapes, scores, least_verified, fewest)
        shapes = self._topped_up(distinct, others, total)
        points, poses = shapes[:, : self.layout.landmarks], self.layout.fit(shapes)[1]
        looks = self.appearance(view, points, poses)
        ratios = looks[1][: len(kept)].clip(*_RATIO_LIMITS).sum(axis=1)
        scores = scores[kept] + ratios * (say / points.shape[1])
        order = np.arange(len(shapes))
        order[: len(kept)] = (-scores).argsort(kind="stable")
        return Constellations(shapes[order], scores[order[: len(kept)]], *(own[order] for own in looks))

    def _refine(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shapes that last through every stage and their scores, best first, and then all the shapes."""
        peaks, scores, others = len(shapes), np.zeros(len(shapes), np.float32), []
        for stage in self.stages:
            verdicts = np.empty(len(shapes), np.float32)
            for block in _blocks(shapes):
                shapes[block], features = stage(view, shapes[block])
                if stage.verifier is not None:
                    verdicts[block] = features @ stage.verifier
            if stage.verifier is not None:
                order = (-verdicts).argsort(kind="stable")
                count = max(ceil(stage.share * peaks), np.count_nonzero(verdicts > stage.threshold))
                others.append(shapes[order[count:]])
                shapes, scores = shapes[order[:count]], verdicts[order[:count]]
        for block in _blocks(shapes):
            scores[block] += self.look(view, shapes[block])[0] @ self.verifier
        order = (-scores).argsort(kind="stable")
        return shapes[order], scores[order], np.concatenate([shapes[order], *reversed(others)])

    def _topped_up(self, shapes: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
        if len(shapes) >= count:
            return shapes
        joined = np.concatenate([shapes, others[: 4 * count]])
        centres, poses = self.layout.fit(joined)
        near = abs(centres[:, None] - centres) <= _APART * abs(poses)
        first = near.argmax(axis=1) == np.arange(len(joined))
        first[: len(shapes)] = True
        return joined[first][:count]

    def _distinct(
        self, shapes: np.ndarray, scores: np.ndarray, least_score: float, fewest: int
    ) -> tuple[np.ndarray, list[int]]:
        """One shape for each place. Two are in one place if the centre of either lies on the other."""
        centres, poses = self.layout.fit(shapes)
        left = np.arange(len(shapes))
        distinct: list[np.ndarray] = []
        kept: list[int] = []
        while len(left) and (scores[left[0]] >= least_score or len(kept) < fewest):
            best, offsets = left[0], centres[left] - centres[left[0]]
            same = self.layout.covers(offsets / poses[best]) | self.layout.covers(-offsets / poses[left])
            same[0] = True
            voters = left[same][:_MOST_VOTERS]
            distinct.append(_consensus(shapes[voters], scores[voters], abs(poses[best])))
            kept.append(best)
            left = left[~same]
        return np.array(distinct, np.complex64).reshape(-1, shapes.shape[1]), kept


def _consensus(shapes: np.ndarray, scores: np.ndarray, radius: float) -> np.ndarray:
    """An object is found from several peaks. Average the group of them that agrees and scores best."""
    if len(shapes) == 1:
        return shapes[0]
    votes = np.exp((scores - scores[0]) / _TEMPERATURE)
    agree = abs(shapes[:, None] - shapes).max(axis=2) <= _AGREEMENT * radius
    votes *= agree[(agree @ votes).argmax()]
    return (votes / votes.sum()) @ shapes


def _blocks(shapes: np.ndarray) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, len(shapes), _BLOCK)]
