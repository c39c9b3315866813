"""Labels of two hands become labels of one, in frames that stand beside their mirror images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gabormark.method.auto.chirality import doubled, reflected
from gabormark.method.auto.fit.mirror import mirror_pairings
from gabormark.method.models.workspace import Labelled, ReadGrey, Workspace
from gabormark.method.shapes.alignment import as_complex, as_points, flipped, mean_shape, misfits

_ROUNDS = 2
_FEWEST = 3
_LEAST_SHARE = 0.1
_LEAST_SHARE_IF_SYMMETRIC = 1 / 3  # below it, they are likelier to have left and right swapped
_CLEAR, _CLEAR_SHARE = 2.5, 0.8  # a shape that merely bends either way fits both hands about as well


def other_hand(points: np.ndarray) -> np.ndarray:
    """Which of the objects, (objects, landmarks, 2), are mirror images of most. None are, if few would be."""
    shown = (~np.isnan(points[..., 0])).sum(axis=1)
    other, posed = np.zeros(len(points), bool), points[shown >= 3]
    if len(posed) < 2 * _FEWEST:
        return other
    shape = points[shown.argmax()]
    for _ in range(_ROUNDS):
        plain, mirrored = misfits(posed, shape), misfits(flipped(posed), shape)
        shape = mean_shape(flipped(posed, mirrored < plain))
    fewer = mirrored < plain if np.mean(mirrored < plain) <= 0.5 else plain < mirrored
    clear = np.maximum(plain, mirrored) > _CLEAR * np.minimum(plain, mirrored)
    if fewer.sum() < max(_FEWEST, _LEAST_SHARE * len(posed)) or clear.mean() < _CLEAR_SHARE:
        return other
    mean = as_complex(shape[~np.isnan(shape[:, 0])])
    if fewer.mean() >= _LEAST_SHARE_IF_SYMMETRIC or not mirror_pairings((mean - mean.mean()) / mean.std()):
        other[shown >= 3] = fewer
    return other


def in_one_hand(
    images: Sequence[Labelled], other: np.ndarray, workspace: Workspace
) -> tuple[Sequence[Labelled], Workspace]:
    """The `other` objects are labelled in the mirrored half. Every object's twin is then a mistake."""
    locations, read_grey = [image.location for image in images], workspace.read_grey
    widths = workspace.map(_width, locations, read_grey, description="Measuring images")
    masks = np.split(other, np.cumsum([len(image.points) for image in images])[:-1])
    moved = []
    for image, width, mask in zip(images, widths, masks, strict=True):
        points = image.points.copy()
        points[mask] = as_points(reflected(as_complex(points[mask]), width))
        moved.append(replace(image, points=points))
    return moved, workspace.reading(partial(_read_doubled, read_grey))


def _width(location: str, read_grey: ReadGrey) -> int:
    return read_grey(location).shape[1]


def _read_doubled(read_grey: ReadGrey, location: str) -> np.ndarray:
    return doubled(read_grey(location))
