"""Many mixtures' log-densities from one float32 matrix product.

With z = (jet, 1), a Gaussian's log-density is a Hermitian form zᴴ Q z, and so linear in the
products z_i z_j*. Their real parts are symmetric in i and j and their imaginary parts are
antisymmetric, so the (D + 1)² sums of the two lose nothing. All components share them.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gabormark.method.mixtures.mixture import Mixture, log_sum_exp

_TILE_BYTES = 400_000  # the products of one tile stay in a core's own cache
_SIGNS = np.array([1, -1], np.float32)[:, None, None]


class Scorer:
    """Call with jets, (N, D), for each mixture's log-density: (mixtures, N) float32."""

    def __init__(self, mixtures: Sequence[Mixture]) -> None:
        forms = np.concatenate([_hermitian_forms(mixture) for mixture in mixtures])
        self.weights = (forms.real + forms.imag).reshape(len(forms), -1).astype(np.float32)
        self.bounds = np.cumsum([0, *(len(mixture.weights) for mixture in mixtures)])

    def __call__(self, jets: np.ndarray) -> np.ndarray:
        components = self.log_components(jets)
        if len(components) == len(self.bounds) - 1:
            return components
        return np.stack([log_sum_exp(components[start:stop]) for start, stop in pairwise(self.bounds)])

    def log_components(self, jets: np.ndarray) -> np.ndarray:
        """The log of every component's weight times its density: (all components, N)."""
        count, size = jets.shape
        parts = np.empty((2, size + 1, count), np.float32)
        parts[0, :size], parts[1, :size] = jets.real.T, jets.imag.T
        parts[0, size], parts[1, size] = 1, 0
        mixed = parts[1] + _SIGNS * parts[0]
        result = np.empty((len(self.weights), count), np.float32)
        tile = max(64, _TILE_BYTES // self.weights[0].nbytes // 16 * 16)
        for start in range(0, count, tile):
            places = slice(start, start + tile)
            products = np.einsum("kin,kjn->ijn", mixed[..., places], parts[..., places])
            np.matmul(self.weights, products.reshape(self.weights.shape[1], -1), out=result[:, places])
        return result


def _hermitian_forms(mixture: Mixture) -> np.ndarray:
    """Each component's Q: (components, D + 1, D + 1)."""
    offsets = mixture.whiteners @ mixture.means[:, :, None]
    affine = np.concatenate([mixture.whiteners, -offsets], axis=2)
    forms = -mixture.exponent * affine.conj().transpose(0, 2, 1) @ affine
    forms[:, -1, -1] += mixture.log_peaks
    return forms
