"""A frame's responses to a bank, sampled no more densely than the filters' bandwidth asks."""

from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import Any

import cv2
import numpy as np

from gabormark.method.gabor.bank import Bank

SAMPLES_PER_WAVELENGTH = 3.0
_PADDING_DEVIATIONS = 2.75  # of the widest envelope, which leaves 0.3% of it to wrap around


@dataclass(frozen=True, eq=False)
class Cube:
    """`response` is complex64 (frequency, orientation, y, x); `x` and `y` are in the frame's pixels."""

    response: np.ndarray
    x: np.ndarray
    y: np.ndarray
    frame_size: tuple[int, int]  # width and height


@dataclass(frozen=True)
class Sampling:
    """A frame is shrunk by `shrink` to working pixels, and a cube keeps every `step`th of those."""

    bank: Bank
    shrink: float
    step: int

    @classmethod
    def of(cls, bank: Bank, samples_per_wavelength: float = SAMPLES_PER_WAVELENGTH) -> Sampling:
        stride = 1 / (bank.highest_frequency * samples_per_wavelength)
        # Shrinking by less than two blurs unevenly, which no gain can undo.
        return cls(bank, stride / 2, 2) if stride >= 4 else cls(bank, 1.0, max(1, int(stride)))

    @property
    def stride(self) -> float:
        """The distance between a cube's places, in the frame's pixels."""
        return self.shrink * self.step

    @property
    def margin(self) -> int:
        """How many places the widest filter reaches."""
        return ceil(_PADDING_DEVIATIONS * self.bank.deviations[-1] / self.stride)

    def padded(self, places: int) -> int:
        """The working pixels that `respond` needs along an axis with this many places."""
        return cv2.getOptimalDFTSize(places + 2 * self.margin) * self.step


def compute_cube(grey: np.ndarray, sampling: Sampling) -> Cube:
    """Convolve a frame with the bank. Beyond its borders, a frame repeats its edge pixels."""
    origin = (sampling.shrink - 1) / 2
    rows, columns = (ceil(side / sampling.stride) for side in grey.shape)
    working = shrink(grey, sampling.shrink)
    before = sampling.margin * sampling.step
    below, right = sampling.padded(rows) - len(working), sampling.padded(columns) - working.shape[1]
    padded = cv2.copyMakeBorder(working, before, below - before, before, right - before, cv2.BORDER_REPLICATE)
    x, y = (origin + sampling.stride * np.arange(count) for count in (columns, rows))
    return Cube(respond(padded, sampling, rows, columns), x, y, (grey.shape[1], grey.shape[0]))


def shrink(grey: np.ndarray, factor: float) -> np.ndarray:
    """Average over squares `factor` pixels wide, from the top left corner. Returns float32."""
    pixels: np.ndarray = grey.astype(np.float32)
    if factor == 1:
        return pixels
    # OpenCV's INTER_AREA gives the same, at three times the cost.
    rows = _averages(grey.shape[0], factor) @ pixels
    return cv2.transpose(_averages(grey.shape[1], factor) @ cv2.transpose(rows))


@lru_cache(maxsize=8)
def _averages(side: int, factor: float) -> Any:
    """A sparse matrix, (cells, side), of each pixel's share in each cell along one axis."""
    from scipy.sparse import csr_array

    edges = np.minimum(factor * np.arange(max(round(side / factor), 1) + 1), side)[:, None]
    pixels = edges[:-1].astype(int) + np.arange(ceil(factor) + 1)
    overlaps = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
    cells, taps = np.nonzero(overlaps > 1e-3)  # as OpenCV, which made the cubes that are stored
    shares = (overlaps / np.diff(edges, axis=0)).astype(np.float32)
    return csr_array((shares[cells, taps], (cells, pixels[cells, taps])), shape=(len(pixels), side))


def respond(padded: np.ndarray, sampling: Sampling, rows: int, columns: int) -> np.ndarray:
    """The responses at rows × columns places, which start one margin inside padded working pixels."""
    from scipy import fft

    bank, margin = sampling.bank, sampling.margin
    spectrum = cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)
    response = np.empty((bank.frequency_count, bank.orientation_count, rows, columns), np.complex64)
    lines = np.empty((rows, padded.shape[1] // sampling.step), np.complex64)
    for band, out in zip(_bands(sampling, padded.shape), response.reshape(-1, rows, columns), strict=True):
        # A filter passes few of the spectrum's columns, and the padding's rows are not wanted.
        passed = fft.ifft(spectrum.take(band.bins) * band.gains, axis=1, overwrite_x=True)
        lines.fill(0)
        lines[:, band.columns] = passed[:, margin : margin + rows].T
        out[:] = fft.ifft(lines, axis=1, overwrite_x=True)[:, margin : margin + columns]
    return response


@dataclass(frozen=True)
class _Band:
    """The `bins` of a flat spectrum that a filter passes, (u, v), and the cropped spectrum's `columns`."""

    bins: np.ndarray
    gains: np.ndarray
    columns: np.ndarray


@lru_cache(maxsize=4)
def _bands(sampling: Sampling, shape: tuple[int, int]) -> list[_Band]:
    bank = sampling.bank.scaled(1 / sampling.shrink)
    height, width = shape
    bands = []
    for carrier in bank.carriers.flat:
        rows = _nearest_bins(carrier.imag, height, sampling.step)
        columns = _nearest_bins(carrier.real, width, sampling.step)
        reach = abs(carrier) / min(bank.gamma, bank.eta)  # where the gain is exp(−π²)
        kept = np.flatnonzero(abs(columns / width - carrier.real) <= reach)
        u, v = columns[kept, None] / width, rows / height
        gains = bank.spectrum(carrier, u, v) / (_blur(u, sampling.shrink) * _blur(v, sampling.shrink))
        bins = rows % height * width + columns[kept, None] % width
        bands.append(_Band(bins, (gains / sampling.step**2).astype(np.float32), kept))
    return bands


def _nearest_bins(centre: float, size: int, step: int) -> np.ndarray:
    """For each bin of a spectrum cropped by `step`, the alias that is nearest to a filter's centre."""
    cropped = size // step
    first = round(centre * size) - cropped // 2
    return (np.arange(cropped) - first) % cropped + first


def _blur(frequency: np.ndarray, factor: float) -> np.ndarray:
    """The gain of `shrink` at these cycles a working pixel."""
    return np.sinc(frequency) / np.sinc(frequency / factor)
