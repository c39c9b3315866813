"""Logistic regression for every fold at once, which reads the samples once a step instead of once a fold."""

from dataclasses import dataclass

import numpy as np

_FIRST_STEPS, _STEPS, _ROUNDS = 8, 18, 2
_STIFFER = 40
_SETTLED = 7.0
_CUTS = 0.5, 0.05  # quantiles of the positives' scores
_SEVERAL = 6
_BLOCK_BYTES = 550_000  # of features, which stay in a core's cache from the scores to the gradient


@dataclass(frozen=True, eq=False)
class Examples:
    """`features` is (N, D) and ends in a column of ones. A negative is `doubtful` if it comes from a frame
    that might hold an object which nobody labelled.
    """

    features: np.ndarray
    positive: np.ndarray
    folds: np.ndarray
    doubtful: np.ndarray

    @classmethod
    def of(
        cls, features: np.ndarray, positive: bool, fold: int, doubtful: bool | np.ndarray = False
    ) -> Examples:
        count = len(features)
        return cls(features, np.full(count, positive), np.full(count, fold), np.broadcast_to(doubtful, count))

    @classmethod
    def joined(cls, parts: list[Examples]) -> Examples:
        fields = "features", "positive", "folds", "doubtful"
        return cls(*(np.concatenate([getattr(part, field) for part in parts]) for field in fields))

    def held_out(self, weights: np.ndarray) -> np.ndarray:
        """Each sample's score by the model that did not learn from its fold."""
        return (self.features @ weights.T)[np.arange(len(self.folds)), self.folds]

    def lookalike(self, scores: np.ndarray) -> float:
        """The score above which a doubtful negative is taken for an object: that of a typical positive or,
        if several negatives pass even that, of a weak one.
        """
        if not self.doubtful.any():
            return np.inf
        typical, weak = np.quantile(scores[self.positive], _CUTS).tolist()
        return weak if (scores[self.doubtful] > typical).sum() >= _SEVERAL else typical


def fit_logistic(samples: Examples, folds: int, penalty: float) -> np.ndarray:
    """(folds + 1, D): a model without each fold, and last, one of all. The two classes weigh the same."""
    learns = samples.folds[:, None] != np.arange(folds + 1)
    weights = np.zeros((folds + 1, samples.features.shape[1]))
    # Some negatives may be objects that nobody labelled. A strongly penalised fit cannot learn them by
    # heart, so it shows which they are, and the later fits leave them out.
    weights = _minimise(samples, learns, _STIFFER * penalty, weights, _FIRST_STEPS)
    for _ in range(_ROUNDS):
        scores = samples.held_out(weights)
        believed = ~samples.doubtful | (scores <= samples.lookalike(scores))
        weights = _minimise(samples, learns & believed[:, None], penalty, weights, _STEPS)
    return weights


def _minimise(
    samples: Examples, learns: np.ndarray, penalty: float, start: np.ndarray, steps: int
) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import expit

    positive = samples.positive[:, None]
    counts = np.where(positive, (learns & positive).sum(axis=0), (learns & ~positive).sum(axis=0))
    shares = (learns / np.maximum(counts, 1)).astype(np.float32)
    signs = np.where(positive, -1, 1).astype(np.float32)
    # Examples that are far on the right side already would hardly count.
    near = (signs * (samples.features @ start.T.astype(np.float32))).max(axis=1) > -_SETTLED
    near |= not near.any()
    features, shares, signs = samples.features[near], shares[near], signs[near]
    mean = np.append(features[:, :-1].mean(axis=0), np.float32(0))
    features -= mean  # which the bias makes up for, and which speeds the descent tenfold
    penalties = np.append(np.full(len(mean) - 1, penalty), 1e-6)
    pulls, rows = shares * signs, max(1, _BLOCK_BYTES // features[0].nbytes)
    blocks = [slice(first, first + rows) for first in range(0, len(features), rows)]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        single = weights.astype(np.float32)
        margins, gradient = np.empty_like(shares), np.zeros_like(single)
        for block in blocks:
            margins[block] = np.maximum(signs[block] * (features[block] @ single.T), -30)
            gradient += (pulls[block] * expit(margins[block])).T @ features[block]
        total = (shares * np.logaddexp(0, margins)).sum(dtype=float) + (penalties * weights**2).sum() / 2
        return total, (gradient + penalties * weights).ravel()

    centred = np.column_stack([start[:, :-1], start[:, -1] + start @ mean]).ravel()
    options = {"maxiter": steps, "ftol": 1e-5}
    weights = minimize(loss, centred, jac=True, method="L-BFGS-B", options=options).x.reshape(start.shape)
    return np.column_stack([weights[:, :-1], weights[:, -1] - weights @ mean]).astype(np.float32)
