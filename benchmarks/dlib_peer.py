"""dlib at its best on each set: a HOG detector on a shrunken frame, and a shape predictor at full size."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import dlib
import numpy as np

from gabormark.commands.training import read_grey
from gabormark.data.labels.records import LabelledImage
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.shapes.alignment import as_complex, mean_shape
from gabormark.method.shapes.symmetry import mirror_symmetry

# The smallest frames that keep its accuracy. A wing fills its frame, which is then the box.
SHRINK = {"plates": 0.5, "faces_studio": 0.55, "faces_office": 1.0, "wings": None}
WINDOW = 80, 36
FEW_IMAGES = 30


@dataclass(frozen=True)
class Dlib:
    shrink: float | None
    detector: dlib.fhog_object_detector | None
    predictor: dlib.shape_predictor | None = None

    def box(self, grey: np.ndarray) -> dlib.rectangle | None:
        if self.detector is None:
            return dlib.rectangle(0, 0, grey.shape[1] - 1, grey.shape[0] - 1)
        boxes = self.detector.run(_shrunk(grey, self.shrink), 0, -1.0)[0]
        return dlib.scale_rect(boxes[0], 1 / self.shrink) if boxes else None

    def locate(self, grey: np.ndarray) -> list[tuple[int, int]]:
        box = self.box(grey)
        return [(part.x, part.y) for part in self.predictor(grey, box).parts()] if box else []


def as_findings(points: list[tuple[int, int]]) -> Findings:
    candidates = np.zeros(len(points), CANDIDATE)
    candidates["landmark"], candidates["rank"] = np.arange(len(points)), 1
    candidates["x"], candidates["y"] = np.reshape(points, (-1, 2)).T
    return Findings(candidates, np.empty(0, OBJECT))


def train_dlib(folder: str, images: Sequence[LabelledImage]) -> Dlib:
    frames, shapes = [read_grey(image.location) for image in images], [image.points[0] for image in images]
    detector = None if folder == "wings" else dlib.get_frontal_face_detector()
    if folder == "plates":
        detector = _plate_detector(frames, shapes, SHRINK[folder])
    mean = as_complex(mean_shape(np.array(shapes)))
    if symmetry := mirror_symmetry(mean / mean.std()):
        shapes += [
            shape[symmetry[1]] * (-1, 1) + (f.shape[1] - 1, 0)
            for f, shape in zip(frames, shapes, strict=True)
        ]
        frames += [cv2.flip(frame, 1) for frame in frames]
    peer, kept, objects = Dlib(SHRINK[folder], detector), [], []
    for frame, shape in zip(frames, shapes, strict=True):
        box = peer.box(frame)
        if box and box.contains(*np.rint(shape.mean(axis=0)).astype(int).tolist()):
            parts = [dlib.point(x, y) for x, y in np.rint(shape).astype(int).tolist()]
            kept.append(frame)
            objects.append([dlib.full_object_detection(box, parts)])
    options = dlib.shape_predictor_training_options()
    options.cascade_depth, options.oversampling_translation_jitter, options.num_threads = 10, 0.05, 1
    few = len(images) <= FEW_IMAGES
    options.tree_depth, options.nu, options.oversampling_amount = (2, 0.05, 250) if few else (3, 0.1, 30)
    return replace(peer, predictor=dlib.train_shape_predictor(kept, objects, options))


def _plate_detector(
    frames: list[np.ndarray], shapes: list[np.ndarray], shrink: float
) -> dlib.fhog_object_detector:
    options = dlib.simple_object_detector_training_options()
    options.C, options.num_threads, options.upsample_limit = 5, 1, 0
    options.detection_window_size, options.add_left_right_image_flips = WINDOW[0] * WINDOW[1], True
    small, boxes = [], []
    for frame, shape in zip(frames, shapes, strict=True):
        (x, y), width = shape.mean(axis=0) * shrink, 1.15 * np.ptp(shape[:, 0]) * shrink
        if width >= 0.9 * WINDOW[0]:  # the window cannot match a smaller box
            edges = x - width / 2, y - 0.225 * width, x + width / 2, y + 0.225 * width
            small.append(_shrunk(frame, shrink))
            boxes.append([dlib.rectangle(*map(round, edges))])
    with tempfile.NamedTemporaryFile() as file:  # only a detector read from a file takes a threshold
        dlib.train_simple_object_detector(small, boxes, options).save(file.name)
        return dlib.fhog_object_detector(file.name)


def _shrunk(grey: np.ndarray, shrink: float) -> np.ndarray:
    return grey if shrink == 1 else cv2.resize(grey, None, fx=shrink, fy=shrink)
