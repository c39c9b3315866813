"""Chirality: objects that come in two hands, as wings do. A frame is searched beside its mirror image."""

from dataclasses import replace

import numpy as np

from gabormark.method.auto.detections import Detections


def doubled(grey: np.ndarray) -> np.ndarray:
    return np.hstack([grey, grey[:, ::-1]])


def reflected(points: np.ndarray, width: int) -> np.ndarray:
    """From one half of a doubled frame to the other. `width` is that of a half."""
    return (2 * width - 1) - points.conj()


def in_mirrored_half(points: np.ndarray, width: int) -> np.ndarray:
    return points.real.mean(axis=1) > width - 0.5


def folded(found: Detections, width: int) -> Detections:
    """Move the mirrored ones from a doubled frame into the frame itself, or back."""
    if not found.mirrored.any():
        return found
    return replace(
        found,
        points=np.where(found.mirrored[:, None], reflected(found.points, width), found.points),
        poses=np.where(found.mirrored, found.poses.conj(), found.poses),
    )
