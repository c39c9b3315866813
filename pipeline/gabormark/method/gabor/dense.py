"""A small bank at every place of an image: two octaves of four orientations, on a grid of cells."""

from functools import cache

import cv2
import numpy as np

from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.separable import REACH, Kernels, filter_bands

CELL = 4  # pixels
CHANNELS = 16
BANK = Bank(1 / 4, frequency_count=2, orientation_count=4, spacing=2, gamma=3 / 32**0.5, eta=3 / 32**0.5)
_SHIFTED = np.roll(np.arange(CHANNELS).reshape(4, 4), 2, axis=1).ravel()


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


def quarter_turned(turns: int) -> tuple[np.ndarray, np.ndarray]:
    """Which channel, and with which sign, stands for each one of the image turned anticlockwise.

    Orientations shift, and conjugate where they wrap.
    """
    order, signs = np.arange(CHANNELS), np.ones(CHANNELS, np.float32)
    for _ in range(turns):
        order, signs = order[_SHIFTED], signs[_SHIFTED]
        signs[-4:-2] *= -1
    return order, signs


def _respond(image: np.ndarray, out: np.ndarray) -> None:
    """Fill `out`, (1 or 3, orientations, places), for every second pixel: magnitudes, and then both parts."""
    filter_bands(np.ascontiguousarray(image).view("<u2"), _kernels(), out)


@cache
def _kernels() -> Kernels:
    """These are the fine octave's, and serve for the coarse one on an image of half the size."""
    steps = np.arange(-REACH, REACH + 1)
    envelope = np.exp(-(steps**2) / (2 * BANK.deviations[0] ** 2))
    envelope /= envelope.sum()
    waves = envelope * np.exp(2j * np.pi * steps * BANK.carriers[0, :2, None].real)
    straight, slanted = waves - waves.sum(axis=1, keepdims=True) * envelope  # blind to brightness
    kernels = np.array([envelope, straight.real, straight.imag, slanted.real, slanted.imag], np.float32)
    return tuple(map(tuple, kernels[:, REACH:]))


@compiled
def _normalise(octave: np.ndarray, width: int, floor: float) -> None:
    """By the energy of the first four channels, half the cell's own and half that of the nine around it."""
    size = octave.shape[1]
    energy, gains = np.zeros(size + 2 * width + 2, np.float32), np.zeros(size, np.float32)
    centre = energy[width + 1 :]
    for channel in range(4):
        for i in range(size):
            centre[i] += octave[channel, i] ** 2
    for row in range(3):
        line = energy[row * width :]
        for i in range(size):
            gains[i] += line[i] + line[i + 1] + line[i + 2]
    for i in range(size):
        mean = (centre[i] + gains[i] * np.float32(1 / 9)) * np.float32(1 / 8)
        gains[i] = np.float32(1) / np.sqrt(mean + np.float32(floor))
    for channel in range(len(octave)):
        for i in range(size):
            octave[channel, i] *= gains[i]
