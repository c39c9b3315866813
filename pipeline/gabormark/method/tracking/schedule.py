"""Which parts of which frames are searched, and for objects of which sizes."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.model import AutoModel
from gabormark.method.auto.screen import Box
from gabormark.method.tracking.change import boxes_around, changed_cells, moved_fast

# The cost of a search goes as 1 / size², and an object of half the size takes twice as long to cross the
# picture. So each band has the beats between its searches, and a least size: the greater of a share of the
# frame's shorter side, and a multiple of the model's least size.
_BANDS = ((1, 1 / 8, 2.4), (2, 1 / 16, 1.55), (4, 0.0, 1.0))
_BEAT_SECONDS = 0.18
_CALM_BEAT = 1 / 3  # what a beat counts for if nothing moved fast
_WHOLE_SECONDS = 30.0  # between searches of everything, which find what changed too faintly to be noticed


class Search(NamedTuple):
    model: AutoModel
    boxes: list[Box] | None


@dataclass
class _SizeBand:
    """Its model searches its own sizes and all larger ones. `cells` are the picture as it last saw it."""

    model: AutoModel
    period: int
    cells: np.ndarray
    beats: float = 0.0
    frames: int = 0


class Schedule:
    """For the frames of one shot. Each cell is compared with itself when it was last searched, and not in
    the frame before, so that slow change adds up.
    """

    def __init__(
        self,
        model: AutoModel,
        size: tuple[int, int],
        cells: np.ndarray,
        watched: np.ndarray | None,
        most_wait: int,
    ) -> None:
        """`size` is the height and width, `watched` masks the cells that matter, and no band waits for many
        more than `most_wait` frames.
        """
        self._size, self._watched, self._most_wait = size, watched, most_wait
        self._bands = [
            _SizeBand(_from_size(model, share * min(size), multiple), period, cells.copy())
            for period, share, multiple in _BANDS
        ]
        self._beat_cells, self._since_beat, self._since_whole = cells, 0, np.inf

    def next(self, cells: np.ndarray, interval: float) -> Search | None:
        """The search that the next frame needs, `interval` seconds after the last."""
        self._since_whole += interval
        self._since_beat += 1
        for band in self._bands:
            band.frames += 1
        if self._since_whole >= _WHOLE_SECONDS:
            self._beat_cells, self._since_beat, self._since_whole = cells, 0, 0.0
            for band in self._bands:
                band.cells, band.beats, band.frames = cells.copy(), 0.0, 0
            return Search(self._bands[-1].model, None)
        if self._since_beat < min(round(_BEAT_SECONDS / interval), self._most_wait):
            return None
        beats = max(interval / _BEAT_SECONDS, 1) * (1 if moved_fast(self._beat_cells, cells) else _CALM_BEAT)
        self._beat_cells, self._since_beat, due = cells, 0, 0
        for number, band in enumerate(self._bands, 1):
            band.beats += beats
            # A band waits for the one before it, so that they share a search.
            if band.frames >= self._most_wait or (
                due == number - 1 and band.beats > band.period - _CALM_BEAT / 2
            ):
                due = number
        return self._search(self._bands[:due], cells) if due else None

    def now(self, cells: np.ndarray, size: float = 0.0) -> Search | None:
        """What is left to search in the latest frame, for objects from about this size up."""
        bands = self._bands[: 1 + sum(band.model.sizes[0] > size for band in self._bands)]
        return self._search(bands, cells) if bands[-1].frames else None

    def _search(self, bands: list[_SizeBand], cells: np.ndarray) -> Search | None:
        changed = changed_cells(bands[-1].cells, cells)
        boxes = boxes_around(changed if self._watched is None else changed & self._watched, *self._size)
        across, down = cells.shape[1] / self._size[1], cells.shape[0] / self._size[0]
        for band in bands:
            band.beats, band.frames = 0.0, 0
            for left, top, right, bottom in boxes:
                inside = np.s_[
                    round(top * down) : round(bottom * down), round(left * across) : round(right * across)
                ]
                band.cells[inside] = cells[inside]
        return Search(bands[-1].model, boxes) if boxes else None


@lru_cache(maxsize=64)
def _from_size(model: AutoModel, size: float, multiple: float) -> AutoModel:
    """A narrow range of sizes costs little, and is not split."""
    least, greatest = model.sizes
    size = min(max(size, multiple * least), greatest / 4)
    return model.sized(size, greatest) if size > least else model
