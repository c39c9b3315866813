"""Labels as the rest of the project sees them, whichever tool wrote them."""

import re
import unicodedata
from dataclasses import dataclass

import numpy as np

from gabormark.data.archive.source import is_video

CORNERS = ("top_left", "top_right", "bottom_right", "bottom_left")
_FRAMES_IN_A_GROUP = 50  # Frames this close are near copies, which would flatter cross-validation.


def folded(landmark: str) -> str:
    """What spellings of one name have in common: `Left Eye` and `left-eye` are both `left_eye`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", landmark).lower().strip(" ."))


def frame_name(file: str, frame: int | None) -> str:
    """The name or location of a still, or of a video's frame: `clip.mp4#12`."""
    return file if frame is None else f"{file}#{frame}"


def split_frame(name: str) -> tuple[str, int | None]:
    """The reverse of `frame_name`."""
    file, _, frame = name.rpartition("#")
    return (file, int(frame)) if is_video(file) and re.fullmatch("[0-9]{1,12}", frame) else (name, None)


def default_group(name: str) -> str:
    """A still is a group by itself, and a video's frame shares one with its neighbours."""
    file, frame = split_frame(name)
    return name if frame is None else frame_name(file, frame - frame % _FRAMES_IN_A_GROUP)


@dataclass(frozen=True)
class LabelledImage:
    """`points` is (objects, landmarks, 2), NaN where hidden. No objects means labelled as empty.

    For a frame of a video, `name` and `location` end in `#` and its number.
    """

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
