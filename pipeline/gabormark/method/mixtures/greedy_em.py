"""Fitting a mixture by inserting one component at a time (Verbeek, Vlassis and Kröse, 2003)."""

from collections.abc import Iterator

import numpy as np

from gabormark.method.mixtures.em import ITERATIONS, TOLERANCE, Regulariser, converge, kmeans_start
from gabormark.method.mixtures.figueiredo_jain import free_parameters
from gabormark.method.mixtures.mixture import Mixture, energy

_PAIRS = 4  # tried for each component
_PARTIAL_STEPS = 5


def fit_greedy_em(
    jets: np.ndarray,
    components: int,
    *,
    shrinkage: float = 0.0,
    seed: int = 0,
    tolerance: float = TOLERANCE,
    iterations: int = ITERATIONS,
) -> Mixture:
    """Fit jets, (N, D), with at most `components`.

    Any new component raises the likelihood by chance, so it counts as a gain only past the price
    that the Bayesian information criterion puts on its parameters.
    """
    regulariser, random = Regulariser.for_jets(jets, shrinkage), np.random.default_rng(seed)
    price = (free_parameters(jets) + 1) / 2 * np.log(len(jets)) / len(jets)
    mixture = kmeans_start(jets, 1, regulariser, seed)
    likelihood = float(mixture.log_density(jets).mean())
    for _ in range(components - 1):
        insertions = list(_insertions(jets, mixture, regulariser, random))
        if not insertions:
            break
        start = max(insertions, key=lambda insertion: insertion[0])[1]
        grown, grown_likelihood = converge(jets, start, regulariser, tolerance, iterations)
        if grown_likelihood - likelihood <= price:
            break
        mixture, likelihood = grown, grown_likelihood
    return mixture


def _insertions(
    jets: np.ndarray, mixture: Mixture, regulariser: Regulariser, random: np.random.Generator
) -> Iterator[tuple[float, Mixture]]:
    """Split each component's jets around random pairs of them. Each half is a candidate."""
    nearest = mixture.log_components(jets).argmax(axis=0)
    for component in range(len(mixture.weights)):
        members = jets[nearest == component]
        for _ in range(_PAIRS if len(members) > 1 else 0):
            first, second = random.choice(members, 2, replace=False)
            side = energy(members - first) < energy(members - second)
            for half in (side, ~side):
                if half.sum() > jets.shape[1]:
                    yield _partial_em(members, half.astype(float), len(jets), mixture, regulariser)


def _partial_em(
    members: np.ndarray, shares: np.ndarray, total: int, mixture: Mixture, regulariser: Regulariser
) -> tuple[float, Mixture]:
    """Refine a new component on its parent's jets, the rest held fixed. Returns the gain and the result."""
    before, weight = mixture.log_density(members), len(members) / total / 2
    for step in range(_PARTIAL_STEPS):
        if step:
            weight = min(shares.sum() / total, 0.99)
        mean, covariance = regulariser.gaussian(members, shares)
        new = Mixture(np.array([weight]), mean[None], covariance[None]).log_density(members)
        after = np.logaddexp(np.log1p(-weight) + before, new)
        shares = np.exp(new - after) + 1e-12
    gain = (after - before).sum() + (total - len(members)) * np.log1p(-weight)
    return gain, Mixture(
        np.append(mixture.weights * (1 - weight), weight),
        np.concatenate([mixture.means, mean[None]]),
        np.concatenate([mixture.covariances, covariance[None]]),
    )
