"""The screen: a linear template over Gabor channels, at every place, size and angle searched."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from gabormark.method.auto.sheets import Peaks, Search, Sheet, plan_sheets
from gabormark.method.gabor import dense
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.taps import Taps

_NO_PEAKS = Peaks(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, complex), np.empty(0, complex))


@dataclass(frozen=True, eq=False)
class DetectionWindow:
    """The object is drawn with a radius of `radius` pixels, from each of `poses`, (N,), and if `all_round`,
    from each quarter turn of those too.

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
        channels, x, y, signs = self._turned_features
        return (channels * height + y) * width + x, signs

    @cached_property
    def _turned_features(self) -> tuple[np.ndarray, ...]:
        """Each feature's channel, x, y and sign: (turns, features) each."""
        cells, turned = self.cells, []
        for order, signs in map(dense.quarter_turned, range(self.turns)):
            x, y = np.tile(cells.T, dense.CHANNELS)
            turned.append((order.repeat(len(cells)), x, y, signs.repeat(len(cells))))
            cells = cells[:, ::-1] * [-1, 1]
        return tuple(map(np.array, zip(*turned, strict=True)))


@dataclass(frozen=True)
class PeakCount:
    """How many peaks the screen passes on: max(fewest, min(places / places_a_peak, peaks_a_root · √places)).

    A larger search has more places that mislead, but past some size it costs less to rely on the
    threshold. However many peaks pass that, `most_times` the usual count is the limit.
    """

    fewest: int = 16
    places_a_peak: int = 170
    peaks_a_root: float = 0.6
    most_times: int = 8

    def __call__(self, places: int, above_threshold: int) -> int:
        usual = max(self.fewest, min(places // self.places_a_peak, int(self.peaks_a_root * places**0.5)))
        return min(max(usual, above_threshold), self.most_times * usual)


@dataclass(frozen=True, eq=False)
class Screen:
    """`template` has a weight for each of the window's features, and then a bias. Every peak whose score is
    above `threshold` is passed on, so that a frame may hold many objects.
    """

    window: DetectionWindow
    template: np.ndarray
    threshold: float
    peak_count: PeakCount = PeakCount()

    def __call__(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres, poses and scores of the best peaks, best first."""
        found, places = [_NO_PEAKS], 0
        for sheet, channels in self.window.scan(pyramid):
            found.append(self.peaks(sheet, channels))
            places += sheet.places_searched * self.window.turns
        _, scores, centres, steps = map(np.concatenate, zip(*found, strict=True))
        scores += self.template[-1]
        count = self.peak_count(places, int(np.count_nonzero(scores > self.threshold)))
        best = (-scores).argsort(kind="stable")[:count]
        return centres.take(best), steps.take(best) * self.window.radius, scores.take(best)

    def through(self, window: DetectionWindow) -> "Screen":
        """The same template, for other poses."""
        return self if window is self.window else replace(self, window=window)

    def peaks(self, sheet: Sheet, channels: np.ndarray) -> Peaks:
        """Their scores lack the bias."""
        return sheet.peaks(_template_taps(self, *sheet.tile_of.shape)(channels, sheet.tile_of.size))


@lru_cache(maxsize=256)
def _template_taps(screen: Screen, height: int, width: int) -> Taps:
    offsets, signs = screen.window.offsets(height, width)
    return Taps.of(list(zip(offsets, signs * screen.template[:-1], strict=True)))
