"""Support points: unlabelled places on the object that look the same from one object to the next."""

import cv2
import numpy as np

from gabormark.learn.alignment import as_complex, as_points
from gabormark.locate.objects.layout import Layout

_MARGIN = 0.12  # beyond the landmarks' hull
_LEAST_BREADTH = 0.3  # either way from the long axis, for landmarks that lie in a line
_SPACING = 0.09


def candidate_places(mean: np.ndarray) -> np.ndarray:
    """Places in and on the outline of the landmarks' hull."""
    turn = np.exp(-0.5j * np.angle((mean**2).sum()))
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
    """Spread `count` probes over the landmarks and the places, favouring places whose `stability` is high."""
    others = _spread(mean[:1], mean, np.ones(len(mean)), min(len(mean), count + count // 2) - 1)
    landmark_probes = np.unique([0, *others])
    wanted = max(count - len(landmark_probes), 0)
    support = places[_spread(mean[landmark_probes], places, np.sqrt(stability), wanted)]
    probes = np.concatenate([landmark_probes, len(mean) + np.arange(len(support))])
    return Layout(np.concatenate([mean, support]), len(mean), probes)


def with_support(landmarks: np.ndarray, mean: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Where the places lie on objects, given in the standard pose as (N, landmarks): (N, landmarks + places).

    They follow the landmarks' affine change, and then the nearer landmarks' own movements.
    """

    def kernel(a: np.ndarray) -> np.ndarray:
        return 30 * (1 + (a[:, None] * mean.conj()).real) + np.exp(-2 * abs(a[:, None] - mean) ** 2)

    weights = np.linalg.solve(kernel(mean) + 0.1 * np.eye(len(mean)), kernel(places).T)
    return np.concatenate([landmarks, places + (landmarks - mean) @ weights], axis=1)


def _spread(taken: np.ndarray, places: np.ndarray, worth: np.ndarray, count: int) -> list[int]:
    distances = abs(places[:, None] - taken).min(axis=1)
    chosen = []
    for _ in range(count):
        chosen.append(int((distances * worth).argmax()))
        distances = np.minimum(distances, abs(places - places[chosen[-1]]))
    return chosen
