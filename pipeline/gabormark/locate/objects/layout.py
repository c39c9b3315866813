"""The object's mean shape. A shape is a row of complex points; a pose is its size and angle as one number."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Layout:
    """`mean` holds the landmarks, centred and of unit root-mean-square radius, and then the support points.

    Lengths throughout the `auto` preset are in that radius. `carry`, (landmarks, points), says how every point
    moves with the landmarks. Jets are taken at the `probes`, which index `mean`; any first few are spread out.
    """

    mean: np.ndarray
    carry: np.ndarray
    probes: np.ndarray

    @property
    def landmarks(self) -> int:
        return len(self.carry)

    def placed(self, centres: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The mean shape in each pose: (N, points)."""
        return (centres[:, None] + poses[:, None] * self.mean).astype(np.complex64)

    def fit(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and poses that come closest to shapes, (N, points)."""
        fitted = (shapes.view(np.float32) @ self._fitter).view(np.complex64)
        return fitted[:, 0], fitted[:, 1]

    def residuals(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shape's pose, and how far its probes are from the mean shape's in that pose: (N, probes)."""
        fitted = (shapes.view(np.float32) @ self._residuals).view(np.complex64)
        return fitted[:, 0], fitted[:, 1:]

    def carried(self, moves: np.ndarray) -> np.ndarray:
        """From the landmarks' moves in x and y, (N, 2 · landmarks), to every point's: (N, points)."""
        return (moves @ self._carry).view(np.complex64)

    def covers(self, offsets: np.ndarray) -> np.ndarray:
        """Whether points, in the object's own axes, lie within the box of the mean shape."""
        middle, turn, half = self._box
        offsets = (offsets - middle) * turn
        return (abs(offsets.real) < half.real) & (abs(offsets.imag) < half.imag)

    @cached_property
    def _fitter(self) -> np.ndarray:
        return _for_pairs(np.linalg.pinv(motions(self.mean)))

    @cached_property
    def _residuals(self) -> np.ndarray:
        fitter = np.linalg.pinv(motions(self.mean))
        residuals = np.eye(len(self.mean)) - fitter @ motions(self.mean)
        return _for_pairs(np.column_stack([fitter[:, 1], residuals[:, self.probes]]))

    @cached_property
    def _carry(self) -> np.ndarray:
        return _for_pairs(self.carry)

    @cached_property
    def _box(self) -> tuple[complex, complex, complex]:
        turn = levelling(self.mean)
        points = self.mean * turn
        low, high = (complex(end(points.real), end(points.imag)) for end in (np.min, np.max))
        return (low + high) / 2 / turn, turn, (high - low) / 2


def motions(points: np.ndarray) -> np.ndarray:
    """How points move with their centre, and with their pose: (2, points)."""
    return np.stack([np.ones_like(points), points])


def levelling(points: np.ndarray) -> complex:
    """The turn that lays the points' long axis level."""
    return complex(np.exp(-0.5j * np.angle(((points - points.mean()) ** 2).sum())))


def _for_pairs(matrix: np.ndarray) -> np.ndarray:
    """A complex matrix as a real one for x, y pairs: BLAS starts a small real product several times sooner."""
    return (np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, 1], [-1, 0]])).astype(np.float32)
