"""Sparse filters over flat arrays, such as the screen's template."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gabormark.method.gabor.compiled import compiled

_BLOCK = 1024  # places at once, whose sources stay in the nearest cache
_GROUP = 8  # taps that one pass of the loop takes


class Taps(NamedTuple):
    """Sparse filters over a flat array: row r of the result is Σ weights[t] · source[i + offsets[t]], for t
    from bounds[r] to bounds[r + 1]. An image's rows run on into each other, which spoils only its margins.
    """

    bounds: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> Taps:
        """From each row's offsets and weights."""
        offsets = [np.pad(row, (0, -len(row) % _GROUP), mode="edge") for row, _ in rows]
        weights = [np.pad(row, (0, -len(row) % _GROUP)) for _, row in rows]
        bounds = np.cumsum([0, *map(len, offsets)])
        return cls(
            bounds, np.concatenate(offsets).astype(np.int64), np.concatenate(weights).astype(np.float32)
        )

    def __call__(self, source: np.ndarray, length: int) -> np.ndarray:
        """(rows, length) float32, and zero wherever a tap would fall outside the source."""
        out = np.empty((len(self.bounds) - 1, length), np.float32)
        _correlate(source.reshape(-1), self.bounds, self.offsets, self.weights, out)
        return out


@compiled
def _correlate(
    source: np.ndarray, bounds: np.ndarray, offsets: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    first, last = 0, out.shape[1]
    for offset in offsets:
        first, last = max(first, -offset), min(last, len(source) - offset)
    for row in range(len(out)):
        for i in range(min(first, out.shape[1])):
            out[row, i] = 0
        for i in range(max(last, 0), out.shape[1]):
            out[row, i] = 0
    for start in range(first, last, _BLOCK):
        count = min(_BLOCK, last - start)
        for row in range(len(out)):
            total = out[row, start:]
            for i in range(count):
                total[i] = 0
            for t in range(bounds[row], bounds[row + 1], _GROUP):
                a, b = source[start + offsets[t] :], source[start + offsets[t + 1] :]
                c, d = source[start + offsets[t + 2] :], source[start + offsets[t + 3] :]
                e, f = source[start + offsets[t + 4] :], source[start + offsets[t + 5] :]
                g, h = source[start + offsets[t + 6] :], source[start + offsets[t + 7] :]
                p, q, r, s = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
                u, v, w, z = weights[t + 4], weights[t + 5], weights[t + 6], weights[t + 7]
                for i in range(count):
                    half = p * a[i] + q * b[i] + r * c[i] + s * d[i]
                    total[i] += half + u * e[i] + v * f[i] + w * g[i] + z * h[i]
