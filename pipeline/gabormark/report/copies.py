"""Frames of an archive as stills for a labelling tool, and the way back from their names."""

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.source import is_video
from gabormark.data.labels.images import path_ends
from gabormark.data.labels.records import LabelledImage, split_frame
from gabormark.errors import UsageError
from gabormark.report.file_names import safe_path
from gabormark.report.pictures import encode

IMAGES_SUFFIX = "-images"


def copy_name(source: str, frame: int) -> str:
    return f"{safe_path(source)}_{frame}.png" if is_video(source) else safe_path(source)


def write_copy(root: str, source: str, frame: int, pixels: np.ndarray, folder: str) -> str:
    """A still is copied as it is. Returns the name. Another picture is never replaced: it may have labels."""
    name = copy_name(source, frame)
    location = storage.join(folder, name)
    data = encode(pixels, ".png") if is_video(source) else storage.read_bytes(storage.join(root, source))
    if storage.exists(location) and storage.read_bytes(location) != data:
        raise UsageError(f"{location} is there already, and is another picture. Choose another --out.")
    storage.write_bytes(location, data)
    return name


class LabelledFrames:
    """Which frames of an archive some labels cover, whether they name the archive's files or copies."""

    def __init__(self, images: Iterable[LabelledImage], root: str) -> None:
        self._root = root
        self._frames: dict[str, set[int]] = defaultdict(set)
        # Labelled stills, by each end of their paths.
        self._namesakes: dict[str, list[str]] = defaultdict(list)
        for image in images:
            file, frame = split_frame(image.location)
            names = {split_frame(image.name)[0], file.removeprefix(f"{root}/")}
            names.add(file.rpartition(f"{IMAGES_SUFFIX}/")[2])
            if (copy := re.fullmatch(r"(.+)_([0-9]{1,12})\.\w+", file, re.DOTALL)) and is_video(copy[1]):
                names, frame = set(path_ends(copy[1])), int(copy[2])
            for end in path_ends(file) if frame is None else ():
                self._namesakes[end].append(file)
            for name in names:
                self._frames[name].add(frame or 0)

    def __call__(self, source: str) -> set[int]:
        if not self._frames:
            return set()
        copy = safe_path(source)
        if frames := self._frames.get(source, set()) | self._frames.get(copy, set()):
            return frames
        return {0} if any(self._is_copy(file, source) for file in self._namesakes.get(copy, ())) else set()

    def _is_copy(self, file: str, source: str) -> bool:
        try:
            return storage.read_bytes(file) == storage.read_bytes(storage.join(self._root, source))
        except storage.NotFound, storage.Forbidden:
            return False
