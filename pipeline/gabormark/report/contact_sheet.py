"""The picture that `labels check` draws."""

from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from gabormark.data.archive.stills import UnreadableSource, decode_still
from gabormark.data.labels.pixels import read_images
from gabormark.data.labels.records import LabelledImage
from gabormark.errors import GabormarkError
from gabormark.report.pictures import BACKDROP, Thumbnail, captioned, legend, sheet

MOST_TILES = 96
_COLUMNS, _TILE = 6, (256, 170)
_RED = (170, 30, 30)

# An image, the index of one of its objects, and whether that is doubtful.
type Tile = tuple[LabelledImage, int, bool]


def contact_sheet(tiles: Sequence[Tile], landmarks: Sequence[str]) -> np.ndarray:
    """The doubtful objects first, and then an even spread of the others."""
    doubtful = [tile for tile in tiles if tile[2]][:MOST_TILES]
    others = [tile for tile in tiles if not tile[2]]
    spread = np.linspace(0, len(others) - 1, min(len(others), MOST_TILES - len(doubtful))).round().astype(int)
    chosen, pictures = doubtful + [others[at] for at in spread], {}
    for location, frame in read_images((image.location for image, _, _ in chosen), colour=True):
        if isinstance(frame, GabormarkError):
            raise frame
        for at, (image, index, is_doubtful) in enumerate(chosen):
            if image.location == location:
                thumbnail = Thumbnail.around(frame, image.points[index], _TILE)
                thumbnail.dots(image.points[index])
                pictures[at] = captioned(thumbnail.pixels, image.name, _RED if is_doubtful else BACKDROP)
    grid = sheet([pictures[at] for at in sorted(pictures)], _COLUMNS)
    return np.vstack([legend(landmarks, grid.shape[1]), grid])


def is_contact_sheet(file: BinaryIO) -> bool:
    """A sheet is known by its width, and by the backdrop along its top."""
    try:
        pixels = decode_still(file.read(), colour=True)
    except UnreadableSource:
        return False
    blank = np.zeros((1, _TILE[0], 3), np.uint8)
    widths = {sheet([blank] * count, _COLUMNS).shape[1] for count in range(1, _COLUMNS + 1)}
    return pixels.shape[1] in widths and np.abs(np.median(pixels[0], axis=0) - BACKDROP).max() < 8
