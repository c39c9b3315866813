"""The first look: a linear template over Gabor channels, at every place, size and angle searched."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from gabormark.gabor import dense
from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.taps import Taps
from gabormark.locate.objects.sheets import Search, Sheet, plan_sheets

_FEWEST_PEAKS = 16
_PLACES_A_PEAK = 170  # a larger frame or a wider search has more places that mislead,
_PEAKS_A_ROOT = 0.6  # but past some size it costs less to rely on the threshold
_MOST_PEAKS = 8  # times the usual count, however many pass the threshold
_NEIGHBOURS = np.ones((3, 3), np.uint8)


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
        for sheet in plan_sheets(self.search, *pyramid.level(0).shape):
            channels = dense.channels(sheet.draw(pyramid), self.contrast_floor)
            yield sheet, channels
            for _ in range(3 * self.all_round):
                sheet, channels = sheet.quarter_turned, dense.quarter_turned(channels)
                yield sheet, channels

    def offsets(self, height: int, width: int) -> np.ndarray:
        """From a place's flat index to each of its features, in channels of this size."""
        return (np.arange(dense.CHANNELS)[:, None] * height * width + self.cells @ [1, width]).ravel()


@dataclass(frozen=True, eq=False)
class Screen:
    """`template` has a weight for each of the window's features, and then a bias. Every peak whose score is
    above `threshold` is passed on, so that a frame may hold many objects.
    """

    window: Window
    template: np.ndarray
    threshold: float

    def __call__(self, pyramid: Pyramid) -> tuple[np.ndarray, np.ndarray]:
        """The centres and poses of the best peaks, best first."""
        found, places = [(np.empty(0, complex), np.empty(0, complex), np.empty(0, np.float32))], 0
        for sheet, channels in self.window.scan(pyramid):
            cells, scores = self.peaks(sheet, channels)
            found.append((*sheet.places(cells), scores))
            places += sheet.places_searched
        centres, steps, scores = map(np.concatenate, zip(*found, strict=True))
        usual = max(_FEWEST_PEAKS, min(places // _PLACES_A_PEAK, int(_PEAKS_A_ROOT * places**0.5)))
        count = min(max(usual, np.count_nonzero(scores > self.threshold)), _MOST_PEAKS * usual)
        best = np.argsort(-scores, kind="stable")[:count]
        return centres[best], steps[best] * self.window.radius

    def peaks(self, sheet: Sheet, channels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The flat index and the score of each local maximum."""
        scores = _template_taps(self, *sheet.tile_of.shape)(channels, sheet.tile_of.size)
        scores = scores.reshape(sheet.tile_of.shape)
        scores[sheet.unsearched] = -np.inf
        cells = ((scores >= cv2.dilate(scores, _NEIGHBOURS)) > sheet.unsearched).ravel().nonzero()[0]
        return cells, scores.take(cells) + self.template[-1]


@lru_cache(maxsize=256)
def _template_taps(screen: Screen, height: int, width: int) -> Taps:
    return Taps.of([(screen.window.offsets(height, width), screen.template[:-1])])
