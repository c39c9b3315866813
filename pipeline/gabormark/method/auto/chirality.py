"""Chirality: objects that come in two hands, as wings do. A frame is searched beside its mirror image."""

from dataclasses import replace

import numpy as np

from gabormark.method.auto.detector import Constellations


def doubled(grey: np.ndarray) -> np.ndarray:
    return np.hstack([grey, grey[:, ::-1]])


def reflected(points: np.ndarray, width: int) -> np.ndarray:
    """From one half of a doubled frame to the other. `width` is that of a half."""
    return (2 * width - 1) - points.conj()


def folded(found: Constellations, width: int) -> Constellations:
    """Those of a doubled frame, in the frame itself."""
    other = _in_mirrored_half(found.points, width)
    return replace(
        found,
        points=np.where(other[:, None], reflected(found.points, width), found.points),
        poses=np.where(other, found.poses.conj(), found.poses),
    )


def without_twins(found: Constellations, width: int, apart: float) -> Constellations:
    """An object may pass in both halves of a doubled frame, under `apart` radii apart. Keep the better."""
    count = len(found.scores)
    centres = folded(found, width).points[:count].mean(axis=1)
    halves = _in_mirrored_half(found.points[:count], width)
    near = abs(centres[:, None] - centres) < apart * abs(found.poses[:count])
    twins = near & (halves[:, None] != halves)
    lost = np.flatnonzero(np.tril(twins).any(axis=1))
    return Constellations(**{name: np.delete(values, lost, axis=0) for name, values in vars(found).items()})


def _in_mirrored_half(points: np.ndarray, width: int) -> np.ndarray:
    return points.real.mean(axis=1) > width - 0.5
