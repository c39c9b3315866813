"""From a frame to its constellations: screen, refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass, field
from math import ceil
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.appearance import Appearance
from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.screen import Screen
from gabormark.method.auto.suppression import Suppression
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View

_BLOCK = 64  # shapes described at once, which keeps their features in the cache


class _Refined(NamedTuple):
    """`shapes`, (N, points), best first, with the screen's score of the peak that each came from."""

    scores: np.ndarray
    shapes: np.ndarray
    screen_scores: np.ndarray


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


@dataclass(frozen=True)
class Restarts:
    """A shape that started far off may have stopped short, so refining starts again at and around it.

    This is done for the `most` best places whose score lies in the `doubtful` range. Each new start is
    moved along the object by one of `shifts`, in radii, and enlarged by the matching one of `sizes`.
    """

    doubtful: tuple[float, float] = (-5.0, 15.0)
    most: int = 3
    shifts: tuple[float, ...] = (0.0, 0.0, 0.0, 0.2, -0.2)
    sizes: tuple[float, ...] = (1.0, 1.15, 0.87, 1.0, 1.0)


@dataclass(frozen=True, eq=False)
class Detector:
    """A constellation's score is the sum of four terms:

    the screen's score; that of the last stage's verifier, which sees detail; that of `verifier`,
    (features,), whose `descriptor` sees the whole object; and `ratio_weight` times the mean of the
    landmarks' log-likelihood ratios, each held within `ratio_limits`.
    """

    screen: Screen
    stages: tuple[Stage, ...]
    descriptor: Descriptor
    verifier: np.ndarray
    appearance: Appearance
    ratio_weight: float
    ratio_limits: tuple[float, float] = (-4.0, 16.0)
    restarts: Restarts = Restarts()
    suppression: Suppression = field(default_factory=Suppression)

    def __post_init__(self) -> None:
        if any(stage.descriptor.layout.carry.shape != self.layout.carry.shape for stage in self.stages):
            raise ValueError("a detector's stages disagree about the shape")

    @property
    def layout(self) -> Layout:
        return self.descriptor.layout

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
        least_verified = least_score - self.ratio_weight * self.ratio_limits[1]
        tried = layout.placed(centres, poses)
        refined = self._refine(view, tried, scores, len(tried))
        shapes, best = self.suppression(layout, refined.shapes, refined.scores, least_verified, fewest)
        low, high = self.restarts.doubtful
        if doubtful := [index for index in best.tolist() if low < refined.scores[index] < high]:
            refined = self._restart(view, refined, doubtful[: self.restarts.most], len(tried))
            shapes, best = self.suppression(layout, refined.shapes, refined.scores, least_verified, fewest)
        shapes = self.suppression.with_runners_up(layout, shapes, tried, total)
        points, poses = shapes[:, : layout.landmarks].copy(), layout.fit(shapes)[1]
        likelihood, ratio, has_contrast = self.appearance(view, points, poses)
        ratios = ratio[: len(best)].clip(*self.ratio_limits).sum(axis=1)
        scores = refined.scores.take(best) + ratios * (self.ratio_weight / layout.landmarks)
        _sort(len(scores), scores, points, poses, likelihood, ratio, has_contrast)
        return Constellations(points, poses, scores, likelihood, ratio, has_contrast)

    def _restart(self, view: View, refined: _Refined, doubtful: list[int], peaks: int) -> _Refined:
        centres, poses = (fitted[:, None] for fitted in self.layout.fit(refined.shapes[doubtful]))
        shifts = np.array(self.restarts.shifts) / self.layout.box.levelling
        starts = self.layout.placed((centres + poses * shifts).ravel(), (poses * self.restarts.sizes).ravel())
        screen_scores = refined.screen_scores[doubtful].repeat(len(shifts))
        again = self._refine(view, starts, screen_scores, peaks * len(doubtful))
        joined = _Refined(*map(np.concatenate, zip(refined, again, strict=True)))
        _sort(len(joined.scores), *joined)
        return joined

    def _refine(self, view: View, shapes: np.ndarray, screen_scores: np.ndarray, peaks: int) -> _Refined:
        """Move and sort the shapes in place. Returns those that last through every stage."""
        alive = len(shapes)
        scores = np.zeros(alive, np.float32)
        for stage in self.stages:
            for block in _blocks(alive):
                shapes[block], features = stage(view, shapes[block])
                if stage.verifier is not None:
                    scores[block] = features @ stage.verifier
            if stage.verifier is not None:
                _sort(alive, scores, shapes, screen_scores)
                passing = int(np.count_nonzero(scores[:alive] > stage.threshold))
                alive = min(alive, max(ceil(stage.share * peaks), passing))
        for block in _blocks(alive):
            scores[block] += self.descriptor(view, shapes[block])[0] @ self.verifier + screen_scores[block]
        _sort(alive, scores, shapes, screen_scores)
        return _Refined(scores[:alive], shapes[:alive], screen_scores[:alive])


def _sort(count: int, scores: np.ndarray, *others: np.ndarray) -> None:
    """Put the first rows in the order of their scores, best first."""
    order = (-scores[:count]).argsort(kind="stable")
    for values in scores, *others:
        values[:count] = values.take(order, axis=0)


def _blocks(count: int) -> list[slice]:
    return [slice(start, min(start + _BLOCK, count)) for start in range(0, count, _BLOCK)]
