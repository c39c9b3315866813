"""Frames pasted together from scraps of the training images: real textures, in places that never were."""

from collections.abc import Sequence

import cv2
import numpy as np

from gabormark.method.auto.fit.batches import TrainingImage
from gabormark.method.auto.fit.clutter import RADIUS, SIDE
from gabormark.method.auto.fit.degradation import compressed, degraded, shrunk_part
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.shapes.alignment import as_points

_MOST_SIDE = 1200  # pixels of a frame that are kept to cut scraps from
_MARGIN = 0.15  # radii around an object that are covered with it
_SCRAPS = 5, 80
_SCRAP_SIDES = 8.0, 150.0  # pixels
_GROUND_STEPS, _SCRAP_STEPS = (0.6, 2.6), (1.0, 5.0)  # in the material's pixels
_FINEST_STEP = 0.8
_REVERSED, _SYMMETRIC, _BLOCKY = 0.35, 0.35, 0.2  # shares of the scraps, and of the collages
_STRIPS = 3  # across a symmetric collage


def material(grey: np.ndarray, frame: TrainingImage, radius: float, random: np.random.Generator) -> Pyramid:
    """Part of a frame with its objects covered, shrunk until a `radius` is at most twice the clutter's."""
    covered, other = grey.copy(), np.roll(grey, np.floor_divide(grey.shape, 2), (0, 1))
    for shape, pose in zip(frame.shapes, frame.poses, strict=True):
        points, margin = as_points(shape), abs(pose) * (_MARGIN if len(shape) > 2 else 1)
        corners = np.nan_to_num([points.min(axis=0) - margin, points.max(axis=0) + margin])
        (left, top), (right, bottom) = corners.clip(0).astype(int)
        covered[top:bottom, left:right] = other[top:bottom, left:right]
    step = max(1.0, radius / (2 * RADIUS))
    return Pyramid.of(shrunk_part(Pyramid.of(covered), step, _MOST_SIDE, random)[0])


def collage(materials: Sequence[Pyramid], random: np.random.Generator) -> np.ndarray:
    """Boxes and ovals on a ground, the small ones on top, as some camera would show them."""

    def scrap(height: int, width: int, steps: tuple[float, float]) -> np.ndarray:
        return _scrap(materials[int(random.integers(len(materials)))], height, width, steps, random)

    grey = scrap(SIDE, SIDE, _GROUND_STEPS)
    least, greatest = np.log(_SCRAP_SIDES)
    sides = np.sort(np.exp(random.uniform(least, greatest, int(random.integers(*_SCRAPS)))))[::-1]
    sizes = sides[:, None] * np.exp(random.normal(0, 0.5, (len(sides), 1))) ** [1, -1]
    for height, width in np.ceil(sizes.clip(max=SIDE)).astype(int).tolist():
        top, left = random.integers(SIDE - height + 1), random.integers(SIDE - width + 1)
        mask = np.full((height, width), random.random() < 0.5, np.uint8)
        cv2.ellipse(mask, ((width / 2, height / 2), (width, height), 0), 1, cv2.FILLED)
        under = grey[top : top + height, left : left + width]
        np.copyto(under, scrap(height, width, _SCRAP_STEPS), where=mask.view(bool))
    # Many objects are symmetric, and so is much of what people build, but scraps hardly ever are.
    for strip in np.array_split(grey, _STRIPS, axis=1) if random.random() < _SYMMETRIC else ():
        half = strip.shape[1] // 2
        strip[:, -half:] = strip[:, :half][:, ::-1]
    grey = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.4, 1))
    if random.random() < _BLOCKY:
        return _blocky(grey, random)
    return degraded(grey, RADIUS, random, mild=random.random() < 0.5)


def _scrap(
    source: Pyramid, height: int, width: int, steps: tuple[float, float], random: np.random.Generator
) -> np.ndarray:
    """At about a quarter turn, stretched, and perhaps mirrored or reversed."""
    whole = np.array(source.levels[0].shape[::-1])
    coarsest = min(steps[1], whole.max() / max(height, width))
    step = max(_FINEST_STEP, coarsest * (steps[0] / steps[1]) ** random.random())
    across = step * 1j ** (random.integers(4) + random.normal(0, 0.08))
    down = across * 1j * (-1) ** int(random.integers(2)) * np.exp(random.normal(0, 0.3))
    reach = abs(as_points(np.array([across * width, down * height]))).sum(axis=0)
    centre = complex(*(whole + random.uniform(-1, 1, 2) * np.maximum(whole - reach, 0))) / 2
    grey = np.empty((height, width), np.uint8)
    source.draw(centre - (across * width + down * height) / 2, across, grey, down)
    return ~grey if random.random() < _REVERSED else grey


def _blocky(grey: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Little but the blocks of compression. The dimmest copies of objects have them too."""
    faint = cv2.convertScaleAbs(grey, alpha=random.uniform(0.03, 0.2), beta=random.uniform(0, 180))
    return compressed(faint, int(random.integers(15, 60)))
