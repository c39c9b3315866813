"""From a frame to its constellations: screen, refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.view import View
from gabormark.locate.objects.cascade import Look, Stage
from gabormark.locate.objects.layout import Layout
from gabormark.locate.objects.screen import Screen

_BLOCK = 64  # shapes described at once, which keeps their features in the cache
_MOST_VOTERS = 16
_AGREEMENT = 0.15  # radii, at every point
_TEMPERATURE = 2.5  # a shape that scores this much lower has 1/e of the vote


@dataclass(frozen=True, eq=False)
class Constellations:
    """Distinct shapes with their scores, best first, and the `others` that the search gave up on."""

    shapes: np.ndarray
    scores: np.ndarray
    others: np.ndarray


@dataclass(frozen=True, eq=False)
class Chain:
    """A finished shape's score is the last stage verifier's, which sees detail, plus that of `verifier`,
    whose `look` sees the whole object.
    """

    screen: Screen
    stages: tuple[Stage, ...]
    look: Look
    verifier: np.ndarray

    def __post_init__(self) -> None:
        if any(stage.look.layout.carry.shape != self.layout.carry.shape for stage in self.stages):
            raise ValueError("a chain's stages disagree about the shape")

    @property
    def layout(self) -> Layout:
        return self.look.layout

    def __call__(self, pyramid: Pyramid, least_score: float, fewest: int = 1) -> Constellations:
        """Every constellation that scores at least `least_score`, and the `fewest` best in any case."""
        view, shapes = View(pyramid), self.layout.placed(*self.screen(pyramid))
        peaks, scores, others = len(shapes), np.zeros(len(shapes), np.float32), []
        if not peaks:
            return Constellations(shapes, scores, shapes)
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
        shapes, scores = shapes[order], scores[order]
        distinct, kept = self._distinct(shapes, scores, least_score, fewest)
        return Constellations(distinct, scores[kept], np.concatenate([shapes, *reversed(others)]))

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
    votes = np.exp((scores - scores[0]) / _TEMPERATURE)
    agree = abs(shapes[:, None] - shapes).max(axis=2) <= _AGREEMENT * radius
    votes *= agree[(agree @ votes).argmax()]
    return (votes / votes.sum()) @ shapes


def _blocks(shapes: np.ndarray) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, len(shapes), _BLOCK)]
