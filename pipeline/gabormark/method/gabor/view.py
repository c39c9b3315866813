"""Reading a pyramid on small grids around points, at any size and angle."""

from math import exp, log2, pi, sqrt
from typing import NamedTuple

import numpy as np
from numpy import float32, int32, uint32, uint64

from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.pyramid import LEVELS, Pyramid

TAPS_A_WAVELENGTH = 3
LEVEL_BIAS = 0.15  # in octaves: taps this much closer than a level's pixels are still read from it
MOST_BLUR = 0.7  # the variance, in taps², up to which a blur is undone
_BLOCK = 240  # points at once
_ALMOST = 1 - 1e-6  # keeps a place before the last pixel, so that it has a neighbour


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

    def draw(self, grids: np.ndarray, out: np.ndarray) -> None:
        """Fill `out`, (N, height, width). `grids`, (N, 3), has each corner, and steps across and down."""
        placed = self.maps[:, 1:2] * grids + self.maps[:, 2:] * grids.conj()
        placed[:, 0] += self.maps[:, 0]
        pictures = np.broadcast_to(self.pictures, len(grids)).tolist()
        for (corner, across, down), picture, image in zip(placed.tolist(), pictures, out, strict=True):
            self.pyramid.draw(corner, across, image, down, picture)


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
    # For each column of `taps`: x and its steps across and down the grid, the same for y, the greatest x and
    # y, and the gain; and where its level starts, and that level's stride.
    grids, levels = np.empty((9, _BLOCK), float32), np.empty((2, _BLOCK), int32)
    done = count = 0
    for n in range(len(points)):
        origin, straight, mirrored = maps[n % len(maps), 0], maps[n % len(maps), 1], maps[n % len(maps), 2]
        x_axis = straight * poses[n] + mirrored * np.conj(poses[n])
        y_axis = 1j * (straight * poses[n] - mirrored * np.conj(poses[n]))
        size = max(sqrt(abs(x_axis.real * y_axis.imag - x_axis.imag * y_axis.real)), 1e-3)
        for spacing in spacings:
            wanted = min(max(int(log2(size * spacing) + LEVEL_BIAS), 0), LEVELS - 1)
            window = windows[pictures[n % len(pictures)], wanted]
            start, width, height, left, top = window[0], window[1], window[2], window[3], window[4]
            shrink = 1 / (1 << window[5])
            across, down = x_axis * (spacing * shrink), y_axis * (spacing * shrink)
            # Undo the wave's loss of amplitude to the level's blur and to the interpolation.
            blur = (0.5 - shrink * shrink / 3) / (size * spacing * shrink) ** 2
            gain = exp(min(blur, MOST_BLUR) * 2 * pi**2 / TAPS_A_WAVELENGTH**2)
            for p in range(points.shape[1]):
                place = (origin + straight * points[n, p] + mirrored * np.conj(points[n, p])) * shrink
                i = uint64(count)
                grids[0, i], grids[1, i], grids[2, i] = place.real - left, across.real, down.real
                grids[3, i], grids[4, i], grids[5, i] = place.imag - top, across.imag, down.imag
                grids[6, i], grids[7, i], grids[8, i] = (width - 1) * _ALMOST, (height - 1) * _ALMOST, gain
                levels[0, i], levels[1, i] = start, width * (height > 1)
                count += 1
                if count == _BLOCK or done + count == taps.shape[1]:
                    _interpolate(pixels, grids, levels, grid, taps, done, count)
                    done, count = done + count, 0


@compiled
def _interpolate(
    pixels: np.ndarray,
    grids: np.ndarray,
    levels: np.ndarray,
    grid: np.ndarray,
    taps: np.ndarray,
    first: int,
    count: int,
) -> None:
    """Fill some columns of `taps` bilinearly, repeating the edges. Two of the three loops run on vectors."""
    xs, ys, corners = np.empty(count, float32), np.empty(count, float32), np.empty(count, uint32)
    for t in range(len(grid)):
        u, v, out = grid[t].real, grid[t].imag, taps[t, first:]
        for i in range(count):
            x = min(max(grids[0, i] + u * grids[1, i] + v * grids[2, i], float32(0)), grids[6, i])
            y = min(max(grids[3, i] + u * grids[4, i] + v * grids[5, i], float32(0)), grids[7, i])
            xs[i], ys[i] = x - float32(int32(x)), y - float32(int32(y))
            corner = uint32(levels[0, i] + int32(y) * levels[1, i] + int32(x))
            corners[i] = min(corner, uint32(len(pixels) - 2 - levels[1, i]))  # a NaN passes the clamps above
        for i in range(count):
            upper, one = uint64(corners[i]), uint64(1)
            lower = upper + uint64(levels[1, i])
            corners[i] = (pixels[upper] | pixels[upper + one] << 8) | (
                pixels[lower] | pixels[lower + one] << 8
            ) << 16
        for i in range(count):
            a, b = float32(int32(corners[i] & 255)), float32(int32(corners[i] >> 8 & 255))
            c, d = float32(int32(corners[i] >> 16 & 255)), float32(int32(corners[i] >> 24))
            above, beneath = a + xs[i] * (b - a), c + xs[i] * (d - c)
            out[i] = grids[8, i] * (above + ys[i] * (beneath - above) - float32(128))
