"""Logistic regression for every fold at once, which reads the samples once a step instead of once a fold."""

from dataclasses import dataclass

import numpy as np

NO_FOLD = -1  # for samples that every model may learn from

_STEPS = (8, 18)  # of each round
_SETTLED = 7.0
_LOOKALIKE_ROUNDS = 3
_LOOKALIKE = 0.35  # a negative that outscores this share of the positives is taken for an unlabelled object


@dataclass(frozen=True, eq=False)
class Samples:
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
    ) -> "Samples":
        count = len(features)
        return cls(features, np.full(count, positive), np.full(count, fold), np.broadcast_to(doubtful, count))

    @classmethod
    def joined(cls, parts: list["Samples"]) -> "Samples":
        fields = "features", "positive", "folds", "doubtful"
        return cls(*(np.concatenate([getattr(part, field) for part in parts]) for field in fields))

    def held_out(self, weights: np.ndarray) -> np.ndarray:
        """Each sample's score by the model that did not learn from its fold."""
        return (self.features @ weights.T)[np.arange(len(self.folds)), self.folds]


def fit_logistic(samples: Samples, folds: int, penalty: float) -> np.ndarray:
    """(folds + 1, D): a model without each fold, and last, one of all. The two classes weigh the same."""
    learns = samples.folds[:, None] != np.arange(folds + 1)
    weights = np.zeros((folds + 1, samples.features.shape[1]))
    for steps in _STEPS:
        weights = _minimise(samples, learns, penalty, weights, steps)
    for _ in range(_LOOKALIKE_ROUNDS * int(samples.doubtful.any())):
        scores = samples.held_out(weights)
        lookalikes = samples.doubtful & (scores > np.quantile(scores[samples.positive], _LOOKALIKE))
        if not (lookalikes & learns[:, -1]).any():
            break
        learns &= ~lookalikes[:, None]
        weights = _minimise(samples, learns, penalty, weights, _STEPS[-1])
    return weights


def _minimise(
    samples: Samples, learns: np.ndarray, penalty: float, start: np.ndarray, steps: int
) -> np.ndarray:
    from scipy.optimize import minimize
    from scipy.special import expit

    positive = samples.positive[:, None]
    counts = np.where(positive, (learns & positive).sum(axis=0), (learns & ~positive).sum(axis=0))
    shares = (learns / np.maximum(counts, 1)).astype(np.float32)
    signs = np.where(positive, -1, 1).astype(np.float32)
    # Samples that are far on the right side already would hardly count.
    near = (signs * (samples.features @ start.T.astype(np.float32))).max(axis=1) > -_SETTLED
    near |= not near.any()
    features, shares, signs = samples.features[near], shares[near], signs[near]
    mean = np.append(features[:, :-1].mean(axis=0), np.float32(0))
    features -= mean  # which the bias makes up for, and which speeds the descent tenfold
    penalties = np.append(np.full(len(mean) - 1, penalty), 1e-6)

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(start.shape)
        margins = (signs * (features @ weights.T.astype(np.float32))).clip(min=-30)
        gradient = (shares * signs * expit(margins)).T @ features + penalties * weights
        total = (shares * np.logaddexp(0, margins)).sum(dtype=float) + (penalties * weights**2).sum() / 2
        return total, gradient.ravel()

    centred = np.column_stack([start[:, :-1], start[:, -1] + start @ mean]).ravel()
    options = {"maxiter": steps, "ftol": 1e-5}
    weights = minimize(loss, centred, jac=True, method="L-BFGS-B", options=options).x.reshape(start.shape)
    return np.column_stack([weights[:, :-1], weights[:, -1] - weights @ mean]).astype(np.float32)
