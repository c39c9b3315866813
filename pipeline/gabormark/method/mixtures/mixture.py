"""A mixture of Gaussians over jets: circular complex ones, or ordinary ones if the jets are real."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` is (components,), `means` (components, D) and `covariances` (components, D, D).

    A complex component's density is exp(−(x−μ)ᴴ Σ⁻¹ (x−μ)) / (πᴰ |Σ|), with Σ = E[(x−μ)(x−μ)ᴴ].
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def __post_init__(self) -> None:
        count, size = self.means.shape
        if self.weights.shape != (count,) or self.covariances.shape != (count, size, size):
            raise ValueError("a mixture's weights, means and covariances disagree in shape")

    @property
    def exponent(self) -> float:
        """What multiplies the squared Mahalanobis distance in a component's log-density."""
        return 1.0 if np.iscomplexobj(self.means) else 0.5

    @cached_property
    def whiteners(self) -> np.ndarray:
        """Each covariance's inverse Cholesky factor: (components, D, D)."""
        return np.linalg.inv(np.linalg.cholesky(self.covariances))

    @cached_property
    def log_peaks(self) -> np.ndarray:
        """Each weighted component's log-density at its own mean: (components,)."""
        log_determinants = -2 * np.log(np.diagonal(self.whiteners, axis1=1, axis2=2).real).sum(axis=1)
        log_volume = self.means.shape[1] * np.log(np.pi / self.exponent)
        return np.log(self.weights) - self.exponent * (log_volume + log_determinants)

    @cached_property
    def _single_precision(self) -> tuple[np.ndarray, np.ndarray]:
        dtype = np.complex64 if np.iscomplexobj(self.means) else np.float32
        return self.means.astype(dtype), self.whiteners.astype(dtype)

    def squared_distances(self, jets: np.ndarray) -> np.ndarray:
        """Squared Mahalanobis distances, in the precision of the jets: (N, D) to (components, N)."""
        single = jets.dtype in (np.float32, np.complex64)
        means, whiteners = self._single_precision if single else (self.means, self.whiteners)
        return np.stack([energy((jets - m) @ w.T) for m, w in zip(means, whiteners, strict=True)])

    def log_components(self, jets: np.ndarray) -> np.ndarray:
        """The log of each component's weight times its density: (N, D) to (components, N)."""
        return self.log_peaks[:, None] - self.exponent * self.squared_distances(jets)

    def log_density(self, jets: np.ndarray) -> np.ndarray:
        """(N, D) to (N,)."""
        return log_sum_exp(self.log_components(jets))

    score = log_density  # what a `Classifier` ranks by

    def sample(self, count: int, seed: int | np.random.Generator = 0) -> np.ndarray:
        """Draw (count, D) jets."""
        return self.sample_with_components(count, seed)[0]

    def sample_with_components(
        self, count: int, seed: int | np.random.Generator = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        drawn = random.choice(len(self.weights), count, p=self.weights / self.weights.sum())
        jets = random.standard_normal((count, self.means.shape[1]))
        if np.iscomplexobj(self.means):
            jets = (jets + 1j * random.standard_normal(jets.shape)) / np.sqrt(2)
        for component, factor in enumerate(np.linalg.cholesky(self.covariances)):
            jets[drawn == component] = jets[drawn == component] @ factor.T + self.means[component]
        return jets, drawn


def energy(jets: np.ndarray) -> np.ndarray:
    """The squared norm along the last axis."""
    parts = as_real(jets)
    return np.einsum("...i,...i->...", parts, parts)


def as_real(jets: np.ndarray) -> np.ndarray:
    """Real and imaginary parts side by side, which keeps distances: (..., D) to (..., 2D)."""
    return np.ascontiguousarray(jets).view(jets.real.dtype)


def log_sum_exp(values: np.ndarray) -> np.ndarray:
    """Over the first axis. SciPy's would put its import on the path of every first `locate`."""
    if len(values) == 1:
        return values[0]
    top = values.max(axis=0)
    # Denormal numbers are slow to compute with, and too small to matter beside exp(0).
    return top + np.log(np.exp(np.maximum(values - top, -60)).sum(axis=0))
