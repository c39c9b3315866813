"""A frame redrawn at every size and angle searched, packed onto sheets that fit in a core's cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise, product
from math import ceil, floor
from typing import NamedTuple

import numpy as np

from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.dense import CELL
from gabormark.method.gabor.pyramid import Pyramid

_TILE_CELLS = 128  # the most places along a tile's side
_SHEET_CELLS = 20_000
_LOWEST = np.float32(-1e30)


@dataclass(frozen=True)
class Coverage:
    """What decides the sheets, apart from the frame's size.

    `steps` are the frame's pixels for one of a sheet's, as complex numbers, one for each size and angle.
    An object's centre stays `insets` cells inside the frame, and the template reaches `margins` cells
    around it.
    """

    steps: tuple[complex, ...]
    insets: tuple[float, ...]
    margins: tuple[int, ...]

    def __or__(self, other: Coverage) -> Coverage:
        """A search that serves both."""
        steps = {np.round(step, 4): step for step in (*other.steps, *self.steps)}
        insets = map(min, self.insets, other.insets, strict=True)
        margins = map(max, self.margins, other.margins, strict=True)
        return Coverage(tuple(steps.values()), tuple(insets), tuple(margins))


@dataclass(frozen=True, eq=False)
class Sheet:
    """`tile_of` gives each cell's tile, or −1 where no object is centred. Each tile has a box of cells,
    a step, and an origin: the place in the frame that the sheet's corner would show.
    """

    tile_of: np.ndarray
    boxes: list[tuple[int, int, int, int]]
    origins: np.ndarray
    steps: np.ndarray

    def draw(self, pyramid: Pyramid, corner: complex = 0j) -> np.ndarray:
        """`corner` is where the part of the frame that was planned for begins."""
        image = np.zeros([side * CELL for side in self.tile_of.shape], np.uint8)
        for (x, y, width, height), origin, step in zip(
            self.boxes, self.origins.tolist(), self.steps.tolist(), strict=True
        ):
            tile = image[y * CELL : (y + height) * CELL, x * CELL : (x + width) * CELL]
            pyramid.draw(corner + origin + step * CELL * complex(x, y), step, tile)
        return image

    @cached_property
    def places(self) -> np.ndarray:
        """How many are searched on each tile."""
        return np.bincount(self.tile_of[self.tile_of >= 0], minlength=len(self.steps))

    def peaks(self, scores: np.ndarray) -> Peaks:
        """The local maxima of scores, (quarter turns, cells)."""
        cells, heights = np.empty(scores.size, np.int64), np.empty(scores.size, np.float32)
        centres, steps = np.empty(scores.size, complex), np.empty(scores.size, complex)
        count = _find_peaks(scores, self.tile_of, self.origins, self.steps, cells, heights, centres, steps)
        return Peaks(cells[:count], heights[:count], centres[:count], steps[:count])


class Peaks(NamedTuple):
    """`cells` are flat indices into the scores. `centres` and `steps` are in the frame."""

    cells: np.ndarray
    scores: np.ndarray
    centres: np.ndarray
    steps: np.ndarray


@compiled
def _find_peaks(
    scores: np.ndarray,
    tile_of: np.ndarray,
    origins: np.ndarray,
    tile_steps: np.ndarray,
    cells: np.ndarray,
    heights: np.ndarray,
    centres: np.ndarray,
    steps: np.ndarray,
) -> int:
    """Every tile has a margin, so no cell that is searched lies on the sheet's edge."""
    tiles, width, count = tile_of.reshape(-1), tile_of.shape[1], 0
    is_peak, quarter = np.empty(len(tiles) - 2 * width - 2, np.bool_), 1 + 0j
    for turn, score in enumerate(scores):
        for cell in range(len(tiles)):
            score[cell] = score[cell] if tiles[cell] >= 0 else _LOWEST
        level, below = score[width:], score[2 * width :]
        for i in range(len(is_peak)):
            around = max(score[i], score[i + 1], score[i + 2], below[i], below[i + 1], below[i + 2])
            is_peak[i] = (level[i + 1] >= max(around, level[i], level[i + 2])) & (level[i + 1] > _LOWEST)
        for i in range(len(is_peak)):
            if is_peak[i]:
                cell = i + width + 1
                step, (row, column) = tile_steps[tiles[cell]], divmod(cell, width)
                cells[count], heights[count] = turn * len(tiles) + cell, score[cell]
                centres[count] = origins[tiles[cell]] + step * CELL * complex(column, row)
                steps[count] = step * quarter
                count += 1
        quarter *= 1j
    return count


@dataclass(frozen=True, eq=False)
class _Tile:
    origin: complex
    step: complex
    searched: np.ndarray


@lru_cache(maxsize=512)
def plan_sheets(search: Coverage, height: int, width: int) -> list[Sheet]:
    tiles = [tile for step in search.steps for tile in _tiles(search, step, height, width)]
    tiles.sort(key=lambda tile: -len(tile.searched))
    sheets = []
    while tiles:
        cells = np.cumsum([tile.searched.size for tile in tiles])
        count = max(1, int(np.searchsorted(cells, _SHEET_CELLS)))
        sheets.append(_sheet(tiles[:count]))
        tiles = tiles[count:]
    return sheets


def _tiles(search: Coverage, step: complex, height: int, width: int) -> Iterator[_Tile]:
    cell = step * CELL
    corners = np.array([0, width - 1, 1j * (height - 1), width - 1 + 1j * (height - 1)]) / cell
    left, top, right, bottom = search.margins
    across = _spans(corners.real.min() + search.insets[0], corners.real.max() - search.insets[2])
    down = _spans(corners.imag.min() + search.insets[1], corners.imag.max() - search.insets[3])
    for x, y in product(across, down):
        places = (x + 1j * y[:, None]) * cell - complex(width - 1, height - 1) / 2
        inside = (abs(places.real) <= width / 2) & (abs(places.imag) <= height / 2)
        if inside.any():
            searched = np.zeros((top + len(y) + bottom, left + len(x) + right), bool)
            searched[top : top + len(y), left : left + len(x)] = inside
            yield _Tile(complex(x[0] - left, y[0] - top) * cell, step, searched)


def _spans(first: float, last: float) -> list[np.ndarray]:
    """Cells from first to last, centred, in even parts. None if the object is too large for the frame."""
    count = floor(last - first + 1.5)
    if count < 1:
        return []
    cells = (first + last - count + 1) / 2 + np.arange(count)
    bounds = np.linspace(0, count, ceil(count / _TILE_CELLS) + 1).astype(int)
    return [cells[start:stop] for start, stop in pairwise(bounds)]


def _sheet(tiles: list[_Tile]) -> Sheet:
    sizes = [tile.searched.shape for tile in tiles]
    widest = max(width for _, width in sizes)
    widths = {widest, *(sizes[0][1] + width for _, width in sizes[1:5])}
    packings = [(*_pack(sizes, width), width) for width in sorted(widths) if width >= widest]
    corners, height, width = min(packings, key=lambda packing: packing[1] * packing[2])
    tile_of = np.full((height, width), -1, np.int16)
    boxes = [(x, y, size[1], size[0]) for (x, y), size in zip(corners, sizes, strict=True)]
    for number, (tile, (x, y, columns, rows)) in enumerate(zip(tiles, boxes, strict=True)):
        tile_of[y : y + rows, x : x + columns][tile.searched] = number
    steps = np.array([tile.step for tile in tiles])
    origins = np.array([tile.origin for tile in tiles]) - steps * CELL * (np.array(corners) @ [1, 1j])
    return Sheet(tile_of, boxes, origins, steps)


def _pack(sizes: list[tuple[int, int]], width: int) -> tuple[list[tuple[int, int]], int]:
    """Drop each tile to the lowest place where it fits. Returns their corners, and the height used."""
    skyline, edges, corners = [0] * width, {0}, []
    for rows, columns in sizes:
        y, x = min((max(skyline[x : x + columns]), x) for x in edges if x + columns <= width)
        skyline[x : x + columns] = [y + rows] * columns
        edges.add(x + columns)
        corners.append((x, y))
    return corners, max(skyline)
