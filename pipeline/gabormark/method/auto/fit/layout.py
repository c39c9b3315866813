"""Support points: unlabelled places on the object that look the same from one object to the next."""

import cv2
import numpy as np

from gabormark.method.auto.layout import Layout, levelling
from gabormark.method.shapes.alignment import as_complex, as_points, motions

_MARGIN = 0.12  # beyond the landmarks' hull
_LEAST_BREADTH = 0.3  # either way from the long axis, for landmarks that lie in a line
_SPACING = 0.09


def candidate_places(mean: np.ndarray) -> np.ndarray:
    """Places in and on the outline of the landmarks' hull."""
    turn = levelling(mean)
    points = mean * turn
    breadth = _LEAST_BREADTH if abs(mean).max() else 0.7
    margin = max(_MARGIN, breadth - np.ptp(points.imag) / 2)
    disc = margin * np.exp(2j * np.pi * np.arange(16) / 16)
    hull = cv2.convexHull(as_points((points[:, None] + disc).ravel()).astype(np.float32))
    corners = as_complex(hull[:, 0])
    corners = np.append(corners, corners[0])
    along = np.append(0, np.cumsum(abs(np.diff(corners))))
    outline = np.interp(np.arange(0, along[-1], _SPACING), along, corners)
    steps = np.arange(-40, 41) * _SPACING
    grid = (steps + 1j * steps[:, None]).ravel()
    grid = grid[abs(grid) <= abs(corners).max()]
    inside = [
        cv2.pointPolygonTest(hull, (place.real, place.imag), True) > _SPACING / 2 for place in grid.tolist()
    ]
    return np.concatenate([outline, grid[inside]]) / turn


def choose_layout(mean: np.ndarray, places: np.ndarray, stability: np.ndarray, count: int) -> Layout:
    """Spread `count` probes over the landmarks, and over the places with a leaning to high `stability`."""
    probed = [0, *_spread(mean[:1], mean, np.ones(len(mean)), min(len(mean), count + count // 2) - 1)]
    support = places[_spread(mean[probed], places, np.sqrt(stability), max(count - len(probed), 0))]
    points = np.concatenate([mean, support])
    probes = np.concatenate([probed, np.arange(len(mean), len(points))]).astype(int)
    order = [0, *_spread(mean[:1], points[probes], np.ones(len(probes)), len(probes) - 1)]
    carry = np.ascontiguousarray(np.column_stack([np.eye(len(mean)), carry_to(support, mean)]))
    return Layout(points, carry, probes[order])


def carry_to(places: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """How places move with the landmarks, (landmarks, places): with their pose, their affine change, and
    then the nearer ones' own movements.
    """

    def kernel(points: np.ndarray) -> np.ndarray:
        affine = 1 + (mean[:, None] * points.conj()).real
        return 30 * affine + np.exp(-2 * abs(mean[:, None] - points) ** 2)

    weights = np.linalg.solve(kernel(mean) + 0.1 * np.eye(len(mean)), kernel(places))
    return weights + np.linalg.pinv(motions(mean)) @ (motions(places) - motions(mean) @ weights)


def _spread(taken: np.ndarray, places: np.ndarray, worth: np.ndarray, count: int) -> list[int]:
    distances = abs(places[:, None] - taken).min(axis=1)
    chosen = []
    for _ in range(count):
        chosen.append(int((distances * worth).argmax()))
        distances = np.minimum(distances, abs(places - places[chosen[-1]]))
    return chosen
