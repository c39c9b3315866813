"""A pinhole camera above a road, and the road as it sees it. The world is in metres: x across the road,
y along it, z up."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

type Colour = tuple[float, float, float]

LANES = (-1.6, 1.6)
_KERB = 3.3
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class Pinhole:
    """Frames narrower than 800 pixels are a narrower view, so that plates keep a size that can be found."""

    number: int
    width: int
    height: int

    @property
    def position(self) -> np.ndarray:
        return np.array([(-2.2, 1.8, -0.8)[self.number % 3], 0.0, 3.6])

    @property
    def focal_length(self) -> float:
        return 1.75 * max(self.width, 800)

    @property
    def centre(self) -> np.ndarray:
        return (np.array([self.width, self.height]) - 1) / 2

    @property
    def axes(self) -> np.ndarray:
        """Rows: the picture's right, its down, and the line of sight."""
        sight = np.array([0.0, 12.5, 0.85]) - self.position
        sight /= np.linalg.norm(sight)
        right = np.cross(sight, [0.03 * (-1) ** self.number, 0.0, 1.0])
        right /= np.linalg.norm(right)
        return np.array([right, np.cross(sight, right), sight])


class Painting:
    """A BGR picture that is painted in world coordinates, far things first."""

    def __init__(self, pinhole: Pinhole, pixels: np.ndarray) -> None:
        self.pinhole, self.pixels = pinhole, pixels
        self._axes, self._position = pinhole.axes, pinhole.position

    def project(self, points: np.ndarray | list) -> np.ndarray:
        """From (n, 3) world points to (n, 2) pixels."""
        seen = (np.asarray(points) - self._position) @ self._axes.T
        return self.pinhole.centre + self.pinhole.focal_length * seen[:, :2] / seen[:, 2:]

    def unproject(self, x: float, y: float, height: float) -> np.ndarray:
        """The point at this height above the road that pixel x, y sees."""
        ray = np.append((np.array([x, y]) - self.pinhole.centre) / self.pinhole.focal_length, 1) @ self._axes
        return self._position + ray * (height - self._position[2]) / ray[2]

    def fill(self, outline: np.ndarray | list, colour: Colour | np.ndarray) -> None:
        corners = np.round(self.project(outline) * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(self.pixels, [corners], [float(part) for part in colour], cv2.LINE_AA, _SUBPIXEL_BITS)

    def paste(self, texture: np.ndarray, corners: np.ndarray | list) -> None:
        """Lay a picture on four world points, clockwise from its top left."""
        target = self.project(corners)
        low = np.maximum(np.floor(target.min(axis=0)).astype(int) - 1, 0)
        high = np.minimum(np.ceil(target.max(axis=0)).astype(int) + 2, self.pixels.shape[1::-1])
        if (high <= low).any():
            return
        size = np.ceil(1.3 * np.linalg.norm(target[[1, 3]] - target[0], axis=1)).astype(int) + 1
        texture = cv2.resize(texture, size.tolist(), interpolation=cv2.INTER_AREA)
        edges = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size - 0.5
        warp = cv2.getPerspectiveTransform(edges.astype(np.float32), (target - low).astype(np.float32))
        window = (high - low).tolist()
        painted = cv2.warpPerspective(texture, warp, window, borderMode=cv2.BORDER_REPLICATE)
        alpha = cv2.warpPerspective(np.ones(texture.shape[:2], np.float32), warp, window)[..., None]
        region = self.pixels[low[1] : high[1], low[0] : high[0]]
        region[:] = np.round(region * (1 - alpha) + painted * alpha)


def rear_face(x: float, y: float, z: float, width: float, height: float) -> np.ndarray:
    """A rectangle that faces down the road, by its centre: corners clockwise from the top left."""
    corners = np.array([[-1, 0, 1], [1, 0, 1], [1, 0, -1], [-1, 0, -1]])
    return np.array([x, y, z]) + corners * np.array([width, 0, height]) / 2


def flat(left: float, right: float, near: float, far: float, z: float = 0.0) -> np.ndarray:
    """A level rectangle: (4, 3) corners, clockwise from the far left."""
    return np.array([[left, far, z], [right, far, z], [right, near, z], [left, near, z]])


def lettering(text: str, size: tuple[int, int], paper: Colour, ink: Colour) -> np.ndarray:
    """A panel of this width and height that the text fills, but for a margin."""
    strokes = np.zeros((80, 48 * len(text) + 20), np.uint8)
    cv2.putText(strokes, text, (8, 58), cv2.FONT_HERSHEY_DUPLEX, 1.6, 255, 3, cv2.LINE_AA)
    x, y, width, height = cv2.boundingRect(strokes)
    strokes = np.pad(strokes[y : y + height, x : x + width], height // 4)
    alpha = cv2.resize(strokes, size, interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
    return (np.array(paper, np.float32) * (1 - alpha) + np.array(ink, np.float32) * alpha).astype(np.uint8)


@lru_cache(maxsize=4)
def empty_road(pinhole: Pinhole) -> np.ndarray:
    """The view with no traffic. It is shared between frames: copy it before painting."""
    random = np.random.default_rng(pinhole.number)
    painting = Painting(pinhole, np.full((pinhole.height, pinhole.width, 3), (62, 112, 84), np.uint8))
    _paint_road(painting, random)
    _paint_roadside(painting, random)
    grain = np.zeros(painting.pixels.shape[:2], np.float32)
    for cell, strength in ((90, 0.04), (14, 0.025), (2, 0.04)):
        noise = random.standard_normal((pinhole.height // cell + 2, pinhole.width // cell + 2), np.float32)
        grain += strength * cv2.resize(noise, (pinhole.width, pinhole.height), interpolation=cv2.INTER_CUBIC)
    return np.clip(painting.pixels * (1 + grain[..., None]), 0, 255).astype(np.uint8)


def _paint_road(painting: Painting, random: np.random.Generator) -> None:
    near, far = 3.0, 400.0
    painting.fill(flat(-_KERB - 1.5, _KERB + 1.5, near, far), (150, 156, 160))
    for y in np.arange(near, 45, 0.9):
        painting.fill(flat(-_KERB - 1.5, _KERB + 1.5, y, y + 0.03), (112, 116, 120))
    painting.fill(flat(-_KERB - 0.16, _KERB + 0.16, near, far), (186, 188, 188))
    painting.fill(flat(-_KERB, _KERB, near, far), (104, 100, 98))
    for x in np.add.outer(LANES, (-0.75, 0.75)).ravel():
        painting.fill(flat(x - 0.2, x + 0.2, near, far), (99, 95, 93))
    for x, y in random.uniform((-3, 8), (2, 26), (5, 2)):
        patch = flat(x, x + random.uniform(0.4, 1), y, y + random.uniform(0.5, 2))
        painting.fill(patch, np.array([104, 100, 98]) * random.uniform(0.8, 1.12))
    for x in (-_KERB + 0.25, _KERB - 0.25):
        painting.fill(flat(x - 0.05, x + 0.05, near, far), (96, 190, 214))
    for y in np.arange(near + random.uniform(0, 3), 90, 4.5):
        painting.fill(flat(-0.06, 0.06, y, y + 2), (214, 216, 216))
    for x, word in zip(LANES, ("SLOW", "BUS"), strict=True):
        painting.paste(
            lettering(word, (240, 120), (101, 97, 95), (205, 207, 207)), flat(x - 1, x + 1, 15, 18)
        )
    for y in np.arange(9.5, 40, 7):
        for x in np.arange(_KERB - 0.85, _KERB - 0.4, 0.08):
            painting.fill(flat(x, x + 0.045, y, y + 0.5), (36, 36, 38))


def _paint_roadside(painting: Painting, random: np.random.Generator) -> None:
    for y in np.arange(48, 8, -0.8):
        for side in (-1, 1):
            bush = np.array([side * random.uniform(5.6, 6.4), y, 0.45])
            for x, depth, z in bush + random.normal(0, 0.27, (14, 3)):
                tuft = rear_face(x, depth, z, 0.35, 0.3) + random.normal(0, 0.07, (4, 3))
                painting.fill(tuft, np.array([44, 92, 58]) * random.uniform(0.6, 1.5))
    for y in np.arange(40, 8, -3.0):
        for x in (-_KERB - 0.4, _KERB + 0.4):
            painting.fill(rear_face(x, y, 0.4, 0.1, 0.8), (52, 50, 50))
            painting.fill(rear_face(x, y, 0.66, 0.1, 0.09), (225, 225, 225))
    signs = ((4.3, 19.5, "EXIT 12", (130, 70, 20)), (-4.2, 17.0, "ZONE 30", (40, 40, 170)))
    for x, y, text, colour in signs:
        painting.fill(rear_face(x, y, 0.6, 0.06, 1.2), (128, 128, 126))
        painting.paste(lettering(text, (220, 90), colour, (235, 235, 235)), rear_face(x, y, 1.3, 1.0, 0.42))
