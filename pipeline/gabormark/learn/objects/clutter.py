"""Frames of random shapes. They stand in for whatever backgrounds the training images never show."""

import cv2
import numpy as np


def clutter(radius: float, random: np.random.Generator) -> np.ndarray:
    """Overlapping discs, boxes, bars and strokes of every size, about objects of this radius in pixels."""
    side = round(10 * radius)
    image = np.full((side, side), 128, np.uint8)
    upright, contrast = random.random(), random.uniform(25, 80)
    sizes = np.sort(radius * 0.05 / np.sqrt(random.uniform(4e-4, 1, round(random.uniform(0.2, 1) * 1500))))[
        ::-1
    ]
    for size in np.concatenate([radius * random.uniform(0.5, 2.5, 40), sizes]):
        x, y, aspect, kind, tilt = (random.random(5) * (side, side, 1, 1, 1)).tolist()
        angle = (
            random.normal(0, 3) + 90 * (random.random() < 0.4) if tilt < upright else random.uniform(0, 180)
        )
        stretch = 1 + 4 * aspect**3
        box = (x, y), (2 * size * stretch, 2 * size / stretch), angle
        grey = float(np.clip(random.normal(128, contrast), 0, 255))
        thickness = -1 if random.random() < 0.8 else max(1, round(radius * random.uniform(0.02, 0.1)))
        if kind < 0.5:
            cv2.ellipse(image, box, grey, thickness)
        else:
            cv2.drawContours(image, [cv2.boxPoints(box).astype(np.int32)], 0, grey, thickness)
    blurred = cv2.GaussianBlur(image, (0, 0), random.uniform(0.5, 0.5 + radius / 25))
    return np.clip(blurred + random.normal(0, 2, image.shape), 0, 255).astype(np.uint8)
