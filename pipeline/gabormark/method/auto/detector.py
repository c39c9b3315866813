"""From the screen's proposals to constellations: refine while pruning, verify, and keep each object once."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.appearance import Appearance
from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.network import NetworkVerifier
from gabormark.method.auto.screen import Proposals, Screen
from gabormark.method.auto.suppression import Suppression
from gabormark.method.gabor.view import View

_BLOCK = 64  # shapes described at once, which keeps their features in the cache
_KEPT_FOR_FEWEST = 3  # shapes that are not given up, for each constellation that is wanted in any case


class _Refined(NamedTuple):
    """`shapes`, (N, points), best first, with the screen's score of the peak that each came from."""

    scores: np.ndarray
    shapes: np.ndarray
    screen_scores: np.ndarray


class Constellations(NamedTuple):
    """Landmarks, (N, landmarks), best first. Those that the search gave up on score −∞."""

    scores: np.ndarray
    points: np.ndarray
    poses: np.ndarray


@dataclass(frozen=True)
class Restarts:
    """A shape that started far off may have stopped short, so refining starts again at and around it.

    This is done for the `most` best places whose linear score lies in the `doubtful` range, and whose full
    score is above `promising`, unless another shape has ended within `confirmed` radii at every point. Each
    new start is moved along the object by one of `shifts`, in radii, and enlarged by one of `sizes`.
    """

    doubtful: tuple[float, float] = (-6.0, 30.0)
    promising: float = -1.0
    confirmed: float = 0.05
    most: int = 2
    shifts: tuple[float, ...] = (0.0, 0.0, 0.0, 0.2, -0.2)
    sizes: tuple[float, ...] = (1.0, 1.15, 0.87, 1.0, 1.0)

    def doubtful_among(self, refined: _Refined, best: np.ndarray, scores: np.ndarray) -> list[int]:
        """`best` indexes each place's best shape, and `scores` are their full scores."""
        (low, high), shapes = self.doubtful, refined.shapes
        doubtful = [
            index
            for index in best[scores > self.promising].tolist()
            if low < refined.scores[index] < high
            and (abs(shapes - shapes[index]).max(axis=1) < self.confirmed * shapes[index].std()).sum() < 2
        ]
        return doubtful[: self.most]


@dataclass(frozen=True)
class ScoreTerms:
    """A constellation's score is `linear` times its linear score, plus the network's log odds, plus `ratio`
    times the mean of the landmarks' log-likelihood ratios, each held within `ratio_limits`.

    The last two cost most. So places are dropped if even `most_gain` from them would be too little, and all
    but the `most_places` best of those that fall short without them. From a linear score of `sure` up, the
    network is not asked, and counts as `sure_odds`.
    """

    linear: float = 0.2
    ratio: float = 0.0
    most_gain: float = 3.5
    most_places: int = 4
    sure: float = 18.0
    sure_odds: float = 4.5
    ratio_limits: tuple[float, float] = (-4.0, 16.0)


@dataclass(frozen=True, eq=False)
class Detector:
    """What finds one look of the object.

    A shape's linear score is the sum of the screen's; that of the last stage's verifier, which sees detail;
    and that of `verifier`, (features,), whose `descriptor` sees the whole object. It chooses the best shape
    in each place, and the `network` then says most about whether an object is there.
    """

    screen: Screen
    stages: tuple[Stage, ...]
    descriptor: Descriptor
    verifier: np.ndarray
    network: NetworkVerifier | None
    appearance: Appearance
    scoring: ScoreTerms = ScoreTerms()
    restarts: Restarts = Restarts()
    suppression: Suppression = field(default_factory=Suppression)

    def __post_init__(self) -> None:
        if any(stage.descriptor.layout.carry.shape != self.layout.carry.shape for stage in self.stages):
            raise ValueError("a detector's stages disagree about the shape")

    @property
    def layout(self) -> Layout:
        return self.descriptor.layout

    def __call__(
        self, view: View, proposals: Proposals, least_score: float, fewest: int = 1, total: int = 0
    ) -> Constellations:
        """Every constellation that may score `least_score`, and the `fewest` best in any case. Shapes from
        other places make the number up to `total`.
        """
        layout, tried = self.layout, self.layout.placed(proposals.centres, proposals.poses)
        refined = self._refine(view, tried, proposals.scores, len(tried), _KEPT_FOR_FEWEST * fewest)
        shapes, best = self._places(refined, least_score, fewest)
        scores = self._scores(view, shapes, refined.scores[best])
        if doubtful := self.restarts.doubtful_among(refined, best, scores):
            refined = self._restart(view, refined, doubtful, len(tried))
            shapes, best = self._places(refined, least_score, fewest)
            scores = self._scores(view, shapes, refined.scores[best])
        _sort(len(scores), scores, shapes)
        return self._constellations(self.suppression.with_runners_up(layout, shapes, tried, total), scores)

    def follow(self, view: View, points: np.ndarray) -> Constellations:
        """A constellation for each of the expected ones, (N, landmarks), in their order."""
        shapes = self.layout.placed(*self.layout.fit((points @ self.layout.carry).astype(np.complex64)))
        for stage in self.stages:
            shapes, features = stage(view, shapes)
            if stage.verifier is not None:
                scores = features @ stage.verifier
        # No peak led here, so the screen counts as it would for a weak object.
        scores += self.descriptor(view, shapes)[0] @ self.verifier + self.screen.threshold
        return self._constellations(shapes, self._scores(view, shapes, scores))

    def _places(self, refined: _Refined, least_score: float, fewest: int) -> tuple[np.ndarray, np.ndarray]:
        """The shape of each place that is worth scoring in full, and the index of its best refined one."""
        scoring = self.scoring
        least = (least_score - scoring.most_gain) / scoring.linear
        shapes, best = self.suppression(self.layout, refined.shapes, refined.scores, least, fewest)
        sure = int(np.count_nonzero(scoring.linear * refined.scores.take(best) > max(least_score, 0)))
        count = max(fewest, sure + scoring.most_places)
        return shapes[:count], best[:count]

    def _scores(self, view: View, shapes: np.ndarray, linear_scores: np.ndarray) -> np.ndarray:
        scoring, layout = self.scoring, self.layout
        scores = scoring.linear * linear_scores
        if self.network:
            odds, unsure = np.full_like(scores, scoring.sure_odds), linear_scores < scoring.sure
            if unsure.any():
                odds[unsure] = self.network(view, layout, shapes[unsure])
            scores += odds
        if scoring.ratio and len(shapes):
            ratios = self.appearance(view, shapes[:, : layout.landmarks], layout.fit(shapes)[1])[1]
            scores += scoring.ratio * ratios.clip(*scoring.ratio_limits).mean(axis=1)
        return scores

    def _constellations(self, shapes: np.ndarray, scores: np.ndarray) -> Constellations:
        """The first of the shapes have the `scores`."""
        padded = np.full(len(shapes), -np.inf, np.float32)
        padded[: len(scores)] = scores
        return Constellations(padded, shapes[:, : self.layout.landmarks].copy(), self.layout.fit(shapes)[1])

    def _restart(self, view: View, refined: _Refined, doubtful: list[int], peaks: int) -> _Refined:
        centres, poses = (fitted[:, None] for fitted in self.layout.fit(refined.shapes[doubtful]))
        shifts = np.array(self.restarts.shifts) / self.layout.box.levelling
        starts = self.layout.placed((centres + poses * shifts).ravel(), (poses * self.restarts.sizes).ravel())
        screen_scores = refined.screen_scores[doubtful].repeat(len(shifts))
        again = self._refine(view, starts, screen_scores, peaks * len(doubtful))
        joined = _Refined(*map(np.concatenate, zip(refined, again, strict=True)))
        _sort(len(joined.scores), *joined)
        return joined

    def _refine(
        self, view: View, shapes: np.ndarray, screen_scores: np.ndarray, peaks: int, fewest: int = 0
    ) -> _Refined:
        """Move and sort the shapes in place. Returns those that last through every stage."""
        alive = len(shapes)
        scores = np.zeros(alive, np.float32)
        for stage in self.stages:
            for block in _blocks(alive):
                shapes[block], features = stage(view, shapes[block])
                if stage.verifier is not None:
                    scores[block] = features @ stage.verifier
            if stage.verifier is not None and alive:
                _sort(alive, scores, shapes, screen_scores)
                alive = stage.survivors(scores[:alive], peaks, fewest)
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
