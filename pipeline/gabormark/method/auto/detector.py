"""From a frame to its constellations: screen, refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.appearance import Appearance
from gabormark.method.auto.cascade import Look, Stage
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.screen import Screen
from gabormark.method.auto.suppression import distinct, topped_up
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View

_BLOCK = 64  # shapes described at once, which keeps their features in the cache
_LANDMARKS_SAY = 0.05  # the weight of each one's log-likelihood ratio,
_MOST_SAY = 0.5  # until together they weigh this
_RATIO_LIMITS = -4.0, 16.0
_DOUBTFUL = -5.0, 15.0  # scores that earn a place a second look
_MOST_DOUBTFUL = 3
_RESTART_SHIFTS = np.array([0, 0, 0, 0.2, -0.2])  # in radii, along the object
_RESTART_SIZES = np.array([1, 1.15, 0.87, 1, 1])


class _Refined(NamedTuple):
    """Shapes, best first, with the screen's score of the peak that each came from."""

    scores: np.ndarray
    shapes: np.ndarray
    screened: np.ndarray


@dataclass(frozen=True, eq=False)
class Constellations:
    """The distinct ones that have `scores` come first, and best first. The search gave up on the rest.

    `points` are the landmarks, (N, landmarks), and the last three arrays are what `Appearance` says of them.
    """

    points: np.ndarray
    poses: np.ndarray
    scores: np.ndarray
    likelihood: np.ndarray
    ratio: np.ndarray
    has_contrast: np.ndarray


@dataclass(frozen=True, eq=False)
class Chain:
    """A constellation's score adds four opinions: the screen's; the last stage verifier's, which sees
    detail; that of `verifier`, whose `look` sees the whole object; and the landmarks' mixtures'.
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
        view, layout, (centres, poses, scores) = View(pyramid), self.layout, self.screen(pyramid)
        if not len(scores):
            nothing = np.empty((0, layout.landmarks), np.float32)
            return Constellations(
                nothing + 0j, poses.astype(np.complex64), scores, nothing, nothing, nothing > 0
            )
        say = min(_LANDMARKS_SAY * layout.landmarks, _MOST_SAY)
        least_verified, others = least_score - say * _RATIO_LIMITS[1], layout.placed(centres, poses)
        refined = self._refine(view, others, scores, len(others))
        shapes, best = distinct(layout, refined.shapes, refined.scores, least_verified, fewest)
        if doubtful := [at for at in best.tolist() if _DOUBTFUL[0] < refined.scores[at] < _DOUBTFUL[1]]:
            refined = self._look_again(view, refined, doubtful[:_MOST_DOUBTFUL], len(others))
            shapes, best = distinct(layout, refined.shapes, refined.scores, least_verified, fewest)
        shapes, scores = topped_up(layout, shapes, others, total), refined.scores.take(best)
        points, poses = shapes[:, : layout.landmarks].copy(), layout.fit(shapes)[1]
        looks = self.appearance(view, points, poses)
        scores += looks[1][: len(scores)].clip(*_RATIO_LIMITS).sum(axis=1) * (say / layout.landmarks)
        _sort(len(scores), scores, points, poses, *looks)
        return Constellations(points, poses, scores, *looks)

    def _look_again(self, view: View, refined: _Refined, doubtful: list[int], peaks: int) -> _Refined:
        """A shape that started far off may have stopped short. Start again where it ended, and around."""
        centres, poses = (own[:, None] for own in self.layout.fit(refined.shapes[doubtful]))
        shifts = _RESTART_SHIFTS / self.layout.box[1]
        starts = self.layout.placed((centres + poses * shifts).ravel(), (poses * _RESTART_SIZES).ravel())
        again = self._refine(
            view, starts, refined.screened[doubtful].repeat(len(shifts)), peaks * len(doubtful)
        )
        joined = _Refined(*map(np.concatenate, zip(refined, again, strict=True)))
        _sort(len(joined.scores), *joined)
        return joined

    def _refine(self, view: View, shapes: np.ndarray, screened: np.ndarray, peaks: int) -> _Refined:
        """Move and sort the shapes in place. Returns those that last through every stage."""
        alive = len(shapes)
        scores = np.zeros(alive, np.float32)
        for stage in self.stages:
            for block in _blocks(alive):
                shapes[block], features = stage(view, shapes[block])
                if stage.verifier is not None:
                    scores[block] = features @ stage.verifier
            if stage.verifier is not None:
                _sort(alive, scores, shapes, screened)
                passing = int(np.count_nonzero(scores[:alive] > stage.threshold))
                alive = min(alive, max(ceil(stage.share * peaks), passing))
        for block in _blocks(alive):
            scores[block] += self.look(view, shapes[block])[0] @ self.verifier + screened[block]
        _sort(alive, scores, shapes, screened)
        return _Refined(scores[:alive], shapes[:alive], screened[:alive])


def _sort(count: int, scores: np.ndarray, *others: np.ndarray) -> None:
    """Put the first rows in the order of their scores, best first."""
    order = (-scores[:count]).argsort(kind="stable")
    for values in scores, *others:
        values[:count] = values.take(order, axis=0)


def _blocks(count: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
