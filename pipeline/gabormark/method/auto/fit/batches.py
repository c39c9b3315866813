"""The labelled images in batches. They depend on the labels alone, so any number of workers sums the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.method.models.workspace import Labelled
from gabormark.method.shapes.geometry import Geometry

_MOST_OBJECTS = 200
_FEWEST_BATCHES = 10


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """A labelled image, with its index among the images, and its objects' rows of the `Geometry`."""

    index: int
    location: str
    shapes: np.ndarray
    centres: np.ndarray
    poses: np.ndarray
    shown: np.ndarray
    usable: np.ndarray


@dataclass(frozen=True, eq=False)
class ImageBatch:
    """Frames of one fold."""

    number: int
    fold: int
    frames: list[TrainingImage]

    @property
    def objects(self) -> int:
        return sum(int(frame.usable.sum()) for frame in self.frames)

    def usable(self, field: str) -> np.ndarray:
        """A field of the frames, for every usable object."""
        return np.concatenate([getattr(frame, field)[frame.usable] for frame in self.frames])


def make_batches(images: Sequence[Labelled], geometry: Geometry, folds: np.ndarray) -> list[ImageBatch]:
    bounds = np.cumsum([0, *(len(image.points) for image in images)])
    fields = geometry.shapes, geometry.centres, geometry.poses, geometry.shown, geometry.usable
    frames = [
        TrainingImage(index, image.location, *(field[bounds[index] : bounds[index + 1]] for field in fields))
        for index, image in enumerate(images)
    ]
    loads = np.maximum(np.diff(bounds), 1)
    size = min(_MOST_OBJECTS, ceil(1.2 * loads.sum() / _FEWEST_BATCHES))
    batches: list[ImageBatch] = []
    for fold in range(folds.max() + 1):
        members = np.flatnonzero(folds == fold)
        total = loads[members].sum()
        parts = (np.cumsum(loads[members]) - 1) * ceil(total / size) // total
        for part in np.unique(parts):
            batches.append(
                ImageBatch(len(batches), fold, [frames[index] for index in members[parts == part]])
            )
    return batches


def spread_over_folds(batches: Sequence[ImageBatch], objects: int) -> list[ImageBatch]:
    """The first batches of each fold that together hold about this many objects."""
    share, taken = objects / (batches[-1].fold + 1), dict.fromkeys((batch.fold for batch in batches), 0)
    chosen = []
    for batch in batches:
        if taken[batch.fold] < share and batch.objects:
            chosen.append(batch)
            taken[batch.fold] += batch.objects
    return chosen
