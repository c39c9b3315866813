"""The pixels of labelled images, which are stills or frames of videos."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.frames import read_frame, read_frames
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.labels.records import split_frame
from gabormark.errors import GabormarkError


def read_image(location: str, *, colour: bool = False) -> np.ndarray:
    file, frame = split_frame(location)
    return read_frame(file, frame or 0, colour=colour)


def by_file(locations: Iterable[str]) -> list[list[str]]:
    """The locations, with the frames of each video together."""
    files = defaultdict(list)
    for location in dict.fromkeys(locations):
        files[split_frame(location)[0]].append(location)
    return list(files.values())


def read_images(
    locations: Iterable[str], *, colour: bool = False
) -> Iterator[tuple[str, np.ndarray | GabormarkError]]:
    """Each location with its pixels, or with the reason why it has none. A video is opened once."""
    for together in by_file(locations):
        waiting = {split_frame(location)[1] or 0: location for location in together}
        failure: GabormarkError = UnreadableSource("the video has no such frame, or the frame is damaged")
        try:
            for frame, pixels in read_frames(split_frame(together[0])[0], list(waiting), colour=colour):
                yield waiting.pop(frame), pixels
        except (UnreadableSource, storage.NotFound, storage.Forbidden) as error:
            failure = error
        yield from ((location, failure) for location in waiting.values())
