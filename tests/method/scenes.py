"""Small labelled pictures of a made-up object, in any pose."""

import cv2
import numpy as np

from gabormark.data.labels.records import LabelledImage
from gabormark.data.training.settings_file import read_settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.paper.fit.model import fit_paper
from gabormark.method.shapes.alignment import as_complex, as_points

LANDMARKS = ("left_dot", "right_dot", "corner")
SHAPE = np.array([[-20.0, -8], [20, -8], [0, 16]])
SIZE = 40
# A short bank keeps the pictures, and the oracle's kernels, small.
BANK = {"frequencies": 3, "finest_wavelength": 0.25}


def texture(random, shape, blur=1.5):
    noise = cv2.GaussianBlur(random.standard_normal(shape), (0, 0), blur)
    return noise / noise.std()


def _patch():
    patch = np.zeros((120, 120), np.float32)
    cv2.ellipse(patch, (60, 60), (34, 28), 0, 0, 360, 40, -1)
    for x in (40, 80):
        cv2.circle(patch, (x, 52), 4, -70, -1)
    cv2.rectangle(patch, (60, 76), (72, 84), 110, -1)
    cv2.line(patch, (52, 40), (60, 62), -30, 3)
    return cv2.GaussianBlur(patch, (0, 0), 0.8)


def scene(seed, *, scale=1.0, rotation=0.0, size=(128, 112), centres=None):
    """A grey picture, and its points: (objects, landmarks, 2)."""
    random = np.random.default_rng(seed)
    grey, points = 110 + 5 * texture(random, size[::-1]), []
    factor = scale * np.exp(-1j * np.radians(rotation))
    for centre in [complex(*size) / 2] if centres is None else centres:
        centre += complex(*random.uniform(-8, 8, 2))
        shift = centre - factor * (60 + 60j)
        matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
        grey += cv2.warpAffine(_patch(), matrix, size, flags=cv2.INTER_CUBIC)
        points.append(as_points(centre + factor * as_complex(SHAPE)))
    return grey.clip(0, 255).astype(np.uint8), np.reshape(points, (-1, 3, 2))


def training_scenes(count=12):
    random = np.random.default_rng(0)
    return [scene(n, scale=random.uniform(0.9, 1.1), rotation=random.uniform(-8, 8)) for n in range(count)]


def fit(scenes=None, landmarks=LANDMARKS, **settings):
    scenes = scenes or training_scenes()
    images = [LabelledImage(str(n), str(n), points, str(n)) for n, (_, points) in enumerate(scenes)]
    workspace = LocalWorkspace(lambda location: scenes[int(location)][0])
    chosen = read_settings({"bank": BANK, "folds": 0} | settings, preset="paper")
    return fit_paper(images, landmarks, chosen, workspace)[0]


def write_labels(folder, scenes=None):
    """Write the pictures and labels.csv, and return the latter."""
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["image,landmark,x,y"]
    for number, (grey, points) in enumerate(scenes or training_scenes()):
        cv2.imwrite(str(folder / f"{number}.png"), grey)
        lines += [f"{number}.png,{name},{x},{y}" for name, (x, y) in zip(LANDMARKS, points[0], strict=True)]
    (folder / "labels.csv").write_text("\n".join(lines))
    return folder / "labels.csv"


def best(findings):
    return findings.candidates[findings.candidates["rank"] == 1]


def errors(findings, points):
    """Each landmark's distance at rank 1, in pixels."""
    return np.hypot(best(findings)["x"] - points[0, :, 0], best(findings)["y"] - points[0, :, 1])
