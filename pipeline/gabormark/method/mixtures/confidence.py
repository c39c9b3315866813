"""Confidence: the share of a class that scores lower than an observation does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.method.mixtures.mixture import Mixture

_DRAWS = 8192
_LEVELS = np.linspace(0, 1, 513)


@dataclass(frozen=True, eq=False)
class Confidence:
    """`quantiles` are a class's scores at evenly spaced probabilities from 0 to 1."""

    quantiles: np.ndarray

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> Confidence:
        return cls(np.quantile(scores, _LEVELS).astype(np.float32))

    @classmethod
    def of_mixture(cls, mixture: Mixture, seed: int = 0) -> Confidence:
        """The density quantile: the mixture's probability mass at a lower density. It is 1 at the mode."""
        return cls.of_scores(mixture.log_density(mixture.sample(_DRAWS, seed)))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self._precise, _LEVELS).astype(np.float32)

    @cached_property
    def _precise(self) -> np.ndarray:
        """`interp` would convert them on every call."""
        return self.quantiles.astype(float)
