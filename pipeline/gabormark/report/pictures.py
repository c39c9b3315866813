"""Small RGB pictures of frames, with landmarks drawn on them."""

import colorsys
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

type Colour = tuple[int, int, int]

TILE = (320, 200)
BACKDROP = (24, 26, 30)
WHITE, BLACK, YELLOW = (255, 255, 255), (0, 0, 0), (255, 220, 40)
_SUBPIXEL_BITS = 4
_GAP = 4


def landmark_colours(count: int) -> list[Colour]:
    """Hues a golden angle apart, so that neighbours differ however many there are."""
    shades = (colorsys.hsv_to_rgb((0.55 + index * 0.382) % 1, 0.8, 1) for index in range(count))
    return [(round(255 * red), round(255 * green), round(255 * blue)) for red, green, blue in shades]


@dataclass(frozen=True)
class Thumbnail:
    """A part of a frame as a picture. Its methods take the frame's own coordinates."""

    pixels: np.ndarray
    zoom: float
    shift: np.ndarray

    @classmethod
    def whole(cls, frame: np.ndarray, size: tuple[int, int] = TILE) -> Thumbnail:
        extent = np.array(frame.shape[1::-1])
        return cls._of(frame, (extent - 1) / 2, float(np.min(size / extent)), size)

    @classmethod
    def around(
        cls, frame: np.ndarray, points: np.ndarray, size: tuple[int, int] = TILE, context: float = 1.9
    ) -> Thumbnail:
        """A close look at some points: `context` times their extent, and within the frame where it can be."""
        points, extent = points.reshape(-1, 2), np.array(frame.shape[1::-1])
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        first, last = np.minimum(low - 4, -0.5), np.maximum(high + 4, extent - 0.5)
        zoom = float(np.min(size / np.minimum(context * (high - low + 16), last - first)))
        reach = np.minimum(np.array(size) / zoom, last - first) / 2
        return cls._of(frame, np.clip((low + high) / 2, first + reach, last - reach), zoom, size)

    @classmethod
    def _of(cls, frame: np.ndarray, centre: np.ndarray, zoom: float, size: tuple[int, int]) -> Thumbnail:
        shift = (np.array(size) - 1) / 2 - zoom * centre
        matrix = np.array([[zoom, 0, shift[0]], [0, zoom, shift[1]], [0, 0, 1]])
        return cls(warp(frame, matrix, size, zoom, BACKDROP), zoom, shift)

    def dots(self, points: np.ndarray, filled: np.ndarray | bool = True) -> None:
        """One object's landmarks, (landmarks, 2). A ring marks a point that is less sure than a dot."""
        radius = 4 if len(points) <= 20 else 2
        solid = np.broadcast_to(filled, len(points))
        for point, colour, is_solid in zip(points, landmark_colours(len(points)), solid, strict=True):
            if place := self._place(point):
                reach = (radius if is_solid else radius + 3) << _SUBPIXEL_BITS
                for ink, width in zip((BLACK, colour), (2, cv2.FILLED) if is_solid else (3, 2), strict=True):
                    cv2.circle(self.pixels, place, reach, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)

    def lines(self, starts: np.ndarray, ends: np.ndarray) -> None:
        for start, end in zip(map(self._place, starts), map(self._place, ends), strict=True):
            if start and end:
                cv2.line(self.pixels, start, end, WHITE, 1, cv2.LINE_AA, _SUBPIXEL_BITS)

    def path(self, points: np.ndarray) -> None:
        """A line through the points, (count, 2), with a ring at its start and a dot at its end."""
        line = np.array([list(filter(None, map(self._place, points)))], np.int32)
        for ink, width in (BLACK, 4), (YELLOW, 2):
            cv2.polylines(self.pixels, list(line), False, ink, width, cv2.LINE_AA, _SUBPIXEL_BITS)
        self.dots(points[:1], filled=False)
        self.dots(points[-1:])

    def _place(self, point: np.ndarray) -> list[int] | None:
        if np.isnan(point).any():
            return None
        place = np.clip(point * self.zoom + self.shift, -10_000, 10_000)
        return np.round(place * 2**_SUBPIXEL_BITS).astype(int).tolist()


def warp(
    frame: np.ndarray, matrix: np.ndarray, size: tuple[int, int], zoom: float, outside: Colour | None = None
) -> np.ndarray:
    """Map a frame through a 3 × 3 matrix. Where it shrinks (`zoom` below 1), detail is averaged first."""
    while zoom < 0.6 and min(frame.shape[:2]) > 1:
        frame, matrix, zoom = cv2.pyrDown(frame), matrix @ np.diag([2, 2, 1]), zoom * 2
    border = cv2.BORDER_CONSTANT if outside else cv2.BORDER_REPLICATE
    return cv2.warpPerspective(frame, matrix, size, None, cv2.INTER_CUBIC, border, outside or BLACK)


def captioned(tile: np.ndarray, text: str, background: Colour = BACKDROP) -> np.ndarray:
    """The tile above one line of text, of which the end is kept if it is too long."""
    strip = np.full((22, tile.shape[1], 3), background, np.uint8)
    room = tile.shape[1] // 8
    _write(strip, text if len(text) <= room else f"...{text[3 - room :]}", 4)
    return np.vstack([tile, strip])


def legend(landmarks: Sequence[str], width: int) -> np.ndarray:
    cells = []
    for name, colour in zip(landmarks, landmark_colours(len(landmarks)), strict=True):
        cells.append(np.full((22, 200, 3), BACKDROP, np.uint8))
        cv2.circle(cells[-1], (12, 11), 5, colour, cv2.FILLED, cv2.LINE_AA)
        _write(cells[-1], name, 24)
    key = sheet(cells, max(width // (200 + _GAP), 1))[:, :width]
    return cv2.copyMakeBorder(key, 0, 0, 0, width - key.shape[1], cv2.BORDER_CONSTANT, value=BACKDROP)


def sheet(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Tiles of one size, in rows."""
    height, width = (side + _GAP for side in tiles[0].shape[:2])
    columns = min(columns, len(tiles))
    pixels = np.full(
        (-(-len(tiles) // columns) * height + _GAP, columns * width + _GAP, 3), BACKDROP, np.uint8
    )
    for index, tile in enumerate(tiles):
        row, column = divmod(index, columns)
        pixels[row * height + _GAP : (row + 1) * height, column * width + _GAP : (column + 1) * width] = tile
    return pixels


def encode(pixels: np.ndarray, extension: str = ".jpg", quality: int = 85) -> bytes:
    options = [] if extension == ".png" else [cv2.IMWRITE_JPEG_QUALITY, quality]
    return cv2.imencode(extension, cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def _write(pixels: np.ndarray, text: str, x: int) -> None:
    printable = "".join(filter(str.isprintable, text))
    cv2.putText(pixels, printable, (x, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.45, WHITE, 1, cv2.LINE_AA)
