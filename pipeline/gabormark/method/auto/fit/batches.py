"""The labelled images in batches. They depend on the labels alone, so any number of workers sums the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np

from gabormark.method.models.workspace import Labelled
from gabormark.method.shapes.geometry import Geometry

_MOST_OBJECTS = 200
_FEWEST_BATCHES = 10
_UNTRUSTED = 0.3


@dataclass(frozen=True, eq=False)
class TrainingImage:
    """A labelled image, with its index among the images, and its objects' rows of the `Geometry`.

    The `trusted` objects are usable in some look, and the `usable` ones in the look that is being learned.
    """

    index: int
    location: str
    shapes: np.ndarray
    centres: np.ndarray
    poses: np.ndarray
    shown: np.ndarray
    trusted: np.ndarray
    usable: np.ndarray

    @property
    def has_objects(self) -> bool:
        return len(self.shapes) > 0

    def moved(self, corner: complex, step: float) -> TrainingImage:
        """As it is in a drawing that starts at `corner`, and takes every `step`th pixel."""
        places = {"shapes": (self.shapes - corner) / step, "centres": (self.centres - corner) / step}
        return replace(self, **places, poses=self.poses / step)

    def distances(self, points: np.ndarray) -> np.ndarray:
        """From each set of landmarks, (N, landmarks), to each object, in its radii: (N, objects).

        Whatever lies on a wrong or partial label still belongs to it.
        """
        misfits = abs(points[:, None] - self.shapes).mean(axis=2)
        shifts = abs(points.mean(axis=1)[:, None] - self.centres)
        reach = np.maximum(abs(self.poses), points.std(axis=1)[:, None])
        return np.where(self.trusted, misfits / abs(self.poses), _UNTRUSTED * shifts / reach)


@dataclass(frozen=True, eq=False)
class ImageBatch:
    """Frames of one fold."""

    number: int
    fold: int
    frames: list[TrainingImage]

    @cached_property
    def objects(self) -> int:
        return sum(int(frame.usable.sum()) for frame in self.frames)


def make_batches(
    images: Sequence[Labelled], geometry: Geometry, folds: np.ndarray, look: int
) -> list[ImageBatch]:
    """Every look has the same batches, under numbers of its own."""
    bounds = np.cumsum([0, *(len(image.points) for image in images)])
    usable = geometry.usable & (geometry.looks == look)
    fields = geometry.shapes, geometry.centres, geometry.poses, geometry.shown, geometry.usable, usable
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
    return [replace(batch, number=batch.number + look * len(batches)) for batch in batches]


def spread_over_folds(batches: Sequence[ImageBatch], objects: int) -> list[ImageBatch]:
    """The first batches of each fold that together hold about this many objects."""
    share, taken = objects / (batches[-1].fold + 1), dict.fromkeys((batch.fold for batch in batches), 0)
    chosen = []
    for batch in batches:
        if taken[batch.fold] < share and batch.objects:
            chosen.append(batch)
            taken[batch.fold] += batch.objects
    return chosen
