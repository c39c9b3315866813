"""The pixels of one object: where they are in another frame, how sharp they are, and their thumbnail."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.method.gabor.compiled import compiled

_SAMPLES = 400  # in a template, about
_MARGIN = 1.15
_LEAST_HALF_SIDE = 0.12  # in the object's sizes, for landmarks that lie on a line
_STEPS, _SETTLED = 5, 0.08  # of alignment; and the move, in samples, that ends it
_MOST_STEP = 0.1  # of size and of angle, at once
_MOST_TURN = 0.35  # past such a change of size or angle, a match is by chance
_BLURS = ((3, 3), (7, 1), (5, 5))  # in samples, across and down
_THUMBNAIL = (24, 12)
_SHARPNESS_SAMPLES = 2500


class Match(NamedTuple):
    """A point that lay at z from a template's centre now lies at centre + turn · z."""

    centre: complex
    turn: complex = 1 + 0j
    correlation: float = 0.0


class Template:
    """The box around an object's landmarks, `points`, (landmarks,) complex, in one frame."""

    def __init__(self, grey: np.ndarray, points: np.ndarray, size: float) -> None:
        self.centre = complex(points.mean())
        offsets, least = points - self.centre, _LEAST_HALF_SIDE * size
        self._width = 2 * max(float(abs(offsets.real).max()), least)
        self._height = 2 * max(float(abs(offsets.imag).max()), least)
        self._grey: np.ndarray = grey
        self._step = max(_MARGIN * (self._width * self._height / _SAMPLES) ** 0.5, 1.0)
        self._shape = tuple(
            max(round(_MARGIN * side / self._step), 4) for side in (self._width, self._height)
        )

    @property
    def extent(self) -> complex:
        """The width + j · height of the landmarks' box."""
        return complex(self._width, self._height)

    def aligned(self, grey: np.ndarray, start: Match) -> Match:
        """The best match near `start`, by inverse compositional Gauss-Newton (Baker and Matthews, 2004)."""
        return Match(*_align(grey, self._values, self._solver, self._step, start.centre, complex(start.turn)))

    def sought(self, grey: np.ndarray, start: Match, reach: float) -> Match:
        """The best match within `reach` pixels of `start`."""
        margin = max(round(reach / self._step), 2)
        columns, rows = (side + 2 * margin for side in self._shape)
        step = start.turn * self._step
        window = _drawn(grey, start.centre, step, step * 1j, (columns, rows)).astype(np.float32)
        x, y = cv2.minMaxLoc(cv2.matchTemplate(window, self._values, cv2.TM_CCOEFF_NORMED))[3]
        return self.aligned(
            grey, start._replace(centre=start.centre + step * complex(x - margin, y - margin))
        )

    def correlation_but_for_blur(self, grey: np.ndarray, match: Match) -> float:
        """The best correlation with one of the two blurred. Another object gains nothing by that."""
        pair = self._values, self._read(grey, match.centre, match.turn)
        return max(
            cv2.matchTemplate(cv2.blur(one, kernel), other, cv2.TM_CCOEFF_NORMED).item()
            for one, other in (pair, pair[::-1])
            for kernel in _BLURS
        )

    @cached_property
    def thumbnail(self) -> bytes:
        across, down = self._width / _THUMBNAIL[0], 1j * self._height / _THUMBNAIL[1]
        return _drawn(self._grey, self.centre, across, down, _THUMBNAIL, oversampling=4).tobytes()

    @cached_property
    def sharpness(self) -> float:
        """The root-mean-square slope over the contrast, on a grid of one size for every object, so that a
        small object counts as blurred. It is the geometric mean of both axes, since motion blurs only one.
        """
        step = (self._width * self._height / _SHARPNESS_SAMPLES) ** 0.5
        shape = max(round(self._width / step), 3), max(round(self._height / step), 3)
        pixels = _drawn(self._grey, self.centre, step, step * 1j, shape)
        across, down = (cv2.norm(slopes) for slopes in cv2.spatialGradient(pixels))
        return (across * down / pixels.size) ** 0.5 / (8 * (float(cv2.meanStdDev(pixels)[1][0, 0]) + 4))

    def _read(self, grey: np.ndarray, centre: complex, turn: complex) -> np.ndarray:
        values = np.empty(self._shape[::-1], np.float32)
        _read_unit(grey, centre, complex(turn * self._step), values)
        return values

    @cached_property
    def _values(self) -> np.ndarray:
        return self._read(self._grey, self.centre, 1)

    @cached_property
    def _solver(self) -> np.ndarray:
        """From a change of the values to the shift, growth and twist that explain it: (4, samples)."""
        values, (columns, rows) = self._values, self._shape
        across, down = (cv2.Sobel(values, -1, dx, 1 - dx, ksize=1, scale=0.5) for dx in (1, 0))
        x = np.arange(columns, dtype=np.float32) - (columns - 1) / 2
        y = np.arange(rows, dtype=np.float32)[:, None] - (rows - 1) / 2
        slopes = np.array([across, down, across * x + down * y, down * x - across * y]).reshape(4, -1)
        return cv2.invert(slopes @ slopes.T, flags=cv2.DECOMP_SVD)[1] @ slopes


def resemblance(one: bytes, other: bytes) -> float:
    """The correlation of two objects' thumbnails, −1 to 1, allowing for landmarks that are a little off."""
    first, second = (np.frombuffer(data, np.uint8).reshape(_THUMBNAIL[::-1]) for data in (one, other))
    return float(cv2.matchTemplate(first, second[2:-2, 2:-2], cv2.TM_CCOEFF_NORMED).max())


def _drawn(
    grey: np.ndarray,
    centre: complex,
    across: complex,
    down: complex,
    shape: tuple[int, ...],
    oversampling: int = 2,
) -> np.ndarray:
    """A grid of (columns, rows) around `centre`, with these steps in the frame."""
    columns, rows = shape[0] * oversampling, shape[1] * oversampling
    across, down = across / oversampling, down / oversampling
    corner = centre - across * (columns - 1) / 2 - down * (rows - 1) / 2
    matrix = np.array([[across.real, down.real, corner.real], [across.imag, down.imag, corner.imag]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    fine = cv2.warpAffine(grey, matrix, (columns, rows), None, flags, cv2.BORDER_REPLICATE)
    return cv2.resize(fine, shape, interpolation=cv2.INTER_AREA)


@compiled
def _read_unit(grey: np.ndarray, centre: complex, step: complex, values: np.ndarray) -> None:
    """Fill a grid around `centre`, with a mean of 0 and a length of 1. Each value is from four places."""
    (rows, columns), (height, width) = values.shape, grey.shape
    corner = centre - step * complex(columns - 0.5, rows - 0.5) / 2
    values[:] = 0
    for row in range(2 * rows):
        for column in range(2 * columns):
            place = corner + step * complex(0.5 * column, 0.5 * row)
            x, y = min(max(0.0, place.real), width - 1.0), min(max(0.0, place.imag), height - 1.0)
            left, top = min(np.uint64(x), np.uint64(width - 1)), min(np.uint64(y), np.uint64(height - 1))
            right, bottom = left + np.uint64(x < width - 1), top + np.uint64(y < height - 1)
            above = grey[top, left] + (x - left) * (float(grey[top, right]) - grey[top, left])
            beneath = grey[bottom, left] + (x - left) * (float(grey[bottom, right]) - grey[bottom, left])
            values[row // 2, column // 2] += 0.25 * (above + (y - top) * (beneath - above))
    flat, total, squares = values.reshape(-1), 0.0, 0.0
    for value in flat:
        total += value
        squares += float(value) ** 2
    scale = 1 / max(squares - total**2 / len(flat), 1.0) ** 0.5
    for i in range(len(flat)):
        flat[i] = (flat[i] - total / len(flat)) * scale


@compiled
def _align(
    grey: np.ndarray, known: np.ndarray, solver: np.ndarray, step: float, centre: complex, turn: complex
) -> tuple[complex, complex, float]:
    values, change, best = np.empty_like(known), np.empty(4), (centre, turn, -1.0)
    wanted, seen = known.reshape(-1), values.reshape(-1)
    for _ in range(_STEPS):
        _read_unit(grey, centre, turn * step, values)
        correlation = 0.0
        for i in range(len(seen)):
            correlation += seen[i] * wanted[i]
        if correlation <= best[2]:
            break
        best = centre, turn, correlation
        for motion in range(4):
            total = 0.0
            for i in range(len(seen)):
                total += solver[motion, i] * (seen[i] - correlation * wanted[i])
            change[motion] = total
        shift, growth, twist = complex(change[0], change[1]), change[2], change[3]
        if max(abs(shift), abs(complex(growth, twist)) * max(known.shape) / 2) < _SETTLED:
            break
        turn /= complex(
            1 + min(max(growth, -_MOST_STEP), _MOST_STEP), min(max(twist, -_MOST_STEP), _MOST_STEP)
        )
        centre -= turn * step * shift
        if abs(turn - 1) > _MOST_TURN:
            break
    return best
