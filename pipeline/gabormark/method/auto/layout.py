"""The object's mean shape. A shape is a row of complex points; a pose is its size and angle as one number."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gabormark.method.gabor.compiled import compiled
from gabormark.method.shapes.alignment import motions


class Box(NamedTuple):
    """Around a shape: its middle, the turn that lays it level, and half its width + j · half its height."""

    middle: complex
    levelling: complex
    half: complex


@dataclass(frozen=True, eq=False)
class Layout:
    """`mean` holds the landmarks, centred and of unit root-mean-square radius, and then the support points.

    Lengths throughout the `auto` preset are in that radius. `carry`, (landmarks, points), says how each
    point moves with the landmarks. Jets are taken at the `probes`, which index `mean`, and of which any
    first few are spread out.
    """

    mean: np.ndarray
    carry: np.ndarray
    probes: np.ndarray

    def __post_init__(self) -> None:
        # Compiled loops check no bounds, and these arrays may come from a damaged file.
        if self.carry.shape[1:] != self.mean.shape or not np.isin(self.probes, range(len(self.mean))).all():
            raise ValueError("a layout's arrays disagree")

    @property
    def landmarks(self) -> int:
        return len(self.carry)

    def placed(self, centres: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """The mean shape in each pose: (N, points)."""
        return (centres[:, None] + poses[:, None] * self.mean).astype(np.complex64)

    def fit(self, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres and poses, (N,) each, that come closest to shapes, (N, points), in least squares."""
        fitted = np.empty((2, len(shapes)), np.complex64)
        _project(shapes, self._fitter, fitted)
        return fitted[0], fitted[1]

    @cached_property
    def _fitter(self) -> np.ndarray:
        return np.ascontiguousarray(np.linalg.pinv(motions(self.mean)).T, np.complex64)

    @cached_property
    def length(self) -> float:
        """The longer side of the landmarks' box. A lone landmark counts as two radii long."""
        half = box_around(self.mean[: self.landmarks]).half
        return 2 * (max(half.real, half.imag) or 1.0)

    @cached_property
    def box(self) -> Box:
        return box_around(self.mean)


def box_around(points: np.ndarray) -> Box:
    turn = levelling(points)
    low, high = (complex(end((points * turn).real), end((points * turn).imag)) for end in (np.min, np.max))
    return Box((low + high) / 2 / turn, turn, (high - low) / 2)


def levelling(points: np.ndarray) -> complex:
    """The turn that lays the points' long axis level."""
    return complex(np.exp(-0.5j * np.angle(((points - points.mean()) ** 2).sum())))


@compiled
def _project(shapes: np.ndarray, fitter: np.ndarray, fitted: np.ndarray) -> None:
    """BLAS takes longer to start a complex product this small."""
    for row in range(2):
        for n in range(len(shapes)):
            total = 0j
            for point in range(shapes.shape[1]):
                total += shapes[n, point] * fitter[row, point]
            fitted[row, n] = total
