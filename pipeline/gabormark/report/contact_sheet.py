"""The picture that `labels check` draws."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gabormark.data.archive.frames import read_frame
from gabormark.data.labels.records import LabelledImage
from gabormark.report.pictures import BACKDROP, Thumbnail, captioned, legend, sheet

MOST_TILES = 96
_COLUMNS, _TILE = 6, (256, 170)
_RED = (170, 30, 30)

# An image, the index of one of its objects, and whether that is doubtful.
Tile = tuple[LabelledImage, int, bool]


def contact_sheet(tiles: Sequence[Tile], landmarks: Sequence[str]) -> np.ndarray:
    """The doubtful objects first, and then an even spread of the others."""
    doubtful = [tile for tile in tiles if tile[2]][:MOST_TILES]
    others = [tile for tile in tiles if not tile[2]]
    spread = np.linspace(0, len(others) - 1, min(len(others), MOST_TILES - len(doubtful))).round().astype(int)
    read = lru_cache(maxsize=1)(lambda location: read_frame(location, colour=True))
    pictures = []
    for image, index, is_doubtful in doubtful + [others[at] for at in spread]:
        thumbnail = Thumbnail.around(read(image.location), image.points[index], _TILE)
        thumbnail.dots(image.points[index])
        pictures.append(captioned(thumbnail.pixels, image.name, _RED if is_doubtful else BACKDROP))
    grid = sheet(pictures, _COLUMNS)
    return np.vstack([legend(landmarks, grid.shape[1]), grid])
