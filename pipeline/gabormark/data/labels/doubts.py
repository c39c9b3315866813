"""Labelled objects whose points look wrong beside the others'."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from gabormark.data.labels.records import CORNERS
from gabormark.method.shapes.alignment import fit_poses, flipped, misfits, residuals

_FEWEST_OBJECTS = 3
_SWAP_CANDIDATES = 6
_SWAP_MISFIT, _ODD_MISFIT = 0.05, 0.15
_SWAP_GAIN = 0.6  # A swap is likely if undoing it leaves less than this share of the misfit.
_UPRIGHT, _UPSIDE_DOWN = 45, 135
_MOST = 0.6
_SQUARE = np.radians(15)  # A box's corners are right angles to within this.


def shape_doubts(
    points: np.ndarray, shape: np.ndarray, landmarks: Sequence[str]
) -> Iterator[tuple[int, str]]:
    """The index of each doubtful object in `points`, and the doubt. `shape` is their mean shape."""
    if len(points) < _FEWEST_OBJECTS:
        return
    each_misfit, angles = misfits(points, shape), abs(fit_poses(points, shape).rotation)
    usual, mostly_upright = np.median(each_misfit), np.mean(angles < _UPRIGHT) > _MOST
    for index, misfit in enumerate(each_misfit):
        if tuple(landmarks) == CORNERS and _is_box(points[index]) and angles[index] < _UPSIDE_DOWN:
            if misfit > 2 * usual + _ODD_MISFIT:
                yield index, "its proportions are far from the others'"
        elif misfit > 2 * usual + _SWAP_MISFIT and (swap := _likely_swap(points[index], shape, landmarks)):
            yield index, swap
        elif misfit > 2 * usual + _ODD_MISFIT:
            yield index, f"{landmarks[_worst_first(points[index], shape)[0]]} is far from its usual place"
        elif mostly_upright and angles[index] > _UPSIDE_DOWN:
            yield index, "it is upside down beside the others, so left and right may be swapped"


def outside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which points lie off the image. Some tools count from its corner, which gives half a pixel's grace."""
    return np.any((points < -1) | (points > size), axis=-1)


def _is_box(corners: np.ndarray) -> bool:
    """Whether four corners, (4, 2), run clockwise round a rectangle, which no swap of theirs would."""
    sides = np.roll(corners @ (1, 1j), -1) - corners @ (1, 1j)
    return bool(np.all(abs(np.angle(np.roll(sides, -1) * sides.conj()) - np.pi / 2) < _SQUARE))


def _likely_swap(points: np.ndarray, shape: np.ndarray, landmarks: Sequence[str]) -> str | None:
    """The exchange of names that would take most of the misfit away, if there is one."""
    mended = {"left and right are likely swapped": flipped(points)}
    for pair in combinations(sorted(_worst_first(points, shape)[:_SWAP_CANDIDATES]), 2):
        exchanged = points.copy()
        exchanged[list(pair)] = points[list(pair[::-1])]
        mended[f"{landmarks[pair[0]]} and {landmarks[pair[1]]} are likely swapped"] = exchanged
    as_drawn, *others = misfits(np.array([points, *mended.values()]), shape)
    return list(mended)[np.argmin(others)] if min(others) < _SWAP_GAIN * as_drawn else None


def _worst_first(points: np.ndarray, shape: np.ndarray) -> list[int]:
    """The landmarks that are shown, by their distance from the fitted shape."""
    errors = residuals(points[None], shape)[0]
    return [int(at) for at in np.argsort(-errors) if not np.isnan(errors[at])]
