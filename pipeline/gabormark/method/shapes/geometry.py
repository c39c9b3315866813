"""What the labels alone tell: the mean shape, each object's pose, the odd ones out, and what to search."""

from dataclasses import dataclass, replace
from math import ceil, log
from typing import Any

import numpy as np

from gabormark.method.shapes.alignment import as_complex, as_points, fit_poses, mean_shape, motions
from gabormark.method.shapes.looks import assign_looks

SIZE_STEP = 1.3
SMALLEST_RADIUS = 5.0  # pixels
_ANGLE_STEP = 30.0  # degrees
_ONE_ANGLE_COVERS = 25.0
_ALL_ROUND_FROM = 145.0
_ANGLE_MARGIN = 5.0


@dataclass(frozen=True, eq=False)
class Geometry:
    """`mean` is the landmarks' mean shape, of unit radius, and `radius` the median object's, in pixels.
    `means`, (looks, landmarks), has each look's own.

    The rest are by object. `shapes` are the labels with hidden points filled in, and a pose takes the mean of
    the object's look onto it. `usable` objects show enough to have a pose and are not odd: of a shape, size
    or angle so unlike the rest that the label must be wrong.
    """

    mean: np.ndarray
    radius: float
    means: np.ndarray
    looks: np.ndarray
    centres: np.ndarray
    poses: np.ndarray
    shapes: np.ndarray
    shown: np.ndarray
    usable: np.ndarray


def survey(points: np.ndarray, lone_radius: float) -> Geometry:
    """`points` is (objects, landmarks, 2). A lone landmark has no size, and takes `lone_radius`."""
    pooled = _survey_look(points, mean_shape(points), lone_radius)
    posed = pooled.shown.sum(axis=1) >= min(3, points.shape[1])
    looks = np.zeros(len(points), int)
    looks[posed] = assign_looks(pooled.shapes[posed], pooled.mean)
    if not looks.any():
        return pooled
    parts = [_own_look(points[looks == look], pooled, looks == look) for look in range(looks.max() + 1)]
    order = looks.argsort(kind="stable").argsort()
    names = "centres", "poses", "shapes", "usable"
    fields: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts])[order] for name in names
    }
    return replace(pooled, means=np.array([part.mean for part in parts]), looks=looks, **fields)


def _own_look(points: np.ndarray, pooled: Geometry, members: np.ndarray) -> Geometry:
    """A landmark that this look never shows keeps the place that the other looks give it."""
    never = ~pooled.shown[members].any(axis=0)
    points[:, never] = as_points(pooled.shapes[members][:, never])
    shape = as_complex(mean_shape(points))
    return _survey_look(points, as_points(shape * np.exp(1j * np.angle(np.vdot(shape, pooled.mean)))), 0)


def _survey_look(points: np.ndarray, shape: np.ndarray, lone_radius: float) -> Geometry:
    shown = ~np.isnan(points[..., 0])
    posed = shown.sum(axis=1) >= min(2, points.shape[1])
    radius = float(np.sqrt(np.mean(shape**2) * 2)) or lone_radius
    mean, fitted = as_complex(shape) / radius, fit_poses(points, shape)
    deviations = np.where(shown, as_complex(fitted.standardise(points)) / radius - mean, 0)
    misfits = abs(deviations).max(axis=1)
    odd = posed & (misfits > max(0.45, 5 * np.median(misfits[posed])))
    for values, gap in (np.angle(fitted.factor), np.radians(50)), (np.log(fitted.scale), log(2)):
        odd[posed & ~odd] = _isolated(values[posed & ~odd], gap)
    usable, poses, looks = posed & ~odd, fitted.factor * radius, np.zeros(len(points), int)
    shapes = fitted.centre[:, None] + poses[:, None] * (mean + _filled(deviations, mean, shown, usable))
    return Geometry(mean, radius, mean[None], looks, fitted.centre, poses, shapes, shown, usable)


def bending(shapes: np.ndarray, mean: np.ndarray) -> float:
    """How far a typical one of the shapes, (objects, landmarks), lies from an affine copy of the mean.

    It is a root mean square, in radii.
    """
    affine = np.stack([*motions(mean), mean.conj()])
    residuals = shapes - shapes @ np.linalg.pinv(affine) @ affine
    return float(np.median(residuals.std(axis=1) / np.maximum(shapes.std(axis=1), 1)))


def labelled_range(poses: np.ndarray) -> tuple[float, tuple[float, float]]:
    """The rotation and radii to search: the poses' own, with a margin that is wider when they are few."""
    radii, doubt = abs(poses), 1 + 4 / len(poses)
    rotation = float(np.degrees(abs(np.angle(poses)).max())) * doubt + _ANGLE_MARGIN
    # Larger sizes cost next to nothing to search.
    return min(rotation, 180.0), (float(radii.min()) / (1.15 * doubt), float(radii.max()) * 1.5 * doubt)


def searched_poses(rotation: float, radii: tuple[float, float]) -> np.ndarray:
    """Poses, in pixels, such that every one in the range is within half a step of one of them."""
    sizes = radii[0] * SIZE_STEP ** (np.arange(max(1, ceil(log(radii[1] / radii[0], SIZE_STEP)))) + 0.5)
    if len(sizes) == 1:
        sizes[0] = (radii[0] * radii[1]) ** 0.5
    turns = max(0, ceil((rotation - _ONE_ANGLE_COVERS) / _ANGLE_STEP))
    angles = np.arange(-turns, turns + 1) * min(_ANGLE_STEP, 2 * rotation / (2 * turns + 1))
    if rotation > _ALL_ROUND_FROM:
        angles = np.arange(180, -180, -_ANGLE_STEP)
    return (sizes[:, None] * np.exp(1j * np.radians(angles))).ravel()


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
