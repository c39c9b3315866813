"""Jets at a few points in any pose, with no cube.

A filter three taps to the wavelength looks the same at every size and angle, so the taps are read
from the pyramid level that suits their spacing, and one matrix product applies every orientation.
"""

from dataclasses import dataclass
from functools import cached_property
from math import exp, log2, pi, prod, sqrt
from typing import NamedTuple

import numpy as np

from gabormark.gabor.bank import Bank
from gabormark.gabor.compiled import compiled
from gabormark.gabor.dense import Taps
from gabormark.gabor.pyramid import LEVELS, Pyramid

TAPS_A_WAVELENGTH = 3
FEATURES_A_FILTER = 5
_REACH = 2.3  # in standard deviations of the envelope


class View(NamedTuple):
    """Where each of N sets of points lies in a pyramid. With a single row, all of them lie alike.

    A point z lies at a + b·z + c·conj(z) in its picture, for its row (a, b, c) of `maps`, (N, 3) complex64.
    """

    pyramid: Pyramid
    pictures: np.ndarray = np.zeros(1, np.int64)
    maps: np.ndarray = np.array([[0, 1, 0]], np.complex64)


@dataclass(frozen=True, eq=False)
class Stencil:
    """A bank whose frequencies are in cycles a unit of the object.

    `contrast_floor` is in grey levels: weaker responses are not amplified to unit energy.
    """

    wavelengths: tuple[float, ...]
    orientations: int
    bandwidth: float
    contrast_floor: float

    def responses(self, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """At points, (N, P) complex64, in poses, (N,): the object's x axis as a complex number.

        Returns (6, orientation, N, wavelength, P): the real and imaginary parts of the response, and then of
        its first moments along and across the wave.
        """
        offsets, kernels, spacings = self._filters
        size = len(points), len(spacings), points.shape[1]
        places, (pyramid, pictures, maps) = prod(size), view
        taps, points = np.empty((len(offsets), places), np.float32), np.ascontiguousarray(points)
        _read_taps(pyramid.pixels, pyramid.windows, pictures, maps, points, poses, spacings, offsets, taps)
        filters = Taps(kernels.bounds, kernels.offsets * places, kernels.weights)
        return filters(taps, places).reshape(6, self.orientations, *size)

    def features(self, responses: np.ndarray, spare_columns: int = 0) -> np.ndarray:
        """Real vectors for linear models, (N, FEATURES_A_FILTER · orientation · wavelength · P + spare).

        They are the normalised response, its magnitude, and the magnitude's slope along and across the wave.
        """
        _, orientations, count, wavelengths, points = responses.shape
        size = FEATURES_A_FILTER * orientations * wavelengths * points
        features = np.empty((count, size + spare_columns), np.float32)
        flat = responses.reshape(6, orientations, count, wavelengths * points)
        _describe(flat, points, self.contrast_floor**2, features)
        return features

    @cached_property
    def _filters(self) -> tuple[np.ndarray, Taps, np.ndarray]:
        bank = Bank(1 / TAPS_A_WAVELENGTH, 1, self.orientations, gamma=self.bandwidth, eta=self.bandwidth)
        deviation = bank.deviations[0]
        kernels = np.array(bank.kernels(_REACH)[0])
        steps = np.arange(kernels.shape[1]) - kernels.shape[1] // 2
        grid = steps + 1j * steps[:, None]
        inside = abs(grid) <= _REACH * deviation
        offsets, waves = grid[inside], kernels[:, inside].conj()  # a convolution, as the cubes are
        envelope = abs(waves[0]) / abs(waves[0]).sum()
        turned = offsets * np.exp(1j * np.radians(bank.orientations))[:, None] / deviation
        moments = np.stack([waves, waves * turned.real, waves * turned.imag]) / abs(waves[0]).sum()
        moments -= moments.sum(axis=-1, keepdims=True) * envelope  # blind to brightness
        rows = np.stack([moments.real, moments.imag], axis=1).reshape(-1, len(offsets))
        spacings = np.array(self.wavelengths) / TAPS_A_WAVELENGTH
        return (
            offsets.astype(np.complex64),
            Taps.of([(np.flatnonzero(abs(row) > 1e-6), row[abs(row) > 1e-6]) for row in rows]),
            spacings,
        )


def jets(responses: np.ndarray) -> np.ndarray:
    """The complex responses alone: (N, P, wavelength, orientation)."""
    return np.ascontiguousarray(responses[:2].transpose(2, 4, 3, 1, 0)).view(np.complex64)[..., 0]


@compiled
def _read_taps(
    pixels: np.ndarray,
    windows: np.ndarray,
    pictures: np.ndarray,
    maps: np.ndarray,
    points: np.ndarray,
    poses: np.ndarray,
    spacings: np.ndarray,
    offsets: np.ndarray,
    taps: np.ndarray,
) -> None:
    single = np.float32
    count = points.shape[1]
    total = len(offsets) * count
    across, down = np.empty(count, np.float32), np.empty(count, np.float32)
    xs, ys, values = np.empty(total, np.float32), np.empty(total, np.float32), np.empty(total, np.float32)
    places, corners = np.empty(total, np.uint32), np.empty(total, np.uint32)
    for n in range(len(points)):
        origin, straight, mirrored = maps[n % len(maps)]
        x_axis = straight * poses[n] + mirrored * np.conj(poses[n])
        y_axis = 1j * (straight * poses[n] - mirrored * np.conj(poses[n]))
        size = max(sqrt(abs(x_axis.real * y_axis.imag - x_axis.imag * y_axis.real)), 1e-3)
        for row in range(len(spacings)):
            spacing = size * spacings[row]
            window = windows[pictures[n % len(pictures)], min(max(int(log2(spacing) + 0.15), 0), LEVELS - 1)]
            width, height, shrink = window[1], window[2], 1 / (1 << window[5])
            # Undo the loss of amplitude to the level's blur and to bilinear interpolation.
            blur = (0.5 - shrink * shrink / 3) / (spacing * shrink) ** 2
            gain = single(exp(min(blur, 0.7) * 2 * pi**2 / TAPS_A_WAVELENGTH**2))
            for p in range(count):
                place = (origin + straight * points[n, p] + mirrored * np.conj(points[n, p])) * shrink
                across[p], down[p] = place.real - window[3], place.imag - window[4]
            for t in range(len(offsets)):
                step = (x_axis * offsets[t].real + y_axis * offsets[t].imag) * (spacings[row] * shrink)
                x, y, first = single(step.real), single(step.imag), np.uint64(t * count)
                for p in range(count):
                    xs[first + np.uint64(p)], ys[first + np.uint64(p)] = x + across[p], y + down[p]
            # Three plain loops, of which the first and last run on vectors.
            last_column, last_row = np.int32(max(width - 2, 0)), np.int32(max(height - 2, 0))
            for i in range(total):
                x, y = (
                    min(max(xs[i], single(0)), single(width - 1)),
                    min(max(ys[i], single(0)), single(height - 1)),
                )
                column = np.int32(max(min(np.int32(x), last_column), np.int32(0)))
                line = np.int32(max(min(np.int32(y), last_row), np.int32(0)))
                xs[i], ys[i], places[i] = (
                    x - single(column),
                    y - single(line),
                    line * np.int32(width) + column,
                )
            image = pixels[window[0] :]
            right, below = np.uint64(width > 1), np.uint64(width * (height > 1))
            for i in range(total):
                at = np.uint64(places[i])
                corners[i] = (
                    image[at]
                    | image[at + right] << 8
                    | image[at + below] << 16
                    | image[at + below + right] << 24
                )
            for i in range(total):
                a, b = single(np.int32(corners[i] & 255)), single(np.int32(corners[i] >> 8 & 255))
                c, d = single(np.int32(corners[i] >> 16 & 255)), single(np.int32(corners[i] >> 24))
                upper, lower = a + xs[i] * (b - a), c + xs[i] * (d - c)
                values[i] = gain * (upper + ys[i] * (lower - upper) - single(128))
            first = np.uint64((n * len(spacings) + row) * count)
            for t in range(len(offsets)):
                for p in range(count):
                    taps[t, first + np.uint64(p)] = values[np.uint64(t * count + p)]


@compiled
def _describe(responses: np.ndarray, points: int, floor: float, features: np.ndarray) -> None:
    single = np.float32
    _, orientations, count, rows = responses.shape
    energy, gains, jet_energy = (
        np.empty(rows, np.float32),
        np.empty(rows, np.float32),
        np.empty(points, np.float32),
    )
    for n in range(count):
        for i in range(rows):
            energy[i] = 0
        for o in range(orientations):
            for i in range(rows):
                energy[i] += (responses[0, o, n, i] ** 2 + responses[1, o, n, i] ** 2) * single(
                    1 / orientations
                )
        object_energy = 0.0
        for p in range(points):
            jet_energy[p] = 0
            for i in range(p, rows, points):
                jet_energy[p] += energy[i] * (points / rows)
            object_energy += jet_energy[p] / points
        for p in range(points):
            for i in range(p, rows, points):
                gains[i] = 0.2 * jet_energy[p] + 0.3 * object_energy + floor
        for i in range(rows):
            gains[i] = single(1) / np.sqrt(gains[i] + single(0.8) * energy[i])
        for o in range(orientations):
            real, imaginary = responses[0, o, n], responses[1, o, n]
            out = features[n, o * FEATURES_A_FILTER * rows :]
            out_imaginary, magnitude = out[rows:], out[2 * rows :]
            for i in range(rows):
                out[i], out_imaginary[i] = real[i] * gains[i], imaginary[i] * gains[i]
            for i in range(rows):
                magnitude[i] = single(1.5) * np.sqrt(out[i] ** 2 + out_imaginary[i] ** 2)
            for moment in range(1, 3):
                slope = out[(2 + moment) * rows :]
                moment_real, moment_imaginary = responses[2 * moment, o, n], responses[2 * moment + 1, o, n]
                for i in range(rows):
                    in_phase = moment_real[i] * out[i] + moment_imaginary[i] * out_imaginary[i]
                    slope[i] = single(2.25) * gains[i] * in_phase / (magnitude[i] + single(0.45))
