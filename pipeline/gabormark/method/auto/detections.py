"""What a search of a frame gives, before it becomes rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    """`points`, (N, landmarks) complex, are in the frame's pixels. The other arrays are (N,).

    A pose is the object's x axis, one radius long. `looks` index the model's, and a `mirrored` object is of
    the rarer hand. A shape that the search gave up on has a probability of 0.
    """

    points: np.ndarray
    poses: np.ndarray
    scores: np.ndarray
    probabilities: np.ndarray
    looks: np.ndarray
    mirrored: np.ndarray

    @classmethod
    def none(cls, landmarks: int) -> Detections:
        points, poses = np.empty((0, landmarks), np.complex64), np.empty(0, np.complex64)
        return cls(
            points,
            poses,
            np.empty(0, np.float32),
            np.empty(0, np.float32),
            np.empty(0, int),
            np.empty(0, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence[Detections]) -> Detections:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Detections:
        return Detections(*(values[rows] for values in vars(self).values()))
