"""The standard pose: the labels' mean shape, and the similarity that takes it onto each object."""

from dataclasses import dataclass

import numpy as np

_ROUNDS = 10


@dataclass(frozen=True, eq=False)
class Poses:
    """With points as x + jy, each object is about `factor` · shape + `centre`. Both are (objects,)."""

    factor: np.ndarray
    centre: np.ndarray

    @property
    def scale(self) -> np.ndarray:
        return np.abs(self.factor)

    @property
    def rotation(self) -> np.ndarray:
        """In degrees, anticlockwise on screen."""
        return -np.degrees(np.angle(self.factor))

    def standardise(self, points: np.ndarray) -> np.ndarray:
        """Each object's points in the standard pose: (objects, landmarks, 2)."""
        return as_points((as_complex(points) - self.centre[:, None]) / self.factor[:, None])


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def as_points(places: np.ndarray) -> np.ndarray:
    return np.stack([places.real, places.imag], axis=-1)


def motions(points: np.ndarray) -> np.ndarray:
    """How points move with their centre, and with their pose: (2, points)."""
    return np.stack([np.ones_like(points), points])


def fit_poses(points: np.ndarray, shape: np.ndarray) -> Poses:
    """Fit a shape to each object of points, (objects, landmarks, 2), in least squares, ignoring NaN.

    An object that shows a single place keeps the shape's size and angle.
    """
    places, standard = np.broadcast_arrays(as_complex(points), as_complex(shape))
    shown = ~np.isnan(places + standard)
    places, standard = np.where(shown, places, 0), np.where(shown, standard, 0)
    counts = np.maximum(shown.sum(axis=1), 1)
    centre, standard_centre = places.sum(axis=1) / counts, standard.sum(axis=1) / counts
    spread = (standard - standard_centre[:, None]) * shown
    factor = np.vecdot(spread, places) / np.maximum(np.vecdot(spread, spread).real, 1e-9)
    factor = np.where(abs(factor) > 1e-3, factor, 1)
    return Poses(factor, centre - factor * standard_centre)


def mean_shape(points: np.ndarray) -> np.ndarray:
    """The Procrustes mean, (landmarks, 2): centred, at the objects' median size and mean angle.

    Medians keep a few wrong labels from bending it. Every landmark must be shown at least once.
    """
    shown = ~np.isnan(points[..., 0])
    shape = points[shown.sum(axis=1).argmax()]
    for _ in range(_ROUNDS):
        shared = (shown & ~np.isnan(shape[:, 0])).sum(axis=1)
        posed = shared >= min(2, shared.max())
        poses = fit_poses(points[posed], shape)
        places = as_complex(_median(poses.standardise(points[posed])))
        angle = np.angle((poses.factor / poses.scale).sum())
        shape = as_points((places - np.nanmean(places)) * np.median(poses.scale) * np.exp(1j * angle))
    # A landmark that is never shown with two others can only be placed by an offset.
    return np.where(np.isnan(shape), _median(fit_poses(points, shape).standardise(points)), shape)


def flipped(points: np.ndarray, which: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The objects, with `which` of them mirrored about x = 0."""
    points = points.copy()
    points[which, ..., 0] *= -1
    return points


def residuals(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """Each point's distance from the shape fitted to its object."""
    poses = fit_poses(points, shape)
    return abs(as_complex(points) - poses.factor[:, None] * as_complex(shape) - poses.centre[:, None])


def misfits(points: np.ndarray, shape: np.ndarray) -> np.ndarray:
    """What a similarity leaves unexplained, as a share of each object's spread."""
    spread = np.nanvar(points, axis=1).sum(axis=1)
    return np.sqrt(np.nanmean(residuals(points, shape) ** 2, axis=1) / np.maximum(spread, 1))


def shape_size(shape: np.ndarray) -> float:
    """The distance between the two landmarks farthest apart."""
    places = as_complex(shape)
    return float(abs(places[:, None] - places).max())


def longer_sides(points: np.ndarray) -> np.ndarray:
    """The longer side of each object's upright box, or NaN if it hides a landmark or has only one."""
    sides = np.ptp(points, axis=1).max(axis=1)
    return np.where(sides > 0, sides, np.nan)


def _median(points: np.ndarray) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(points), axis=0).filled(np.nan)
