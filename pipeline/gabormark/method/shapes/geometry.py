"""What the labels alone tell: the mean shape, each object's pose, the odd ones out, and what to search."""

from dataclasses import dataclass
from math import ceil, log

import numpy as np

from gabormark.method.shapes.alignment import as_complex, as_points, fit_poses, mean_shape, motions

SIZE_STEP = 1.3
SMALLEST_RADIUS = 5.0  # pixels
_ANGLE_STEP = 30.0  # degrees
_ONE_ANGLE_COVERS = 25.0
_ALL_ROUND_FROM = 145.0
_ANGLE_MARGIN = 5.0


@dataclass(frozen=True, eq=False)
class Geometry:
    """`mean` is the landmarks' mean shape, of unit radius, and `radius` the median object's, in pixels.

    The rest are by object. `shapes` are the labels with hidden points filled in. `usable` objects show enough
    to have a pose and are not odd: of a shape, size or angle so unlike the rest that the label must be
    wrong.
    """

    mean: np.ndarray
    radius: float
    centres: np.ndarray
    poses: np.ndarray
    shapes: np.ndarray
    shown: np.ndarray
    usable: np.ndarray


def survey(points: np.ndarray, lone_radius: float) -> Geometry:
    """`points` is (objects, landmarks, 2). A lone landmark has no size, and takes `lone_radius`."""
    shown = ~np.isnan(points[..., 0])
    posed = shown.sum(axis=1) >= min(2, points.shape[1])
    shape = mean_shape(points)
    radius = float(np.sqrt(np.mean(shape**2) * 2)) or lone_radius
    mean, fitted = as_complex(shape) / radius, fit_poses(points, shape)
    deviations = np.where(shown, as_complex(fitted.standardise(points)) / radius - mean, 0)
    misfits = abs(deviations).max(axis=1)
    odd = posed & (misfits > max(0.45, 5 * np.median(misfits[posed])))
    for values, gap in (np.angle(fitted.factor), np.radians(50)), (np.log(fitted.scale), log(2)):
        odd[posed & ~odd] = _isolated(values[posed & ~odd], gap)
    usable, poses = posed & ~odd, fitted.factor * radius
    shapes = fitted.centre[:, None] + poses[:, None] * (mean + _filled(deviations, mean, shown, usable))
    return Geometry(mean, radius, fitted.centre, poses, shapes, shown, usable)


def labelled_range(geometry: Geometry) -> tuple[float, tuple[float, float]]:
    """The rotation and scales to search: the labels' own, with a margin that is wider when they are few."""
    poses = geometry.poses[geometry.usable]
    scales, doubt = abs(poses) / geometry.radius, 1 + 4 / len(poses)
    rotation = float(np.degrees(abs(np.angle(poses)).max())) * doubt + _ANGLE_MARGIN
    # Larger sizes cost next to nothing to search.
    return min(rotation, 180.0), (float(scales.min()) / (1.15 * doubt), float(scales.max()) * 1.5 * doubt)


def searched_poses(radius: float, rotation: float, scale: tuple[float, float]) -> np.ndarray:
    """Poses, in pixels, such that every one in the range is within half a step of one of them."""
    sizes = scale[0] * SIZE_STEP ** (np.arange(max(1, ceil(log(scale[1] / scale[0], SIZE_STEP)))) + 0.5)
    if len(sizes) == 1:
        sizes[0] = (scale[0] * scale[1]) ** 0.5
    turns = max(0, ceil((rotation - _ONE_ANGLE_COVERS) / _ANGLE_STEP))
    angles = np.arange(-turns, turns + 1) * min(_ANGLE_STEP, 2 * rotation / (2 * turns + 1))
    if rotation > _ALL_ROUND_FROM:
        angles = np.arange(180, -180, -_ANGLE_STEP)
    return (radius * sizes[:, None] * np.exp(1j * np.radians(angles))).ravel()


def _isolated(values: np.ndarray, gap: float) -> np.ndarray:
    """The few values at either end that a wide gap parts from the rest."""
    order, few = np.argsort(values), len(values) // 10
    breaks = np.flatnonzero(np.diff(values[order]) > gap) + 1
    isolated = np.zeros(len(values), bool)
    isolated[order[: breaks[breaks <= few].max(initial=0)]] = True
    isolated[order[breaks[breaks >= len(values) - few].min(initial=len(values)) :]] = True
    return isolated


def _filled(deviations: np.ndarray, mean: np.ndarray, shown: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Hidden points take their likeliest place under a Gaussian shape prior, given those that are shown."""
    flat, known = as_points(deviations).reshape(len(deviations), -1), np.repeat(shown, 2, axis=1)
    covariance = flat[usable].T @ flat[usable] / max(usable.sum(), 1)
    covariance += np.eye(len(covariance)) * (0.1 * np.trace(covariance) / len(covariance) + 1e-6)
    # The pose was fitted without them, so it is free to change.
    free = as_points(np.concatenate([motions(mean), 1j * motions(mean)])).reshape(4, -1)
    covariance += free.T @ free
    for row in np.flatnonzero(usable & ~shown.all(axis=1)):
        seen = known[row]
        weights = np.linalg.solve(covariance[np.ix_(seen, seen)], flat[row, seen])
        flat[row, ~seen] = covariance[np.ix_(~seen, seen)] @ weights
    return as_complex(flat.reshape(len(flat), -1, 2))
