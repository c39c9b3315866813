"""Fitting a mixture with a given number of components by expectation maximisation."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from gabormark.method.mixtures.mixture import Mixture, as_real, energy, log_sum_exp

TOLERANCE = 1e-3
ITERATIONS = 100


@dataclass(frozen=True)
class Regulariser:
    """Turns a sample covariance S into (1 − shrinkage) S + (shrinkage · tr(S) / D + ridge) I."""

    shrinkage: float
    ridge: float

    @classmethod
    def for_jets(cls, jets: np.ndarray, shrinkage: float) -> Regulariser:
        """The ridge is just enough to keep a singular covariance invertible in the jets' precision."""
        variance = float(energy(jets - jets.mean(axis=0)).mean()) / jets.shape[1]
        return cls(shrinkage, max(variance, 1e-6) * 100 * float(np.finfo(jets.dtype).eps) + 1e-9 * variance)

    def gaussian(self, jets: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of jets, (N, D), weighted by shares, (N,)."""
        kept = shares > 1e-6 * shares.max()
        jets, shares = jets[kept], (shares[kept] / shares[kept].sum()).astype(jets.real.dtype)
        mean = shares @ jets
        spread = (jets - mean) * np.sqrt(shares)[:, None]
        double = np.result_type(jets, np.float64)
        sample = (spread.T @ spread.conj()).astype(double)
        sphere = self.shrinkage * np.trace(sample).real / len(mean) + self.ridge
        covariance = (1 - self.shrinkage) * (sample + sample.conj().T) / 2 + sphere * np.eye(len(mean))
        return mean.astype(double), covariance


def fit_em(
    jets: np.ndarray,
    components: int,
    *,
    shrinkage: float = 0.0,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    iterations: int = ITERATIONS,
) -> Mixture:
    """Fit jets, (N, D), from a k-means start. Single precision jets take half the time.

    It stops when a jet's mean log-likelihood gains less than `tolerance`. A component that no jet
    belongs to is dropped.
    """
    regulariser = Regulariser.for_jets(jets, shrinkage)
    start = kmeans_start(jets, components, regulariser, seed)
    return start if components == 1 else converge(jets, start, regulariser, tolerance, iterations)[0]


def kmeans_start(jets: np.ndarray, components: int, regulariser: Regulariser, seed: int) -> Mixture:
    clusters = kmeans(jets, components, seed)
    return maximise(jets, (clusters == np.arange(components)[:, None]).astype(float), regulariser)


def kmeans(jets: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Each jet's cluster. Too few distinct jets leave some clusters empty."""
    if count == 1:
        return np.zeros(len(jets), int)
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return KMeans(min(count, len(jets)), max_iter=20, random_state=seed).fit_predict(as_real(jets))


def converge(
    jets: np.ndarray, start: Mixture, regulariser: Regulariser, tolerance: float, iterations: int
) -> tuple[Mixture, float]:
    """The mixture at which EM settles, and its mean log-likelihood."""
    best, best_likelihood = start, -np.inf
    for mixture, likelihood in islice(em_steps(jets, start, regulariser), iterations + 1):
        gain = likelihood - best_likelihood
        if gain > 0:
            best, best_likelihood = mixture, likelihood
        if gain < tolerance:
            break
    return best, best_likelihood


def em_steps(jets: np.ndarray, mixture: Mixture, regulariser: Regulariser) -> Iterator[tuple[Mixture, float]]:
    """The start and every mixture after it, each with its mean log-likelihood."""
    while True:
        shares, log_density = expect(mixture.log_components(jets))
        yield mixture, float(log_density.mean())
        mixture = maximise(jets, shares, regulariser)


def expect(log_components: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each component's share of each jet, (components, N), and each jet's log-density."""
    log_density = log_sum_exp(log_components)
    return np.exp(log_components - log_density), log_density


def maximise(jets: np.ndarray, shares: np.ndarray, regulariser: Regulariser) -> Mixture:
    shares = shares[shares.sum(axis=1) > 1e-6]
    means, covariances = zip(*(regulariser.gaussian(jets, share) for share in shares), strict=True)
    return Mixture(shares.sum(axis=1) / shares.sum(), np.stack(means), np.stack(covariances))
