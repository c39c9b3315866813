"""What a model finds in one frame."""

from dataclasses import dataclass

import numpy as np

NO_OBJECT = 0

CANDIDATE = np.dtype(
    [
        ("landmark", np.int16),  # an index into the model's landmarks
        ("rank", np.int16),
        ("x", np.float32),
        ("y", np.float32),
        ("score", np.float32),
        ("confidence", np.float32),
        ("scale", np.float32),
        ("rotation", np.float32),
        ("object", np.int16),  # NO_OBJECT, or the number of the object that it belongs to
        ("visible", np.bool_),
    ]
)

OBJECT = np.dtype(
    [
        ("object", np.int16),
        ("probability", np.float32),
        ("x_min", np.float32),
        ("y_min", np.float32),
        ("x_max", np.float32),
        ("y_max", np.float32),
        ("scale", np.float32),
        ("rotation", np.float32),
    ]
)


@dataclass(frozen=True)
class Findings:
    """Record arrays of `CANDIDATE`, by landmark and then rank, and of `OBJECT`, best first."""

    candidates: np.ndarray
    objects: np.ndarray
