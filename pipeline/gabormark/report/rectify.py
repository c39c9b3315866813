"""Cutting an object out of a frame in its standard pose."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from gabormark.data.labels.annotations import polygon
from gabormark.data.labels.records import CORNERS
from gabormark.method.shapes.alignment import flipped, misfits
from gabormark.report.pictures import warp

_MARGIN = 0.25
_RECTANGULAR = 0.75  # of its bounding box, the share that four landmarks must enclose to count as corners


@dataclass(frozen=True)
class Rectifier:
    """`targets` is where each landmark goes in a crop of this `size`: (landmarks, 2)."""

    size: tuple[int, int]
    targets: np.ndarray
    in_perspective: bool
    offsets: np.ndarray | float = 0.0  # from a single landmark to the places that stand in for it
    may_mirror: bool = False  # for a model of both chiralities, whose crops all show the commoner

    @classmethod
    def of(
        cls, landmarks: tuple[str, ...], shape: np.ndarray, size: tuple[int, int] | None, margin: float | None
    ) -> Rectifier:
        """Four corners are stretched to fill the crop. Any other shape keeps its proportions.

        `margin` is a share of the object's longer side. The default size is the labelled one.
        """
        corners = _as_rectangle(landmarks, shape)
        points = shape if corners is None else corners
        if margin is None:
            margin = _MARGIN if corners is None else 0
        extent = np.maximum(np.ptp(points, axis=0) + 2 * margin * np.ptp(points, axis=0).max(), 1)
        size = size or (round(extent[0]), round(extent[1]))
        zoom = (size / extent).min() if corners is None else size / extent
        middle = (points.min(axis=0) + points.max(axis=0)) / 2
        return cls(size, (points - middle) * zoom + (np.array(size) - 1) / 2, corners is not None)

    @classmethod
    def around_point(cls, side: float, size: tuple[int, int] | None, margin: float | None) -> Rectifier:
        """A single landmark shows no pose, so its object is taken to be an upright square."""
        diagonal = np.array([(-0.5, -0.5), (0.5, 0.5)]) * side
        return replace(cls.of((), diagonal, size, margin), offsets=diagonal)

    def __call__(self, frame: np.ndarray, points: np.ndarray) -> np.ndarray:
        points = points + self.offsets
        # Corners that cross or bend inward have no perspective that shows them whole.
        if self.in_perspective and _is_convex(points, self.targets):
            matrix = cv2.getPerspectiveTransform(points.astype(np.float32), self.targets.astype(np.float32))
        else:
            matrix = _similarity(points, self.targets, self.may_mirror)
        zoom = np.linalg.norm(self.targets.std(axis=0)) / np.linalg.norm(points.std(axis=0))
        return warp(frame, matrix, self.size, float(zoom))


def _as_rectangle(landmarks: tuple[str, ...], shape: np.ndarray) -> np.ndarray | None:
    """The upright rectangle that four landmarks are the corners of, by their names or by their places."""
    places = [(float(x), float(y)) for x, y in shape]
    if set(landmarks) == set(CORNERS):
        corners = dict(zip(landmarks, places, strict=True))
    else:
        corners = polygon("", places).points if len(places) == 4 else {}
        if not corners or _area(list(corners.values())) < _RECTANGULAR * np.ptp(shape, axis=0).prod():
            return None
    clockwise = np.array([corners[name] for name in CORNERS])
    sides = np.linalg.norm(np.roll(clockwise, -1, axis=0) - clockwise, axis=1)
    rectangle = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * sides.reshape(2, 2).mean(axis=0)
    return rectangle[[clockwise.tolist().index(list(place)) for place in places]]


def _area(polygon: list[tuple[float, float]]) -> float:
    return cv2.contourArea(np.array(polygon, np.float32))


def _is_convex(points: np.ndarray, targets: np.ndarray) -> bool:
    around = np.argsort(np.angle((targets - targets.mean(axis=0)) @ (1, 1j)))
    return cv2.isContourConvex(points[around].astype(np.float32))


def _similarity(points: np.ndarray, targets: np.ndarray, may_mirror: bool) -> np.ndarray:
    is_mirrored = may_mirror and np.less(*misfits(np.stack([flipped(points), points]), targets))
    across = -1 if is_mirrored else 1
    places = np.c_[points @ (across, 1j), np.ones(len(points))]
    (turn, shift), *_ = np.linalg.lstsq(places, targets @ (1, 1j))
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]])
    return matrix * (across, 1, 1)
