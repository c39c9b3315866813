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
        out = np.zeros((len(self.bounds) - 1, length), np.float32)
        _correlate(source.reshape(-1), self.bounds, self.offsets, self.weights, out)
        return out


def channels(image: np.ndarray, contrast_floor: float) -> np.ndarray:
    """(CHANNELS, height / CELL, width / CELL) for an image whose sides are multiples of CELL.

    They are the fine octave's magnitudes, and the coarse octave's magnitudes, real parts and imaginary parts,
    each relative to its octave's energy nearby. Cell i lies at pixel i · CELL.
    """
    height, width = image.shape[0] // CELL, image.shape[1] // CELL
    out = np.empty((4, 4 * height, width), np.float32)
    cv2.pyrDown(_magnitude(_responses(image)), dst=out[0])
    out[2:] = _responses(cv2.pyrDown(image))
    out[1] = _magnitude(out[2:])
    octaves = out.reshape(4, 4, height, width)
    for octave in octaves[:1], octaves[1:]:
        energy = np.einsum("oyx,oyx->yx", octave[0], octave[0])
        energy += cv2.blur(energy, (3, 3))
        octave *= 1 / np.sqrt(energy / 8 + np.float32(contrast_floor**2))
    return out.reshape(CHANNELS, height, width)


def quarter_turned(channels: np.ndarray) -> np.ndarray:
    """The channels of the image turned 90° anticlockwise. Orientations shift, and those that wrap conjugate."""
    turned = np.rot90(channels, axes=(1, 2))[_SHIFTED]
    turned[-4:-2] *= -1
    return np.ascontiguousarray(turned)


def _magnitude(parts: np.ndarray) -> np.ndarray:
    """Not cv2.magnitude, whose rounding follows the arrays' addresses, and so differs from run to run."""
    squares = np.einsum("pyx,pyx->yx", parts, parts)
    return np.sqrt(squares, out=squares)


def _responses(image: np.ndarray) -> np.ndarray:
    """Real and imaginary parts at every second pixel: (2, orientations · height / 2, width / 2)."""
    height, width = image.shape[0] // 2, image.shape[1] // 2
    phases = np.empty((2, 2 * height, width), np.float32)
    phases[0], phases[1] = cv2.split(image.reshape(2 * height, width, 2))
    # The odd and even rows stay interleaved, so the vertical pass sees them side by side.
    down, across = _separable_filters(height, width)
    planes = np.ascontiguousarray(phases.reshape(2, height, 2, width).transpose(0, 2, 1, 3))
    return across(down(planes, height * width), height * width).reshape(2, 4 * height, width)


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
    for start in range(first, last, 512):  # a block's sources stay in the nearest cache
        count = min(512, last - start)
        for row in range(len(out)):
            total = out[row, start:]
            for t in range(bounds[row], bounds[row + 1], _GROUP):
                a, b = source[start + offsets[t] :], source[start + offsets[t + 1] :]
                c, d = source[start + offsets[t + 2] :], source[start + offsets[t + 3] :]
                p, q, r, s = weights[t], weights[t + 1], weights[t + 2], weights[t + 3]
                for i in range(count):
                    total[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]
