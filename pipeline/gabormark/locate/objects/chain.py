"""From a frame to its constellations: screen, refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.stencil import Stencil
from gabormark.locate.objects.cascade import Stage, View, describe, frame_view
from gabormark.locate.objects.layout import Layout
from gabormark.locate.objects.screen import Screen

_BLOCK = 128  # shapes described at once, which keeps their features in the cache
_AGREEMENT = 0.12  # shapes this close to the best are the same answer, and are averaged


@dataclass(frozen=True, eq=False)
class Constellations:
    """Distinct shapes with their verifiers' scores, best first, and the `others` that the search gave up on."""

    shapes: np.ndarray
    scores: np.ndarray
    others: np.ndarray


@dataclass(frozen=True, eq=False)
class Chain:
    """`verifier` weighs the features that `stencil` gives at a finished shape."""

    layout: Layout
    screen: Screen
    stages: tuple[Stage, ...]
    stencil: Stencil
    verifier: np.ndarray

    def __call__(self, pyramid: Pyramid, least_score: float, fewest: int = 1) -> Constellations:
        """Every constellation that scores at least `least_score`, and no fewer than `fewest` if there are any."""
        view = frame_view(pyramid)
        centres, poses, _ = self.screen(pyramid)
        shapes = self.layout.placed(centres, poses)
        scores, others = np.zeros(len(shapes), np.float32), [shapes[:0]]
        if not len(shapes):
            return Constellations(shapes, scores, shapes)
        for stage in self.stages:
            shapes, verdicts = self._apply(stage, view, shapes)
            if stage.verifier is not None:
                order = np.argsort(-verdicts, kind="stable")
                count = max(ceil(stage.share * len(centres)), np.count_nonzero(verdicts > stage.threshold))
                others.append(shapes[order[count:]])
                shapes, scores = shapes[order[:count]], verdicts[order[:count]]
        scores = scores + np.concatenate(
            [describe(self.stencil, self.layout, view, block)[0] @ self.verifier for block in _blocks(shapes)]
        )
        order = np.argsort(-scores, kind="stable")
        shapes, scores = shapes[order], scores[order]
        distinct, kept = self._distinct(shapes, scores, least_score, fewest)
        return Constellations(distinct, scores[kept], np.concatenate([shapes, *reversed(others)]))

    def _apply(self, stage: Stage, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved, verdicts = np.empty_like(shapes), np.zeros(len(shapes), np.float32)
        for start in range(0, len(shapes), _BLOCK):
            block = slice(start, start + _BLOCK)
            features, poses = describe(stage.stencil, self.layout, view, shapes[block])
            moved[block] = stage.moved(shapes[block], features, poses)
            if stage.verifier is not None:
                verdicts[block] = features @ stage.verifier
        return moved, verdicts

    def _distinct(
        self, shapes: np.ndarray, scores: np.ndarray, least_score: float, fewest: int
    ) -> tuple[np.ndarray, list[int]]:
        """The best shape of each place. Two are in one place if the centre of either lies on the other."""
        centres, poses = self.layout.fit(shapes)
        left = np.arange(len(shapes))
        distinct: list[np.ndarray] = []
        kept: list[int] = []
        while len(left) and (scores[left[0]] >= least_score or len(kept) < fewest):
            best, offsets = left[0], centres[left] - centres[left[0]]
            same = self.layout.covers(offsets / poses[best]) | self.layout.covers(-offsets / poses[left])
            same[0] = True
            rivals = shapes[left[same]]
            agree = abs(rivals - shapes[best]).mean(axis=1) <= _AGREEMENT * abs(poses[best])
            distinct.append(rivals[agree].mean(axis=0))
            kept.append(best)
            left = left[~same]
        return np.array(distinct, np.complex64).reshape(-1, shapes.shape[1]), kept


def _blocks(shapes: np.ndarray) -> list[np.ndarray]:
    return [shapes[start : start + _BLOCK] for start in range(0, len(shapes), _BLOCK)]
