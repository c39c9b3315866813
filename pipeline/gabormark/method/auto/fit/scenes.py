"""The frames in which training descriptors for the search's own mistakes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.fit import clutter
from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.screen import DetectionWindow
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.models.workspace import ReadGrey
from gabormark.method.shapes.geometry import SIZE_STEP

_MOST_FRAMES = 160
_FEWEST_SCENES = 160  # with few frames, each is searched in more ways
_CLUTTER_FRAMES = 40


@dataclass(frozen=True, eq=False)
class Scene:
    """A pyramid and how to search it. Clutter has no `frame`. In a `turned` scene no object is upright."""

    pyramid: Pyramid
    window: DetectionWindow
    frame: TrainingImage | None
    turned: bool = False

    @property
    def doubtful(self) -> bool:
        return self.frame is not None and len(self.frame.shapes) > 0 and not self.turned

    def is_negative(self, centres: np.ndarray, poses: np.ndarray, tolerance: float) -> np.ndarray:
        """Which poses are more than `tolerance` radii from every labelled object's.

        Those that lie on an object in a turned scene are no mistakes, for it may look the same upside down.
        """
        if self.frame is None:
            return np.ones(len(centres), bool)
        frame = self.frame
        shifts = abs(centres[:, None] - frame.centres) / abs(frame.poses)
        ratios = poses[:, None] / frame.poses
        distances = np.hypot(shifts, abs(np.log(abs(ratios) if self.turned else ratios)))
        return np.where(frame.usable, distances > tolerance, shifts > 1.5).all(axis=1)


@dataclass(frozen=True, eq=False)
class SceneBatch:
    number: int
    fold: int
    frames: list[TrainingImage]
    turns: int
    clutter: int

    @property
    def count(self) -> int:
        return len(self.frames) * (1 + self.turns) + self.clutter

    def first_few(self) -> "SceneBatch":
        return replace(self, frames=self.frames[:4], clutter=1)

    def scenes(
        self, window: DetectionWindow, read_grey: ReadGrey, random: np.random.Generator
    ) -> Iterator[Scene]:
        """Each frame as it is searched, and then at other angles and sizes, where it shows other mistakes."""
        sizes = np.unique(abs(window.poses).round(3))
        for frame in self.frames:
            pyramid = Pyramid.of(read_grey(frame.location))
            yield Scene(pyramid, window, frame)
            for _ in range(0 if window.all_round else self.turns):
                turn = np.exp(0.5j * np.pi * random.integers(1, 4)) * SIZE_STEP ** -(random.integers(3))
                yield Scene(pyramid, replace(window, poses=sizes * turn, all_round=False), frame, turned=True)
        for _ in range(self.clutter):
            yield clutter_scene(window, random)


def clutter_scene(window: DetectionWindow, random: np.random.Generator) -> Scene:
    poses = clutter.RADIUS * SIZE_STEP ** np.arange(-1, 3) + 0j
    return Scene(Pyramid.of(clutter.clutter(random)), replace(window, poses=poses, all_round=False), None)


def scene_batches(
    batches: Sequence[ImageBatch], effort: float, random: np.random.Generator
) -> list[SceneBatch]:
    """A seeded sample of the frames, in one or two batches a fold."""
    folds = batches[-1].fold + 1
    parts = 2 * folds if folds < 8 else folds
    chosen = []
    for fold in range(folds):
        frames = [frame for batch in batches if batch.fold == fold for frame in batch.frames]
        order = random.permutation(len(frames))[: ceil(effort * _MOST_FRAMES / folds)]
        chosen += [
            (fold, [frames[index] for index in part])
            for part in np.array_split(np.sort(order), parts // folds)
        ]
    turns = int(np.clip(effort * _FEWEST_SCENES // sum(len(frames) for _, frames in chosen) - 1, 1, 4))
    return [
        SceneBatch(number, *part, turns, ceil(effort * _CLUTTER_FRAMES / parts))
        for number, part in enumerate(chosen)
    ]
