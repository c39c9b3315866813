"""Reading a pyramid on small grids around points, at any size and angle."""

from math import exp, log2, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint64

from gabormark.gabor.compiled import compiled
from gabormark.gabor.pyramid import LEVELS, Pyramid

TAPS_A_WAVELENGTH = 3


class View(NamedTuple):
    """Where each of N sets of points lies in a pyramid. With a single row, all of them lie alike.

    A point z lies at a + b·z + c·conj(z) in its picture, for its row (a, b, c) of `maps`, (N, 3) complex64.
    """

    pyramid: Pyramid
    pictures: np.ndarray = np.zeros(1, np.int64)
    maps: np.ndarray = np.array([[0, 1, 0]], np.complex64)

    def read(
        self, points: np.ndarray, poses: np.ndarray, spacings: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        """Grey levels at each point + pose · spacing · grid, from the level that suits that spacing.

        Returns (grid, N · spacings · P) for points, (N, P), and poses, (N,).
        """
        taps = np.empty((len(grid), points.size * len(spacings)), float32)
        pyramid, points = self.pyramid, np.ascontiguousarray(points)
        _read(pyramid.pixels, pyramid.windows, self.pictures, self.maps, points, poses, spacings, grid, taps)
        return taps


@compiled
def _read(
    pixels: np.ndarray,
    windows: np.ndarray,
    pictures: np.ndarray,
    maps: np.ndarray,
    points: np.ndarray,
    poses: np.ndarray,
    spacings: np.ndarray,
    grid: np.ndarray,
    taps: np.ndarray,
) -> None:
    count = points.shape[1]
    across, down = np.empty(count, float32), np.empty(count, float32)
    xs, ys = np.empty(len(grid) * count, float32), np.empty(len(grid) * count, float32)
    corners = np.empty(len(xs), np.uint32)
    for n in range(len(points)):
        origin, straight, mirrored = maps[n % len(maps)]
        x_axis = straight * poses[n] + mirrored * np.conj(poses[n])
        y_axis = 1j * (straight * poses[n] - mirrored * np.conj(poses[n]))
        size = max(sqrt(abs(x_axis.real * y_axis.imag - x_axis.imag * y_axis.real)), 1e-3)
        for row, spacing in enumerate(spacings):
            level = min(max(int(log2(size * spacing) + 0.15), 0), LEVELS - 1)
            start, width, height, left, top, level = windows[pictures[n % len(pictures)], level]
            shrink = 1 / (1 << level)
            for p in range(count):
                place = (origin + straight * points[n, p] + mirrored * np.conj(points[n, p])) * shrink
                across[p], down[p] = place.real - left, place.imag - top
            for t in range(len(grid)):
                step = (x_axis * grid[t].real + y_axis * grid[t].imag) * (spacing * shrink)
                for p in range(count):
                    xs[uint64(t * count + p)] = across[p] + float32(step.real)
                    ys[uint64(t * count + p)] = down[p] + float32(step.imag)
            _interpolate(pixels[start:], width, height, xs, ys, corners)
            # Undo the wave's loss of amplitude to the level's blur and to the interpolation.
            blur = (0.5 - shrink * shrink / 3) / (size * spacing * shrink) ** 2
            gain = float32(exp(min(blur, 0.7) * 2 * pi**2 / TAPS_A_WAVELENGTH**2))
            first = (n * len(spacings) + row) * count
            for t in range(len(grid)):
                for p in range(count):
                    taps[t, uint64(first + p)] = gain * (xs[uint64(t * count + p)] - float32(128))


@compiled
def _interpolate(
    image: np.ndarray, width: int, height: int, xs: np.ndarray, ys: np.ndarray, corners: np.ndarray
) -> None:
    """Replace `xs` with bilinear values, repeating the edges. The first and last loops run on vectors."""
    last_column, last_row = int32(max(width - 2, 0)), int32(max(height - 2, 0))
    for i in range(len(xs)):
        x = min(max(xs[i], float32(0)), float32(width - 1))
        y = min(max(ys[i], float32(0)), float32(height - 1))
        column = int32(max(min(int32(x), last_column), int32(0)))  # again, for a NaN passes the clamp above
        row = int32(max(min(int32(y), last_row), int32(0)))
        xs[i], ys[i], corners[i] = x - float32(column), y - float32(row), row * int32(width) + column
    right, below = uint64(width > 1), uint64(width * (height > 1))
    for i in range(len(xs)):
        upper, lower = uint64(corners[i]), uint64(corners[i]) + below
        corners[i] = (
            image[upper] | image[upper + right] << 8 | image[lower] << 16 | image[lower + right] << 24
        )
    for i in range(len(xs)):
        a, b = float32(int32(corners[i] & 255)), float32(int32(corners[i] >> 8 & 255))
        c, d = float32(int32(corners[i] >> 16 & 255)), float32(int32(corners[i] >> 24))
        above, beneath = a + xs[i] * (b - a), c + xs[i] * (d - c)
        xs[i] = above + ys[i] * (beneath - above)
