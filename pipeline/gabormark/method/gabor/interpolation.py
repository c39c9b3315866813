"""Jets between a cube's places, which is how peaks get full resolution without the frame."""

from math import ceil

import numpy as np

from gabormark.method.gabor.cube import Cube, Sampling

_LOBES = 3


class Interpolator:
    """A response is a fast wave times a slow envelope. Only the envelope is interpolated."""

    def __init__(self, cube: Cube, sampling: Sampling) -> None:
        # A stored cube may have been sampled for another model with the same bank.
        axis = max(cube.x, cube.y, key=len)
        self._cube, self._stride = cube, float(axis[1] - axis[0]) if len(axis) > 1 else sampling.stride
        self._carriers = sampling.bank.carriers.ravel() * self._stride
        rows, columns = cube.response.shape[2:]
        self._envelopes = np.empty((rows, columns, len(self._carriers)), np.complex64)
        jets = cube.response.reshape(-1, rows, columns).transpose(1, 2, 0)
        np.multiply(jets, _waves(-np.arange(columns), self._carriers.real), out=self._envelopes)
        self._envelopes *= _waves(-np.arange(rows), self._carriers.imag)[:, None]

    @property
    def stride(self) -> float:
        return self._stride

    def on_grids(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Jets on small grids, whose rising axes are (grids, n): (grids, y, x, frequency, orientation)."""
        height, width, size = self._envelopes.shape
        across, down = (x - self._cube.x[0]) / self._stride, (y - self._cube.y[0]) / self._stride
        (columns, column_weights), (rows, row_weights) = _taps(across, width), _taps(down, height)
        places = rows[:, :, None] * width + columns[:, None, :]
        patches = self._envelopes.reshape(-1, size).take(places, axis=0).view(np.float32)
        lines = row_weights @ patches.reshape(*rows.shape, -1)
        jets = (column_weights[:, None] @ lines.reshape(*y.shape, -1, 2 * size)).view(np.complex64)
        jets *= _waves(across, self._carriers.real)[:, None]
        jets *= _waves(down, self._carriers.imag)[:, :, None]
        return jets.reshape(*jets.shape[:3], *self._cube.response.shape[:2])

    def at(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Jets at points, (N,): (N, frequency, orientation)."""
        return self.on_grids(x[:, None], y[:, None])[:, 0, 0]


def _taps(positions: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The samples that each grid's axis draws on, (grids, taps), and Lanczos weights, (grids, n, taps)."""
    count = 2 * _LOBES + ceil((positions[:, -1] - positions[:, 0]).max())
    samples = np.floor(positions[:, :1]).astype(int) + 1 - _LOBES + np.arange(count)
    distances = (positions[:, :, None] - samples[:, None, :]).astype(np.float32)
    weights = np.sinc(distances) * np.sinc(distances / _LOBES) * (abs(distances) < _LOBES)
    return samples.clip(0, size - 1), weights / weights.sum(axis=2, keepdims=True)


def _waves(positions: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    cycles = positions[..., None] * frequencies
    phases = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.stack([np.cos(phases), np.sin(phases)], axis=-1).view(np.complex64)[..., 0]
