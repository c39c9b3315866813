"""A frame at every octave, in one buffer that compiled loops can read.

Points are complex numbers, x + jy, in the frame's own pixels. Level l's pixel i lies at i · 2ˡ.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from math import log2

import cv2
import numpy as np

LEVELS = 16
DRAWING_BIAS = 0.4  # in octaves: a drawing this much finer than a level is still made from it
_SMALLEST_SIDE = 8
_NARROW_RANGE = 64

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise it can hand each frame's
# buffers back to the kernel, and the page faults cost a quarter of the search. The block is never touched.
np.empty(30 << 20, np.uint8)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """One or more pictures. `windows` is (pictures, LEVELS, 6), and says what stands for each level:
    its start in `pixels`, its width, height, left and top, and the level that it really is.

    A spare byte follows each picture, for pixels are read in pairs even where a level is one wide.
    """

    pixels: np.ndarray
    windows: np.ndarray

    @classmethod
    def of(cls, grey: np.ndarray) -> Pyramid:
        windows = _whole_windows(*grey.shape)
        start, width, height = windows[0, -1, :3].tolist()
        pyramid = cls(np.empty(start + width * height + 1, np.uint8), windows)
        pyramid.levels[0][:] = grey if grey.dtype == np.uint8 else _as_bytes(grey)
        for finer, coarser in pairwise(pyramid.levels):
            cv2.pyrDown(finer, dst=coarser)
        return pyramid

    @classmethod
    def joined(cls, pyramids: Sequence[Pyramid]) -> Pyramid:
        starts = np.cumsum([0, *(len(pyramid.pixels) for pyramid in pyramids[:-1])])
        windows = np.concatenate([pyramid.windows for pyramid in pyramids])
        windows[..., 0] += np.repeat(starts, [len(pyramid.windows) for pyramid in pyramids])[:, None]
        return cls(np.concatenate([pyramid.pixels for pyramid in pyramids]), windows)

    @cached_property
    def levels(self) -> list[np.ndarray]:
        """Those of a whole frame, finest first."""
        return [
            self.pixels[start : start + width * height].reshape(height, width)
            for index, (start, width, height, _, _, level) in enumerate(self.windows[0].tolist())
            if level == index
        ]

    def around(self, points: np.ndarray, margin: float, level_margin: int, finest: int) -> Pyramid:
        """The points' box from level `finest` up, with margins in the frame's pixels and in the level's."""
        low = np.array([points.real.min(), points.imag.min()]) - margin
        high = np.array([points.real.max(), points.imag.max()]) + margin
        levels = self.windows[0, np.maximum(np.arange(LEVELS), min(finest, LEVELS - 1)), 5]
        windows, parts, start = np.empty_like(self.windows), [], 0
        for level in np.unique(levels).tolist():
            image = self.levels[level]
            size = np.array(image.shape[::-1])
            left, top = np.clip(low // 2**level - level_margin, 0, size - 1).astype(int)
            end = high // 2**level + level_margin + 2
            right, bottom = np.clip(end, (left + 1, top + 1), size).astype(int)
            parts.append(image[top:bottom, left:right].ravel())
            windows[0, levels == level] = start, right - left, bottom - top, left, top, level
            start += len(parts[-1])
        return Pyramid(np.concatenate([*parts, np.zeros(1, np.uint8)]), windows)

    def shrunk(self, corner: complex, step: float, size: tuple[int, int]) -> np.ndarray:
        """Part of the frame, (height, width), as sharp as a camera with larger pixels would show it."""
        large = np.empty((2 * size[0], 2 * size[1]), np.uint8)
        self.draw(corner - step * (0.25 + 0.25j), step / 2, large)
        return halved(large)

    def draw(
        self, origin: complex, across: complex, out: np.ndarray, down: complex | None = None, picture: int = 0
    ) -> None:
        """Fill `out`, whose pixel x + jy shows the picture at origin + x · across + y · down.

        By default `down` is `across` turned by a right angle.
        """
        down = 1j * across if down is None else down
        wanted = min(max(int(log2(max(abs(across), abs(down), 1e-3)) + DRAWING_BIAS), 0), LEVELS - 1)
        start, width, height, left, top, level = self.windows[picture, wanted].tolist()
        x, y, corner = across / 2**level, down / 2**level, origin / 2**level - complex(left, top)
        matrix = np.array([[x.real, y.real, corner.real], [x.imag, y.imag, corner.imag]])
        image = self.pixels[start : start + width * height].reshape(height, width)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        cv2.warpAffine(image, matrix, out.shape[::-1], out, flags, cv2.BORDER_REPLICATE)


def halved(pictures: np.ndarray) -> np.ndarray:
    """The means of each two by two pixels of pictures, (..., height, width), whose sides are even."""
    *count, height, width = pictures.shape
    stack = cv2.resize(pictures.reshape(-1, width), None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return stack.reshape(*count, height // 2, width // 2)


def _as_bytes(grey: np.ndarray) -> np.ndarray:
    """A deep image that uses little of its range, as a 12-bit or thermal one does, is stretched first."""
    low, high = grey.min(), grey.max()
    return np.rint((grey - low) * (255 / (high - low)) if 0 < high - low < _NARROW_RANGE else grey)


@lru_cache(maxsize=64)
def _whole_windows(height: int, width: int) -> np.ndarray:
    rows = [(0, width, height, 0, 0, 0)]
    while len(rows) < LEVELS:
        start, width, height, _, _, level = rows[-1]
        halved = (start + width * height, (width + 1) // 2, (height + 1) // 2, 0, 0, level + 1)
        rows.append(halved if max(width, height) > _SMALLEST_SIDE else rows[-1])
    return np.array([rows], np.int64)
