"""The screen: a linear template over Gabor channels, at every place, size and angle searched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from math import ceil, floor, log
from operator import or_
from typing import NamedTuple

import numpy as np

from gabormark.method.auto.sheets import Coverage, Peaks, Sheet, plan_sheets
from gabormark.method.gabor import dense
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.taps import Taps
from gabormark.method.shapes.geometry import SIZE_STEP, SMALLEST_RADIUS

type Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels; the last two lie outside it

_SLACK = 0.5  # of a step in size, by which the ends of a range may be missed
_NO_PEAKS = Peaks(np.empty(0, np.int64), np.empty(0, np.float32), np.empty(0, complex), np.empty(0, complex))


class Proposals(NamedTuple):
    """The screen's best peaks, best first."""

    centres: np.ndarray
    poses: np.ndarray
    scores: np.ndarray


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
    def search(self) -> Coverage:
        left, top = (1 - self.cells.min(axis=0)).tolist()
        right, bottom = (1 + self.cells.max(axis=0)).tolist()
        insets, margins = self.insets, (left, top, right, bottom)
        if self.all_round:
            insets, margins = (min(insets),) * 4, (max(margins),) * 4
        return Coverage(tuple((self.poses / self.radius).tolist()), insets, margins)

    @cached_property
    def radii(self) -> tuple[float, float]:
        """The least and greatest radius, in pixels, that is within half a step of one searched."""
        sizes = abs(self.poses)
        return float(sizes.min() / SIZE_STEP**0.5), float(sizes.max() * SIZE_STEP**0.5)

    def covering(self, least: float, greatest: float) -> DetectionWindow:
        """For other radii, on the same ladder of sizes."""
        first = floor(log(max(least, SMALLEST_RADIUS) / self.radii[0], SIZE_STEP) + _SLACK)
        end = max(first + 1, ceil(log(greatest / self.radii[0], SIZE_STEP) - _SLACK))
        return self.at_sizes(abs(self.poses).min() * SIZE_STEP ** np.arange(first, end))

    def at_sizes(self, radii: np.ndarray) -> DetectionWindow:
        """At the same angles."""
        smallest = self.poses[np.isclose(abs(self.poses), abs(self.poses).min())]
        return replace(self, poses=(radii[:, None] * (smallest / abs(smallest))).ravel())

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

    def __call__(self, pyramid: Pyramid) -> Proposals:
        return Screens((self,))(pyramid)[0]

    def through(self, window: DetectionWindow) -> Screen:
        """The same template, for other poses."""
        return self if window is self.window else replace(self, window=window)

    def peaks(self, sheet: Sheet, channels: np.ndarray) -> Peaks:
        """Their scores lack the bias."""
        return sheet.peaks(_template_taps(self, *sheet.tile_of.shape)(channels, sheet.tile_of.size))


@dataclass(frozen=True, eq=False)
class Screens:
    """One for each look. Their sizes lie on one ladder, so they share the sheets and the channels."""

    screens: tuple[Screen, ...]

    @cached_property
    def _search(self) -> Coverage:
        return reduce(or_, (screen.window.search for screen in self.screens))

    def __call__(self, pyramid: Pyramid, boxes: Sequence[Box] | None = None) -> list[Proposals]:
        """Each screen's proposals of objects that lie in the boxes, or anywhere in the frame."""
        height, width = pyramid.levels[0].shape
        found: list[list[Peaks]] = [[] for _ in self.screens]
        places = [0] * len(self.screens)
        for left, top, right, bottom in [(0, 0, width, height)] if boxes is None else boxes:
            corner = complex(left, top)
            for sheet in plan_sheets(self._search, bottom - top, right - left):
                channels = dense.channels(sheet.draw(pyramid, corner), self.screens[0].window.contrast_floor)
                for number, screen in enumerate(self.screens):
                    if wanted := _places_within(sheet, screen.window):
                        peaks = screen.peaks(sheet, channels)
                        if wanted < sheet.places.sum():
                            kept = _within(peaks.steps, screen.window)
                            peaks = Peaks(*(values[kept] for values in peaks))
                        found[number].append(peaks._replace(centres=peaks.centres + corner))
                        places[number] += wanted * screen.window.turns
        return self._best(
            [Peaks(*map(np.concatenate, zip(_NO_PEAKS, *own, strict=True))) for own in found], sum(places)
        )

    def _best(self, found: list[Peaks], places: int) -> list[Proposals]:
        """The looks share one count of peaks, which goes to those that score best."""
        scores = [
            peaks.scores + screen.template[-1] for peaks, screen in zip(found, self.screens, strict=True)
        ]
        passing = sum(
            np.count_nonzero(own > screen.threshold) for own, screen in zip(scores, self.screens, strict=True)
        )
        best = _highest(np.concatenate(scores), self.screens[0].peak_count(places, int(passing)))
        proposals, first = [], 0
        for peaks, own, screen in zip(found, scores, self.screens, strict=True):
            rows = best[(best >= first) & (best < first + len(own))] - first
            proposals.append(
                Proposals(peaks.centres[rows], peaks.steps[rows] * screen.window.radius, own[rows])
            )
            first += len(own)
        return proposals


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of the best, in order. It is quicker to sort only those."""
    rows = (
        np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        if count < len(scores)
        else np.arange(len(scores))
    )
    return rows[(-scores[rows]).argsort(kind="stable")[:count]]


@lru_cache(maxsize=2048)
def _places_within(sheet: Sheet, window: DetectionWindow) -> int:
    return int(sheet.places[_within(sheet.steps, window)].sum())


def _within(steps: np.ndarray, window: DetectionWindow) -> np.ndarray:
    radii = abs(steps) * window.radius
    return (radii > window.radii[0]) & (radii < window.radii[1])


@lru_cache(maxsize=2048)
def _template_taps(screen: Screen, height: int, width: int) -> Taps:
    offsets, signs = screen.window.offsets(height, width)
    return Taps.of(list(zip(offsets, signs * screen.template[:-1], strict=True)))
