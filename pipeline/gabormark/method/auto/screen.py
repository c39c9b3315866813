"""The first look: a linear template over Gabor channels, at every place, size and angle searched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from gabormark.method.auto.sheets import Peaks, Search, Sheet, plan_sheets
from gabormark.method.gabor import dense
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.taps import Taps

_FEWEST_PEAKS = 16
_PLACES_A_PEAK = 170  # a larger frame or a wider search has more places that mislead,
_PEAKS_A_ROOT = 0.6  # but past some size it costs less to rely on the threshold
_MOST_PEAKS = 8  # times the usual count, however many pass the threshold
_NO_PEAKS = Peaks(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, complex), np.empty(0, complex))


@dataclass(frozen=True, eq=False)
class Window:
    """What the screen looks at. The object is drawn with `radius` pixels to its own, in each of `poses`,
    and if `all_round`, in each quarter turn of those too.

    `cells`, (K, 2), are the x and y of the template's cells around its centre, and `insets` how near the
    centre may come to the frame's left, top, right and bottom, in cells.
    """

    radius: float
    cells: np.ndarray
    insets: tuple[float, float, float, float]
    poses: np.ndarray
    all_round: bool
    contrast_floor: float

    @cached_property
    def search(self) -> Search:
        left, top = (1 - self.cells.min(axis=0)).tolist()
        right, bottom = (1 + self.cells.max(axis=0)).tolist()
        insets, margins = self.insets, (left, top, right, bottom)
        if self.all_round:
            insets, margins = (min(insets),) * 4, (max(margins),) * 4
        return Search(tuple((self.poses / self.radius).tolist()), insets, margins)

    def scan(self, pyramid: Pyramid) -> Iterator[tuple[Sheet, np.ndarray]]:
        """Each sheet of a frame, with its channels."""
        for sheet in plan_sheets(self.search, *pyramid.levels[0].shape):
            yield sheet, dense.channels(sheet.draw(pyramid), self.contrast_floor)

    @property
    def turns(self) -> int:
        return 4 if self.all_round else 1

    def offsets(self, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
        """From a place's flat index to each of its features in channels of this size, and the signs to give
        them. Both are (turns, features): it costs less to turn the template than the channels.
        """
        cells, offsets, signs = self.cells, [], []
        for order, own in map(dense.quarter_turned, range(self.turns)):
            offsets.append((order[:, None] * height * width + cells @ [1, width]).ravel())
            signs.append(own.repeat(len(cells)))
            cells = cells[:, ::-1] * [-1, 1]
        return np.array(offsets), np.array(signs)


@dataclass(frozen=True, eq=False)
class Screen:
    """`template` has a weight for each of the window's features, and then a bias. Every peak whose score is
    above `threshold` is passed on, so that a frame may hold many objects.
    """

    window: Window
    template: np.ndarray
    threshold: float

    def __call__(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, poses and scores of the best peaks, best first."""
        found, places = [_NO_PEAKS], 0
        for sheet, channels in self.window.scan(pyramid):
            found.append(self.peaks(sheet, channels))
            places += sheet.places_searched * self.window.turns
        _, scores, centres, steps = map(np.concatenate, zip(*found, strict=True))
        scores += self.template[-1]
        usual = max(_FEWEST_PEAKS, min(places // _PLACES_A_PEAK, int(_PEAKS_A_ROOT * places**0.5)))
        count = min(max(usual, np.count_nonzero(scores > self.threshold)), _MOST_PEAKS * usual)
        best = (-scores).argsort(kind="stable")[:count]
        return centres.take(best), steps.take(best) * self.window.radius, scores.take(best)

    def through(self, window: Window) -> "Screen":
        """The same template, for other poses."""
        return self if window is self.window else replace(self, window=window)

    def peaks(self, sheet: Sheet, channels: np.ndarray) -> Peaks:
        """Their scores lack the bias."""
        return sheet.peaks(_template_taps(self, *sheet.tile_of.shape)(channels, sheet.tile_of.size))


@lru_cache(maxsize=256)
def _template_taps(screen: Screen, height: int, width: int) -> Taps:
    offsets, signs = screen.window.offsets(height, width)
    return Taps.of(list(zip(offsets, signs * screen.template[:-1], strict=True)))
