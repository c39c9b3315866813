"""The nearest-neighbour classifier."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gabormark.method.mixtures.mixture import as_real, energy

_TILE = 512


@dataclass(frozen=True, eq=False)
class Neighbours:
    """A class's stored `examples`, (examples, D)."""

    examples: np.ndarray

    def score(self, jets: np.ndarray) -> np.ndarray:
        """Minus the distance to the nearest example."""
        return over_distances(jets, self.examples, lambda squared: -np.sqrt(squared.min(axis=0)))


def over_distances(
    jets: np.ndarray, examples: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Reduce squared distances, (examples, N), to (N,), a tile of jets at a time."""
    stored, lengths = as_real(examples), energy(examples)[:, None]
    result = np.empty(len(jets), np.float32)
    for start in range(0, len(jets), _TILE):
        tile = as_real(jets[start : start + _TILE])
        result[start : start + _TILE] = reduce(np.maximum(lengths - 2 * stored @ tile.T + energy(tile), 0))
    return result
