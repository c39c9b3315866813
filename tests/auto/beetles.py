"""A made-up object that is nothing like a plate: a lopsided beetle with five landmarks, on clutter."""

import cv2
import numpy as np

from gabormark.data.labels.records import LabelledImage
from gabormark.method.auto.fit.clutter import clutter
from gabormark.method.models.settings import ObjectSettings, Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model

LANDMARKS = ("head", "left_spot", "right_leg", "right_spot", "tail")
PLACES = np.array([-1.2j, -0.45 - 0.1j, 1.15 + 0.35j, 0.4 + 0.45j, 1.2j])
QUICK = ObjectSettings(stages=5, points=12, finest_wavelength=0.12, effort=0.15)


def paint(grey, centre, pose, random):
    """Returns the landmarks, (5, 2)."""
    points = centre + pose * (PLACES + random.normal(0, 0.04, 5) + 1j * random.normal(0, 0.04, 5))
    head, left_spot, leg, right_spot, tail = (
        tuple(np.rint([16 * z.real, 16 * z.imag]).astype(int)) for z in points
    )
    body, size, fine = (round(16 * centre.real), round(16 * centre.imag)), abs(pose), (cv2.LINE_AA, 4)
    cv2.ellipse(
        grey, body, (int(14 * size), int(20 * size)), np.degrees(np.angle(pose)), 0, 360, 40, -1, *fine
    )
    for end in tail, leg:
        cv2.line(grey, body, end, 235, max(1, round(size / 9)), *fine)
    for place, radius, shade in (head, 5, 250), (head, 2, 0), (left_spot, 3, 200), (right_spot, 2, 255):
        cv2.circle(grey, place, int(radius * size), shade, -1, *fine)
    return np.column_stack([points.real, points.imag])


def scene(seed, count=1, rotation=10.0, radii=(22, 30)):
    """A frame, and its beetles' landmarks, (count, 5, 2). Up to four stand apart."""
    random = np.random.default_rng(seed)
    grey = clutter(random)[:300] // 2 + 64
    points = np.empty((count, 5, 2))
    for index, corner in enumerate(random.permutation([0, 170, 140j, 170 + 140j])[:count]):
        centre = corner + complex(*random.uniform((75, 70), (105, 90)))
        pose = random.uniform(*radii) * np.exp(1j * np.radians(random.uniform(-rotation, rotation)))
        points[index] = paint(grey, centre, pose, random)
    return grey, points


def train(scenes, landmarks=LANDMARKS, **settings):
    """From (frame, points) pairs, to the model and its suspects. Images are named by their number."""
    images = [LabelledImage(str(n), str(n), points, str(n)) for n, (_, points) in enumerate(scenes)]
    workspace = LocalWorkspace(lambda location: scenes[int(location)][0])
    return fit_model(images, landmarks, Settings(objects=QUICK, folds=4, **settings), workspace)
