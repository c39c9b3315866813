"""Which parts of which frames are searched, and for objects of which sizes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.model import AutoModel
from gabormark.method.auto.screen import Box
from gabormark.method.tracking.change import boxes_around, changed_cells

# The cost of a search goes as 1 / size², and an object of half the size takes twice as long to cross the
# picture. So each band has the seconds between its searches, and its least size in the frame's shorter sides.
_BANDS = ((0.17, 1 / 8), (0.34, 1 / 16), (0.68, 0.0))
_WHOLE_SECONDS = 10.0  # between searches of everything, which find what changed too faintly to be noticed


class Search(NamedTuple):
    model: AutoModel
    boxes: list[Box] | None


@dataclass
class _Band:
    """Its model searches its own sizes and all larger ones. `cells` are the picture as it last saw it."""

    model: AutoModel
    period: float
    cells: np.ndarray | None = None
    waited: int = 0


class Schedule:
    """For the frames of one shot. Each cell is compared with itself when it was last searched, and not in
    the frame before, so that slow change adds up.
    """

    def __init__(
        self, model: AutoModel, height: int, width: int, watched: np.ndarray | None, most_wait: int
    ) -> None:
        """`watched` masks the cells that matter, and no band waits for more than `most_wait` frames."""
        self._size, self._watched, self._most_wait = (height, width), watched, most_wait
        self._bands = [
            _Band(_from_size(model, share * min(height, width)), period) for period, share in _BANDS
        ]
        self._since_whole = np.inf

    def next(self, cells: np.ndarray, interval: float) -> Search | None:
        """The search that the next frame needs."""
        self._since_whole += interval
        for band in self._bands:
            band.waited += 1
        if self._since_whole >= _WHOLE_SECONDS:
            self._since_whole = 0.0
            for band in self._bands:
                band.cells, band.waited = cells.copy(), 0
            return Search(self._bands[-1].model, None)
        # A band is due only when the one before it is, so that they share a search.
        due = 0
        for band in self._bands:
            if band.waited < min(int(band.period / interval), self._most_wait):
                break
            due += 1
        return self._search(self._bands[:due], cells) if due else None

    def last(self, cells: np.ndarray) -> Search | None:
        """What is left to search in a shot's last frame."""
        return self._search(self._bands, cells) if self._bands[-1].waited else None

    def _search(self, bands: list[_Band], cells: np.ndarray) -> Search | None:
        assert bands[-1].cells is not None
        changed = changed_cells(bands[-1].cells, cells)
        boxes = boxes_around(changed if self._watched is None else changed & self._watched, *self._size)
        for band in bands:
            assert band.cells is not None
            band.waited = 0
            np.copyto(band.cells, cells, where=changed.view(bool))
        return Search(bands[-1].model, boxes) if boxes else None


@lru_cache(maxsize=64)
def _from_size(model: AutoModel, size: float) -> AutoModel:
    least, greatest = model.sizes
    return model.sized(min(size, greatest / 2), greatest) if min(size, greatest / 2) > least else model
