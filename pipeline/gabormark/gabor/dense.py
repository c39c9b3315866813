"""A small bank at every place of an image: two octaves of four orientations, on a grid of cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from gabormark.gabor.compiled import compiled

CELL = 4  # pixels
CHANNELS = 16
_WAVELENGTH, _DEVIATION, _REACH = 4.0, 1.5, 3
_SHIFTED = np.roll(np.arange(CHANNELS).reshape(4, 4), 2, axis=1).ravel()
_BLOCK = 512  # places at once, whose sources stay in the nearest cache
_GROUP = 4  # taps that one pass of the compiled loop takes


@dataclass(frozen=True, eq=False)
class Taps:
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
    fine = np.empty((8 * height, 2 * width), np.float32)
    _magnitudes(_responses(image), fine.reshape(-1))
    cv2.pyrDown(fine, dst=out[0])
    flat = out.reshape(4, -1)
    flat[2:] = _responses(cv2.pyrDown(image))
    _magnitudes(flat[2:], flat[1])
    flat = out.reshape(CHANNELS, -1)
    for octave in flat[:4], flat[4:]:
        _normalise(octave, width, contrast_floor**2)
    return out.reshape(CHANNELS, height, width)


def quarter_turned(channels: np.ndarray) -> np.ndarray:
    """Those of the image turned 90° anticlockwise: orientations shift, and conjugate where they wrap."""
    turned = np.rot90(channels, axes=(1, 2))[_SHIFTED]
    turned[-4:-2] *= -1
    return np.ascontiguousarray(turned)


def _responses(image: np.ndarray) -> np.ndarray:
    """Real and imaginary parts at every second pixel: (2, orientations · height / 2 · width / 2)."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    phases = np.empty((2, 2, height, width), np.float32)
    _split_phases(np.ascontiguousarray(image).view("<u2"), phases)
    down, across = _separable_filters(height, width)
    return across(down(phases, height * width), height * width).reshape(2, -1)


@lru_cache(maxsize=64)
def _separable_filters(height: int, width: int) -> tuple[Taps, Taps]:
    """A round Gabor filter is a product of two 1-D ones. Both work on the four phases of the pixels."""
    steps = np.arange(-_REACH, _REACH + 1)
    envelope = np.exp(-(steps**2) / (2 * _DEVIATION**2))
    envelope /= envelope.sum()

    def wave(wavelength: float) -> np.ndarray:
        kernel = envelope * np.exp(2j * np.pi * steps / wavelength)
        return kernel - kernel.sum() * envelope

    def taps(offsets: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return offsets[abs(weights) > 1e-6], weights[abs(weights) > 1e-6]

    straight, slanted, size = wave(_WAVELENGTH), wave(_WAVELENGTH * 2**0.5), height * width
    vertical = [envelope, straight.real, straight.imag, slanted.real, slanted.imag]
    down = [
        taps((2 * phase + steps % 2) * size + steps // 2 * width, kernel)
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
    offsets = (2 * np.arange(len(vertical))[:, None] + steps % 2) * size + steps // 2
    across = [taps(offsets, kernel) for part in (bank.real, bank.imag) for kernel in part]
    return Taps.of(down), Taps.of(across)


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
def _split_phases(pairs: np.ndarray, phases: np.ndarray) -> None:
    for y in range(len(pairs)):
        for x in range(pairs.shape[1]):
            phases[0, y % 2, y // 2, x] = np.int32(pairs[y, x] & 255)
            phases[1, y % 2, y // 2, x] = np.int32(pairs[y, x] >> 8)


@compiled
def _magnitudes(parts: np.ndarray, out: np.ndarray) -> None:
    """Not cv2.magnitude, whose rounding follows the arrays' addresses, and so differs from run to run."""
    for i in range(len(out)):
        out[i] = np.sqrt(parts[0, i] ** 2 + parts[1, i] ** 2)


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
