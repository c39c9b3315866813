"""Labels of two hands become labels of one, in frames that stand beside their mirror images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gabormark.method.auto.chirality import doubled, reflected
from gabormark.method.models.workspace import Labelled, ReadGrey, Workspace
from gabormark.method.shapes.alignment import as_complex, as_points


def in_one_hand(
    images: Sequence[Labelled], other: np.ndarray, workspace: Workspace
) -> tuple[Sequence[Labelled], Workspace]:
    """The `other` objects are labelled in the mirrored half. Every object's twin is then a negative."""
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
