"""Labels as the rest of the project sees them, whichever tool wrote them."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

CORNERS = ("top_left", "top_right", "bottom_right", "bottom_left")


def folded(landmark: str) -> str:
    """What spellings of one name have in common: `Left Eye` and `left-eye` are both `left_eye`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", landmark).lower())


@dataclass(frozen=True)
class LabelledImage:
    """`points` is (objects, landmarks, 2), NaN where hidden. No objects means labelled as empty."""

    name: str
    location: str
    points: np.ndarray
    group: str


@dataclass(frozen=True)
class LabelSet:
    """Landmarks and images in name order, and objects from left to right, however a file lists them.

    A fault stops training, and a note does not. `labels check` shows both.
    """

    landmarks: tuple[str, ...]
    images: tuple[LabelledImage, ...]
    faults: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def points(self) -> np.ndarray:
        """Every image's objects together: (objects, landmarks, 2)."""
        return np.concatenate([image.points for image in self.images])
