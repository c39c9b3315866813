"""Jets at a few points in any pose, with no cube.

A filter three taps to the wavelength looks the same at every size and angle, so the taps are read
from the pyramid level that suits their spacing, and the same weights serve every pose.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy import float32

from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.view import TAPS_A_WAVELENGTH, View

_FEATURES_A_FILTER = 5


@dataclass(frozen=True, eq=False)
class Stencil:
    """A bank whose `wavelengths` are in units of the object, cut off at `reach` standard deviations.

    A response g, and its first moments m along and across the wave, give five features:

        ĝ = g / √(a · E_octave + b · E_jet + c · E_object + contrast_floor²), as two real numbers,
        magnitude_gain · |ĝ|,
        slope_gain · Re(m̂ · conj(ĝ)) / (magnitude_gain · |ĝ| + slope_floor), for each m.

    Each E is a mean of |g|², and (a, b, c) is `energy_mix`. `contrast_floor` is in grey levels: weaker
    responses are not amplified to unit energy. The last two features are the slopes of the magnitude.
    """

    wavelengths: tuple[float, ...]
    orientations: int
    bandwidth: float
    contrast_floor: float
    reach: float = 2.3
    energy_mix: tuple[float, float, float] = (0.8, 0.2, 0.3)
    magnitude_gain: float = 1.5
    slope_gain: float = 2.25
    slope_floor: float = 0.45

    @property
    def features_a_point(self) -> int:
        return _FEATURES_A_FILTER * self.orientations * len(self.wavelengths)

    def responses(self, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """At points, (N, P) complex64, in poses, (N,): the object's x axis as a complex number.

        Returns (6, orientation, N, wavelength, P): the real and imaginary parts of the response, and then of
        its first moments along and across the wave.
        """
        grid, kernels, spacings = self._filters
        responses = kernels @ view.read(points, poses, spacings, grid)
        return responses.reshape(6, self.orientations, len(points), len(spacings), points.shape[1])

    def features(self, responses: np.ndarray, spare_columns: int = 0) -> np.ndarray:
        """Real vectors for linear models: (N, features_a_point · P + spare_columns)."""
        _, orientations, count, wavelengths, points = responses.shape
        features = np.empty((count, self.features_a_point * points + spare_columns), np.float32)
        flat = responses.reshape(6, orientations, count, wavelengths * points)
        gains = self.magnitude_gain, self.slope_gain, self.slope_floor
        _describe(flat, points, self.contrast_floor**2, self.energy_mix, gains, features)
        return features

    @cached_property
    def _filters(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        bank = Bank(1 / TAPS_A_WAVELENGTH, 1, self.orientations, gamma=self.bandwidth, eta=self.bandwidth)
        deviation = bank.deviations[0]
        kernels = np.array(bank.kernels(self.reach)[0])
        steps = np.arange(kernels.shape[1]) - kernels.shape[1] // 2
        grid = steps + 1j * steps[:, None]
        inside = abs(grid) <= self.reach * deviation
        offsets, waves = grid[inside], kernels[:, inside].conj()  # a convolution, as the cubes are
        envelope = abs(waves[0]) / abs(waves[0]).sum()
        turned = offsets * np.exp(1j * np.radians(bank.orientations))[:, None] / deviation
        moments = np.stack([waves, waves * turned.real, waves * turned.imag]) / abs(waves[0]).sum()
        moments -= moments.sum(axis=-1, keepdims=True) * envelope  # blind to brightness
        rows = np.stack([moments.real, moments.imag], axis=1).reshape(-1, len(offsets))
        return (
            offsets.astype(np.complex64),
            rows.astype(float32),
            np.array(self.wavelengths) / TAPS_A_WAVELENGTH,
        )


def jets(responses: np.ndarray) -> np.ndarray:
    """The complex responses alone: (N, P, wavelength, orientation)."""
    return np.ascontiguousarray(responses[:2].transpose(2, 4, 3, 1, 0)).view(np.complex64)[..., 0]


@compiled
def _describe(
    responses: np.ndarray,
    points: int,
    floor: float,
    mix: tuple[float, ...],
    gains: tuple[float, ...],
    features: np.ndarray,
) -> None:
    magnitude_gain, slope_gain, slope_floor = float32(gains[0]), float32(gains[1]), float32(gains[2])
    _, orientations, count, rows = responses.shape
    energy, scales, jet_energy = np.empty(rows, float32), np.empty(rows, float32), np.empty(points, float32)
    share = float32(1 / orientations)
    for n in range(count):
        for i in range(rows):
            energy[i] = 0
        for o in range(orientations):
            for i in range(rows):
                energy[i] += (responses[0, o, n, i] ** 2 + responses[1, o, n, i] ** 2) * share
        object_energy = 0.0
        for p in range(points):
            jet_energy[p] = 0
            for i in range(p, rows, points):
                jet_energy[p] += energy[i] * (points / rows)
            object_energy += jet_energy[p] / points
        for p in range(points):
            for i in range(p, rows, points):
                scales[i] = mix[1] * jet_energy[p] + mix[2] * object_energy + floor
        for i in range(rows):
            scales[i] = float32(1) / np.sqrt(scales[i] + float32(mix[0]) * energy[i])
        for o in range(orientations):
            real, imaginary = responses[0, o, n], responses[1, o, n]
            out = features[n, o * _FEATURES_A_FILTER * rows :]
            out_imaginary, magnitude = out[rows:], out[2 * rows :]
            for i in range(rows):
                out[i], out_imaginary[i] = real[i] * scales[i], imaginary[i] * scales[i]
            for i in range(rows):
                magnitude[i] = magnitude_gain * np.sqrt(out[i] ** 2 + out_imaginary[i] ** 2)
            for moment in range(1, 3):
                slope = out[(2 + moment) * rows :]
                moment_real, moment_imaginary = responses[2 * moment, o, n], responses[2 * moment + 1, o, n]
                for i in range(rows):
                    in_phase = moment_real[i] * out[i] + moment_imaginary[i] * out_imaginary[i]
                    slope[i] = slope_gain * scales[i] * in_phase / (magnitude[i] + slope_floor)
