"""Frames of random shapes. They stand in for whatever backgrounds the training images never show."""

import cv2
import numpy as np

RADIUS = 32.0  # of the objects that clutter is searched for, in pixels
SIDE = 352


def grating(size: tuple[int, ...], radius: float, random: np.random.Generator) -> np.ndarray:
    """Evenly spaced bars, or a mesh of them, from 0 to 1, as on a fence. Most stand about upright."""
    y, x = (np.arange(side, dtype=np.float32) for side in size)
    bars = np.zeros(size, np.float32)
    for turn in [0, np.pi / 2][: 1 + (random.random() < 0.25)]:
        angle = turn + (random.normal(0, 0.15) if random.random() < 0.8 else random.uniform(0, np.pi))
        period = max(2.5, radius * np.exp(random.uniform(np.log(0.1), np.log(0.6))))
        across, down = (float(2 * np.pi / period * part(angle)) for part in (np.cos, np.sin))
        wave = np.cos(across * x + down * y[:, None] + random.uniform(0, 7)) + random.uniform(-0.7, 0.5)
        bars = np.maximum(bars, (0.5 + wave * random.uniform(0.5, 3)).clip(0, 1))
    return bars


def clutter(random: np.random.Generator) -> np.ndarray:
    """Overlapping discs, boxes, bars and outlines of every size, the small ones on top."""
    small = 0.05 / np.sqrt(np.sort(random.uniform(4e-4, 1, random.integers(300, 1500))))
    sizes = RADIUS * np.concatenate([random.uniform(0.5, 2.5, 40), small])
    count = len(sizes)
    stretches = 1 + 4 * random.random(count) ** 3
    upright = random.normal(0, 3, count) + 90 * (random.random(count) < 0.4)
    angles = np.where(random.random(count) < random.random(), upright, random.uniform(0, 180, count))
    greys = random.normal(128, random.uniform(25, 80), count).clip(0, 255)
    strokes = np.where(random.random(count) < 0.8, cv2.FILLED, random.integers(1, 4, count))
    boxes = np.column_stack(
        [random.uniform(0, SIDE, (count, 2)), 2 * sizes * stretches, 2 * sizes / stretches]
    )
    image = np.full((SIDE, SIDE), 128, np.uint8)
    for number, ((x, y, length, breadth), angle, grey, stroke) in enumerate(
        zip(boxes.tolist(), angles.tolist(), greys.tolist(), strokes.tolist(), strict=True)
    ):
        box = (x, y), (length, breadth), angle
        if number % 2:
            cv2.ellipse(image, box, grey, stroke)
        else:
            cv2.drawContours(image, [cv2.boxPoints(box).astype(np.int32)], 0, grey, stroke)
    blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 1.8))
    return (blurred + random.integers(-3, 4, image.shape, np.int16)).clip(0, 255).astype(np.uint8)
