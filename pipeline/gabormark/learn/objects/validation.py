"""Each frame is searched by the chain that never saw it. That gives the calibration and the accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.learn.objects.batches import Batch, Frame
from gabormark.learn.objects.scenes import clutter_scene
from gabormark.learn.workspace import ReadGrey, Workspace
from gabormark.locate.findings import CANDIDATE, OBJECT, Findings
from gabormark.locate.objects.chain import Chain
from gabormark.locate.objects.model import Calibration

_ON_THE_OBJECT = 0.5  # radii from the label, for half of the landmarks
_CLUTTER_FRAMES = 40
_LOOKALIKE = 0.15  # a mistake that outscores this share of the objects may be an unlabelled one
_TAIL = 0.015
_MARGIN_SHARE = 0.35
_WIDEST_MARGIN = 2.2  # in score
_THRESHOLDS = 0.2, 0.8


@dataclass(frozen=True, eq=False)
class Trial:
    """A frame's best constellations: their landmarks, their scores, and each one's labelled object, or −1."""

    frame: Frame
    points: np.ndarray
    scores: np.ndarray
    matches: np.ndarray

    def findings(self, least_score: float) -> Findings:
        """As much of what `find` would give as measuring takes."""
        count = int((self.scores >= least_score).sum())
        table = np.zeros(self.points.T.shape, CANDIDATE)
        table["landmark"], table["rank"] = np.indices(table.shape) + np.array([0, 1])[:, None, None]
        table["x"], table["y"] = self.points.T.real, self.points.T.imag
        table["object"][:, :count] = table["rank"][:, :count]
        objects = np.zeros(count, OBJECT)
        objects["object"] = np.arange(1, count + 1)
        return Findings(table.ravel(), objects)


def run_trials(
    chains: Sequence[Chain], batches: Sequence[Batch], seed: int, workspace: Workspace
) -> tuple[list[Trial], list[float]]:
    """A trial of each image, in their order, and the best score in each of some frames of clutter."""
    jobs = [(batch, chains[batch.fold]) for batch in batches]
    arguments = _CLUTTER_FRAMES / len(batches), seed, workspace.read_grey
    results = list(workspace.map(_try_batch, jobs, *arguments, description="Cross-validating"))
    trials = sorted((trial for own, _ in results for trial in own), key=lambda trial: trial.frame.index)
    return trials, [score for _, scores in results for score in scores]


def calibrate(trials: Sequence[Trial], in_clutter: Sequence[float]) -> Calibration:
    """Platt's method, on each object found and on each frame's best mistake. The threshold lies between
    the worst of the objects and the best of the mistakes.
    """
    from sklearn.linear_model import LogisticRegression

    right = np.concatenate([trial.scores[trial.matches >= 0] for trial in trials])
    if not len(right):
        return Calibration(1.0, 0.0, 0.5)
    lookalike = np.quantile(right, _LOOKALIKE)
    mistakes = [
        trial.scores[(trial.matches < 0) & ((trial.scores < lookalike) | (len(trial.frame.shapes) == 0))][:1]
        for trial in trials
    ]
    wrong = np.concatenate([*mistakes, in_clutter])
    scores = np.concatenate([right, wrong])
    targets = np.repeat([(len(right) + 1) / (len(right) + 2), 1 / (len(wrong) + 2)], [len(right), len(wrong)])
    fit = LogisticRegression(C=1e4).fit(
        np.tile(scores, 2)[:, None], np.repeat([1, 0], len(scores)), np.concatenate([targets, 1 - targets])
    )
    platt = Calibration(max(float(fit.coef_[0, 0]), 0.05), float(fit.intercept_[0]), 0.5)
    # Nearer the mistakes, since new objects differ from the labelled ones more than those do from each other.
    worst_mistake = max(np.quantile(own, 1 - _TAIL) for own in (wrong, in_clutter) if len(own))
    gap = np.quantile(right, _TAIL) - worst_mistake
    least = worst_mistake + min(_MARGIN_SHARE * gap, _WIDEST_MARGIN)
    return replace(platt, threshold=float(platt(np.asarray(least)).clip(*_THRESHOLDS)))


def _try_batch(
    job: tuple[Batch, Chain], clutter: float, seed: int, read_grey: ReadGrey
) -> tuple[list[Trial], list[float]]:
    batch, chain = job
    trials = [_try_frame(frame, chain, Pyramid.of(read_grey(frame.location))) for frame in batch.frames]
    random = np.random.default_rng([seed, batch.number])
    scenes = (clutter_scene(chain.screen.window, random) for _ in range(ceil(clutter)))
    found = (
        replace(chain, screen=replace(chain.screen, window=scene.window))(scene.pyramid, np.inf)
        for scene in scenes
    )
    return trials, [score for constellations in found for score in constellations.scores[:1].tolist()]


def _try_frame(frame: Frame, chain: Chain, pyramid: Pyramid) -> Trial:
    found = chain(pyramid, np.inf, fewest=len(frame.shapes) + 3)
    shapes = found.shapes
    points, matches = shapes[:, : chain.layout.landmarks], np.full(len(shapes), -1)
    distances = np.median(abs(points[:, None] - frame.shapes), axis=2) / abs(frame.poses)
    # A constellation that lies on a wrong or partial label still belongs to it.
    shifts = abs(points.mean(axis=1)[:, None] - frame.centres) / abs(chain.layout.fit(shapes)[1][:, None])
    distances = np.where(frame.usable, distances, shifts / 2)
    for index, row in enumerate(distances):
        if row.min(initial=np.inf) <= _ON_THE_OBJECT:
            matches[index] = row.argmin()
            distances[:, matches[index]] = np.inf
    return Trial(frame, points, found.scores, matches)
