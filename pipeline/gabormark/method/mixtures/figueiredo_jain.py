"""Fitting a mixture, and its number of components, by least message length (Figueiredo and Jain, 2002)."""

import numpy as np

from gabormark.method.mixtures.em import ITERATIONS, TOLERANCE, Regulariser, expect, kmeans_start
from gabormark.method.mixtures.mixture import Mixture, log_sum_exp


def fit_figueiredo_jain(
    jets: np.ndarray,
    components: int,
    *,
    shrinkage: float = 0.0,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    iterations: int = ITERATIONS,
    observations: float | None = None,
) -> Mixture:
    """Fit jets, (N, D), with at most `components`, and always at least one.

    `observations` is how many independent ones the jets amount to, where some are copies of others.
    """
    observations = observations or len(jets)
    supported = int(observations / (free_parameters(jets) / 2))
    regulariser = Regulariser.for_jets(jets, shrinkage)
    mixture = kmeans_start(jets, max(1, min(components, supported)), regulariser, seed)
    if len(mixture.weights) == 1:
        return mixture
    settled = []
    while True:
        mixture, length = _settle(jets, mixture, regulariser, observations, tolerance, iterations)
        settled.append((length, mixture))
        if len(mixture.weights) == 1:
            return min(settled, key=lambda entry: entry[0])[1]
        weights = np.where(np.arange(len(mixture.weights)) == mixture.weights.argmin(), 0, mixture.weights)
        mixture = _living(weights, mixture.means, mixture.covariances)


def free_parameters(jets: np.ndarray) -> int:
    """The real numbers in one component's mean and covariance."""
    size = jets.shape[1]
    return 2 * size + size**2 if np.iscomplexobj(jets) else size + size * (size + 1) // 2


def _settle(
    jets: np.ndarray,
    mixture: Mixture,
    regulariser: Regulariser,
    observations: float,
    tolerance: float,
    iterations: int,
) -> tuple[Mixture, float]:
    """Sweep until the message stops shortening. Returns the mixture and its message length."""
    length = np.inf
    for _ in range(iterations):
        count, previous = len(mixture.weights), length
        mixture, likelihood = _sweep(jets, mixture, regulariser, observations)
        length = _cost(mixture.weights, free_parameters(jets), observations) - observations * likelihood
        if len(mixture.weights) == count and abs(previous - length) < tolerance * observations:
            break
    return mixture, length


def _sweep(
    jets: np.ndarray, mixture: Mixture, regulariser: Regulariser, observations: float
) -> tuple[Mixture, float]:
    """Update one component at a time, so that the jets of one that dies can save the next."""
    weights, means, covariances = mixture.weights.copy(), mixture.means.copy(), mixture.covariances.copy()
    log_densities = mixture.log_components(jets) - np.log(weights)[:, None]
    for index in range(len(weights)):
        shares, _ = expect(_weighted(log_densities, weights))
        support = np.maximum(shares.mean(axis=1) * observations - free_parameters(jets) / 2, 0)
        if np.count_nonzero(weights) > 1:
            weights[index] = support[index] / support.sum() if support[index] else 0
            weights /= weights.sum()
        if weights[index]:
            means[index], covariances[index] = regulariser.gaussian(jets, shares[index])
            alone = Mixture(np.ones(1), means[index, None], covariances[index, None])
            log_densities[index] = alone.log_density(jets)
    return _living(weights, means, covariances), float(log_sum_exp(_weighted(log_densities, weights)).mean())


def _weighted(log_densities: np.ndarray, weights: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return log_densities + np.log(weights)[:, None]


def _living(weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> Mixture:
    alive = weights > 0
    return Mixture(weights[alive] / weights.sum(), means[alive], covariances[alive])


def _cost(weights: np.ndarray, parameters: int, observations: float) -> float:
    """The part of the message that describes the mixture."""
    return parameters / 2 * np.log(weights).sum() + (parameters + 1) / 2 * len(weights) * np.log(observations)
