"""The object's mean shape. A shape is a row of complex points; a pose is its size and angle as one number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Layout:
    """`mean` holds the landmarks, centred and of unit root-mean-square radius, and then the support points.

    Lengths throughout the `auto` preset are in that radius. Jets are taken at the `probes`, which index
    `mean`.
    """

    mean: np.ndarray
    landmarks: int
    probes: np.ndarray

    def placed(self, centres: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The mean shape in each pose: (N, points)."""
        return (centres[:, None] + poses[:, None] * self.mean).astype(np.complex64)

    def fit(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and poses that come closest to shapes, (N, points)."""
        centres, poses = (shapes @ self._fitter).T
        return centres, poses

    def deviations(self, shapes: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """How far each probe is from its place in the mean shape, in the object's axes: (N, 2 · probes)."""
        return ((shapes @ self._residuals) / poses[:, None]).view(np.float32)

    def covers(self, offsets: np.ndarray) -> np.ndarray:
        """Whether points, in the object's own axes, lie within the box of the mean shape."""
        middle, turn, half = self._box
        offsets = (offsets - middle) * turn
        return (abs(offsets.real) < half.real) & (abs(offsets.imag) < half.imag)

    @cached_property
    def _fitter(self) -> np.ndarray:
        return np.linalg.pinv(np.stack([np.ones_like(self.mean), self.mean])).astype(np.complex64)

    @cached_property
    def _residuals(self) -> np.ndarray:
        residuals = np.eye(len(self.mean)) - self._fitter @ np.stack([np.ones_like(self.mean), self.mean])
        return np.ascontiguousarray(residuals[:, self.probes], np.complex64)

    @cached_property
    def _box(self) -> tuple[complex, complex, complex]:
        """Along the shape's own long axis, which need not be level."""
        turn = np.exp(-0.5j * np.angle(((self.mean - self.mean.mean()) ** 2).sum()))
        points = self.mean * turn
        low, high = (
            complex(points.real.min(), points.imag.min()),
            complex(points.real.max(), points.imag.max()),
        )
        return complex((low + high) / 2 / turn), complex(turn), (high - low) / 2
