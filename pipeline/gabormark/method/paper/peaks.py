"""From a frame's evidence to each class's best places. Only these are looked at in full resolution."""

from math import ceil, sqrt

import cv2
import numpy as np

from gabormark.method.paper.evidence import ClassifiedFrame

PLACE = np.dtype([("class", int), ("pose", int), ("x", float), ("y", float), ("score", np.float32)])

_FEWEST_PEAKS = 8  # a sharp peak that falls between the cube's places looks lower than it is
_CLIMB = ((1 / 3, 2), (1 / 6, 1))  # each grid's step in strides, and its radius in steps
_SAME_PEAK = 0.75  # strides
_PEAKS_AT_ONCE = 2048


def best_peaks(evidence: ClassifiedFrame, count: int) -> np.ndarray:
    """Up to `count` distinct local maxima a class, as `PLACE` records by class and then best first."""
    peaks = _coarse_peaks(evidence, max(_FEWEST_PEAKS, count * 3 // 2))
    for start in range(0, len(peaks), _PEAKS_AT_ONCE):
        some = peaks[start : start + _PEAKS_AT_ONCE]
        for step, radius in _CLIMB:
            _climb(evidence, some, step * evidence.interpolator.stride, radius)
        jets = evidence.interpolator.at(some["x"], some["y"])
        some["score"], some["pose"] = evidence.best_poses(jets, some["class"])
    return _first(_distinct(_ranked(peaks), _SAME_PEAK * evidence.interpolator.stride), count)


def best_pixels(evidence: ClassifiedFrame, count: int) -> np.ndarray:
    """As `best_peaks`, but the best whole pixels, which are mostly neighbours."""
    peaks, pixels = best_peaks(evidence, count), np.empty(0, PLACE)
    radius = ceil(min(1.5 * sqrt(count), 1 / evidence.sampling.bank.highest_frequency)) + 1
    while len(peaks):
        due = ranks(peaks["class"]) <= 2
        pixels = np.concatenate([pixels, _pixels_around(evidence, peaks[due], radius)])
        _, once = np.unique(np.stack([pixels[key] for key in ("class", "y", "x")]), axis=1, return_index=True)
        pixels = _first(_ranked(pixels[once]), count)
        last = pixels[ranks(pixels["class"]) == count]
        to_beat = np.full(len(evidence.classifier.confidences), -np.inf)
        to_beat[last["class"]] = last["score"]
        peaks = peaks[~due & (peaks["score"] > to_beat[peaks["class"]])]
    return pixels


def ranks(classes: np.ndarray) -> np.ndarray:
    """Each entry's place among those of its class, from 1. `classes` must rise."""
    return np.arange(1, len(classes) + 1) - np.searchsorted(classes, classes)


def _coarse_peaks(evidence: ClassifiedFrame, count: int) -> np.ndarray:
    maps, poses = evidence.maps()
    around = np.stack([cv2.dilate(scores, np.ones((3, 3), np.uint8)) for scores in maps])
    classes, rows, columns = np.nonzero((maps >= around) & (maps > -np.inf))
    peaks = np.empty(len(classes), PLACE)
    peaks["class"], peaks["x"], peaks["y"] = classes, evidence.cube.x[columns], evidence.cube.y[rows]
    peaks["score"], peaks["pose"] = maps[classes, rows, columns], poses[classes, rows, columns]
    return _first(_ranked(peaks), count)


def _climb(evidence: ClassifiedFrame, peaks: np.ndarray, step: float, radius: int) -> None:
    """Move each peak to the top of a grid around it, and on to the vertex of a parabola there."""
    x, y = (peaks[axis][:, None] + step * np.arange(-radius, radius + 1) for axis in "xy")
    scores = evidence.scores(evidence.interpolator.on_grids(x, y), peaks["class"], peaks["pose"])
    scores[~_inside(evidence, x, y)] = -np.inf
    each = np.arange(len(peaks))
    rows, columns = np.divmod(scores.reshape(len(peaks), -1).argmax(axis=1), 2 * radius + 1)
    width, height = evidence.cube.frame_size
    peaks["x"] = (x[each, columns] + step * _vertex(scores[each, rows], columns)).clip(0, width - 1)
    peaks["y"] = (y[each, rows] + step * _vertex(scores[each, :, columns], rows)).clip(0, height - 1)


def _pixels_around(evidence: ClassifiedFrame, peaks: np.ndarray, radius: int) -> np.ndarray:
    x, y = (np.rint(peaks[axis])[:, None] + np.arange(-radius, radius + 1) for axis in "xy")
    pixels = np.empty((len(peaks), 2 * radius + 1, 2 * radius + 1), PLACE)
    pixels["class"], pixels["x"], pixels["y"] = peaks["class"][:, None, None], x[:, None], y[:, :, None]
    jets = evidence.interpolator.on_grids(x, y)
    pixels["score"], pixels["pose"] = evidence.best_poses(jets, peaks["class"])
    return pixels[_inside(evidence, x, y)]


def _vertex(lines: np.ndarray, tops: np.ndarray) -> np.ndarray:
    """How far each line's maximum lies from its highest sample; 0 where that has no two neighbours."""
    middles = tops.clip(1, lines.shape[1] - 2)
    before, top, after = np.take_along_axis(lines, middles[:, None] + (-1, 0, 1), axis=1).T
    with np.errstate(invalid="ignore", divide="ignore"):
        offsets = (before - after) / (2 * (before - 2 * top + after))
    return np.where(np.isfinite(offsets) & (middles == tops), offsets, 0)


def _inside(evidence: ClassifiedFrame, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    width, height = evidence.cube.frame_size
    return ((y >= 0) & (y <= height - 1))[:, :, None] & ((x >= 0) & (x <= width - 1))[:, None]


def _ranked(places: np.ndarray) -> np.ndarray:
    places = places[places["score"] > -np.inf]
    return places[np.lexsort((-places["score"], places["class"]))]


def _first(places: np.ndarray, count: int) -> np.ndarray:
    return places[ranks(places["class"]) <= count]


def _distinct(ranked: np.ndarray, distance: float) -> np.ndarray:
    """Without the peaks that have climbed to a better one of their class."""
    repeated = []
    for places in np.split(ranked["x"] + 1j * ranked["y"], np.flatnonzero(np.diff(ranked["class"])) + 1):
        repeated.append(np.tril(abs(places[:, None] - places) < distance, -1).any(axis=1))
    return ranked[~np.concatenate(repeated)]
