"""A small bank at every place of an image: two octaves of four orientations, on a grid of cells."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.gabor.compiled import compiled

CELL = 4  # pixels
CHANNELS = 16
_WAVELENGTH, _DEVIATION, _REACH = 4.0, 1.5, 3
_SHIFTED = np.roll(np.arange(CHANNELS).reshape(4, 4), 2, axis=1).ravel()
_BAND = 8  # rows of the result
_BLOCK = 512  # places at once, whose sources stay in the nearest cache
_GROUP = 4  # taps that one pass of the compiled loop takes

Filters = tuple[np.ndarray, np.ndarray, np.ndarray]  # plain `Taps`, which numba recognises sooner


class Taps(NamedTuple):
    """Sparse filters over a flat array: row r of the result is Σ weights[t] · source[i + offsets[t]], for t
    from bounds[r] to bounds[r + 1]. An image's rows run on into each other, which spoils only its margins.
    """

    bounds: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Taps":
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


def channels(image: np.ndarray, contrast_floor: float) -> np.ndarray:
    """(CHANNELS, height / CELL, width / CELL) for an image whose sides are multiples of CELL.

    They are the fine octave's magnitudes, and the coarse octave's magnitudes, real parts and imaginary parts,
    each relative to its octave's energy nearby. Cell i lies at pixel i · CELL.
    """
    height, width = image.shape[0] // CELL, image.shape[1] // CELL
    out = np.empty((4, 4 * height, width), np.float32)
    fine = np.empty((1, 4, 4 * height * width), np.float32)
    _respond(image, fine)
    cv2.pyrDown(fine.reshape(8 * height, 2 * width), dst=out[0])
    _respond(cv2.pyrDown(image), out[1:].reshape(3, 4, -1))
    flat = out.reshape(CHANNELS, -1)
    for octave in flat[:4], flat[4:]:
        _normalise(octave, width, contrast_floor**2)
    return out.reshape(CHANNELS, height, width)


def quarter_turned(channels: np.ndarray) -> np.ndarray:
    """Those of the image turned 90° anticlockwise: orientations shift, and conjugate where they wrap."""
    turned = np.rot90(channels, axes=(1, 2))[_SHIFTED]
    turned[-4:-2] *= -1
    return np.ascontiguousarray(turned)


def _respond(image: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (1 or 3, orientations, places), for every second pixel: magnitudes, and then both parts."""
    _filter_bands(np.ascontiguousarray(image).view("<u2"), *_separable_filters(image.shape[1] // 2), out)


@lru_cache(maxsize=64)
def _separable_filters(width: int) -> tuple[Filters, Filters]:
    """A round Gabor filter is a product of two 1-D ones. Both work on the four phases of the pixels."""
    steps = np.arange(-_REACH, _REACH + 1)
    envelope = np.exp(-(steps**2) / (2 * _DEVIATION**2))
    envelope /= envelope.sum()

    def wave(wavelength: float) -> np.ndarray:
        kernel = envelope * np.exp(2j * np.pi * steps / wavelength)
        return kernel - kernel.sum() * envelope

    def taps(offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return offsets[abs(weights) > 1e-6], weights[abs(weights) > 1e-6]

    straight, slanted = wave(_WAVELENGTH), wave(_WAVELENGTH * 2**0.5)
    vertical = [envelope, straight.real, straight.imag, slanted.real, slanted.imag]
    down = [
        taps(((2 * phase + steps % 2) * (_BAND + _REACH) + steps // 2 + 2) * width, kernel)
        for kernel in vertical
        for phase in range(2)
    ]
    none = np.zeros(len(steps))
    bank = np.array(  # each orientation's horizontal kernel for each result of the vertical pass
        [
            [straight, none, none, none, none],
            [none, none, none, slanted, -1j * slanted],
            [none, envelope, -1j * envelope, none, none],
            [none, none, none, slanted.conj(), -1j * slanted.conj()],
        ]
    )
    offsets = (2 * np.arange(len(vertical))[:, None] + steps % 2) * _BAND * width + steps // 2
    across = [taps(offsets, kernel) for part in (bank.real, bank.imag) for kernel in part]
    return Taps.of(down)[:], Taps.of(across)[:]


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
    total = np.empty(_BLOCK, np.float32)
    for start in range(first, last, _BLOCK):
        count = min(_BLOCK, last - start)
        for row in range(len(out)):
            for i in range(count):
                total[i] = 0
            for t in range(bounds[row], bounds[row + 1], _GROUP):
                a, b = source[start + offsets[t] :], source[start + offsets[t + 1] :]
                c, d = source[start + offsets[t + 2] :], source[start + offsets[t + 3] :]
                p, q, r, s = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
                for i in range(count):
                    total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
            result = out[row, start:]
            for i in range(count):
                result[i] = total[i]


@compiled
def _filter_bands(pairs: np.ndarray, down: Filters, across: Filters, out: np.ndarray) -> None:
    """A few rows at a time, so that nothing but the result leaves the cache."""
    height, width = pairs.shape
    phases = np.empty((2, 2, _BAND + _REACH, width), np.float32)
    columns, parts = np.empty((10, _BAND * width), np.float32), np.empty((8, _BAND * width), np.float32)
    for top in range(0, height // 2, _BAND):
        for y in range(2 * (_BAND + _REACH)):
            row = pairs[min(max(2 * top + y - 4, 0), height - 1)]
            for x in range(width):
                phases[0, y % 2, y // 2, x] = np.int32(row[x] & 255)
                phases[1, y % 2, y // 2, x] = np.int32(row[x] >> 8)
        _correlate(phases.reshape(-1), down[0], down[1], down[2], columns)
        _correlate(columns.reshape(-1), across[0], across[1], across[2], parts)
        count = min(_BAND, height // 2 - top) * width
        for orientation in range(4):
            magnitudes = out[0, orientation, top * width :]
            for i in range(count):
                magnitudes[i] = np.sqrt(parts[orientation, i] ** 2 + parts[4 + orientation, i] ** 2)
            for part in range(1, len(out)):
                kept, own = out[part, orientation, top * width :], parts[4 * part - 4 + orientation]
                for i in range(count):
                    kept[i] = own[i]


@compiled
def _normalise(octave: np.ndarray, width: int, floor: float) -> None:
    """By the energy of the first four channels, half the cell's own and half that of the nine around it."""
    size = octave.shape[1]
    energy, gains = np.zeros(size + 2 * width + 2, np.float32), np.zeros(size, np.float32)
    own = energy[width + 1 :]
    for channel in range(4):
        for i in range(size):
            own[i] += octave[channel, i] ** 2
    for row in range(3):
        line = energy[row * width :]
        for i in range(size):
            gains[i] += line[i] + line[i + 1] + line[i + 2]
    for i in range(size):
        gains[i] = np.float32(1) / np.sqrt(
            own[i] * np.float32(1 / 8) + gains[i] * np.float32(1 / 72) + np.float32(floor)
        )
    for channel in range(len(octave)):
        for i in range(size):
            octave[channel, i] *= gains[i]
