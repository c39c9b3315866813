"""The Gabor filter bank."""

from dataclasses import dataclass, replace
from math import ceil, log, pi, sqrt

import numpy as np


@dataclass(frozen=True)
class Bank:
    """Filters at geometrically spaced frequencies, highest first, and evenly spaced orientations.

    ψ = f²/(πγη) · exp(−f²(x′²/γ² + y′²/η²)) · exp(j2πf x′), where x′ points along the orientation.

    >>> bank = Bank(highest_frequency=1 / 8, frequency_count=3, orientation_count=4, spacing=2)
    >>> (1 / bank.frequencies).tolist(), bank.orientations.tolist()
    ([8.0, 16.0, 32.0], [0.0, 45.0, 90.0, 135.0])
    """

    highest_frequency: float
    frequency_count: int = 4
    orientation_count: int = 6
    spacing: float = sqrt(3)
    gamma: float = 1.0
    eta: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.highest_frequency <= 0.5:
            raise ValueError("highest_frequency is in cycles a pixel: it must be above 0 and at most 0.5")
        if min(self.frequency_count, self.orientation_count) < 1:
            raise ValueError("a bank needs at least one frequency and one orientation")
        if not (self.spacing > 1 and self.gamma > 0 and self.eta > 0):
            raise ValueError("spacing must be above 1, and gamma and eta above 0")

    @classmethod
    def from_overlap(
        cls,
        highest_frequency: float,
        frequency_count: int = 4,
        orientation_count: int = 6,
        spacing: float = sqrt(3),
        *,
        overlap: float,
    ) -> Bank:
        """The bank whose neighbouring filters cross at `overlap` times their peak."""
        if not 0 < overlap < 1:
            raise ValueError("overlap must lie between 0 and 1")
        bank = cls(highest_frequency, frequency_count, orientation_count, spacing)
        reach = sqrt(-log(overlap))
        gamma = reach * (spacing + 1) / (pi * (spacing - 1))
        return replace(bank, gamma=gamma, eta=2 * orientation_count * reach / pi**2)

    @property
    def frequencies(self) -> np.ndarray:
        """In cycles a pixel."""
        return self.highest_frequency / self.spacing ** np.arange(self.frequency_count, dtype=float)

    @property
    def orientations(self) -> np.ndarray:
        """The directions in which the waves travel, in degrees anticlockwise on screen."""
        return np.arange(self.orientation_count) * 180 / self.orientation_count

    @property
    def carriers(self) -> np.ndarray:
        """Each filter's centre frequency u + jv, along x and y: (frequency, orientation)."""
        return self.frequencies[:, None] * np.exp(-1j * np.radians(self.orientations))

    @property
    def deviations(self) -> np.ndarray:
        """The standard deviation of each frequency's envelope along its longer axis, in pixels."""
        return max(self.gamma, self.eta) / (self.frequencies * sqrt(2))

    def scaled(self, factor: float) -> Bank:
        """The same filters for an image enlarged by `factor`."""
        return replace(self, highest_frequency=self.highest_frequency / factor)

    def extended(self, higher: int, lower: int) -> Bank:
        """With more frequencies at either end, which scale shifts need."""
        return replace(
            self,
            highest_frequency=self.highest_frequency * self.spacing**higher,
            frequency_count=self.frequency_count + higher + lower,
        )

    def kernels(self, deviations: float = 3.0) -> list[list[np.ndarray]]:
        """Complex convolution kernels, by frequency and then orientation, cut off this far out."""
        return [
            [self._kernel(carrier, ceil(deviations * deviation)) for carrier in row]
            for row, deviation in zip(self.carriers, self.deviations, strict=True)
        ]

    def spectrum(self, carrier: complex, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        """The Fourier transform of the filter with this carrier, at u and v cycles a pixel."""
        relative = (u + 1j * v) / carrier
        return np.exp(-(pi**2) * ((self.gamma * (relative.real - 1)) ** 2 + (self.eta * relative.imag) ** 2))

    def _kernel(self, carrier: complex, radius: int) -> np.ndarray:
        steps = np.arange(-radius, radius + 1)
        cycles = (steps + 1j * steps[:, None]) * np.conj(carrier)
        envelope = np.exp(-((cycles.real / self.gamma) ** 2) - (cycles.imag / self.eta) ** 2)
        return abs(carrier) ** 2 / (pi * self.gamma * self.eta) * envelope * np.exp(2j * pi * cycles.real)
