"""Each object's part of its frame's pyramid goes onto the shelf, with those of its copies."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import floor, log2

import cv2
import numpy as np

from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.fit.copies import Kind, make_copy
from gabormark.method.auto.fit.layout import carry_to
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.sparse import Stencil, jets
from gabormark.method.gabor.view import TAPS_A_WAVELENGTH, View
from gabormark.method.models.workspace import ReadGrey, Shelf
from gabormark.method.shapes.alignment import as_complex, as_points

_MARGIN = 0.5  # radii around the landmarks, for shapes that start in the wrong place
_LEVEL_MARGIN = 10  # pixels of each level, for the filters' reach
_LEAST_AREA = 0.5  # of the landmarks' hull, in square radii, for it to serve as the object's outline
_SURVEY = Stencil((0.25, 0.5), 4, 0.72, 0.0)


@dataclass(frozen=True, eq=False)
class Cropping:
    """`copies` says how many of each kind an object gets on average. `places` might become support points."""

    mean: np.ndarray
    places: np.ndarray
    finest_wavelength: float
    warp: float
    copies: Mapping[Kind, float]
    seed: int


@dataclass(frozen=True, eq=False)
class Cropped:
    """For each crop of a batch: its kind, its pose, and its landmarks and which of them are hidden.

    `jets` is the sum of the objects' unit jets at the places.
    """

    kinds: np.ndarray
    poses: np.ndarray
    shapes: np.ndarray
    hidden: np.ndarray
    jets: np.ndarray
    contrasts: list[float]


def extract_crops(batch: ImageBatch, cropping: Cropping, shelf: Shelf, read_grey: ReadGrey) -> Cropped:
    random = np.random.default_rng([cropping.seed, batch.number])
    crops, facts, surveyed = [], [], []
    for frame in (frame for frame in batch.frames if frame.usable.any()):
        pyramid = Pyramid.of(read_grey(frame.location))
        surveyed.append(_survey(pyramid, frame, cropping))
        for shape, pose, shown in zip(
            *(own[frame.usable] for own in (frame.shapes, frame.poses, frame.shown)), strict=True
        ):
            crops.append(_crop(pyramid, shape, pose, cropping))
            facts.append((Kind.PLAIN, pose, shape, ~shown))
            outline = _outline(shape, pose, cropping)
            for kind, count in cropping.copies.items():
                for _ in range(int(count + random.random())):
                    if copy := make_copy(kind, pyramid, shape, pose, outline, cropping.warp, random):
                        crops.append(_crop(Pyramid.of(copy.grey), copy.shape, copy.pose, cropping))
                        facts.append((kind, copy.pose, copy.shape, copy.hidden | ~shown))
    joined = Pyramid.joined(crops)
    shelf.put(f"crops/{batch.number}/pixels", joined.pixels)
    shelf.put(f"crops/{batch.number}/windows", joined.windows)
    unit_jets, contrasts = map(np.concatenate, zip(*surveyed, strict=True))
    kinds, poses, shapes, hidden = map(np.array, zip(*facts, strict=True))
    return Cropped(kinds, poses, shapes, hidden, unit_jets.sum(axis=0), contrasts.tolist())


def read_crops(shelf: Shelf, batch: int) -> Pyramid:
    return Pyramid(shelf.get(f"crops/{batch}/pixels"), shelf.get(f"crops/{batch}/windows"))


def _outline(shape: np.ndarray, pose: complex, cropping: Cropping) -> np.ndarray:
    """The landmarks' hull or, where they are few or in a line, that of the places around them."""

    def hull(points: np.ndarray) -> np.ndarray:
        return cv2.convexHull(as_points(points).astype(np.float32))[:, 0]

    if cv2.contourArea(hull(cropping.mean)) < _LEAST_AREA:
        shape = shape.mean() + pose * cropping.places
    return as_complex(hull(shape))


def _crop(pyramid: Pyramid, shape: np.ndarray, pose: complex, cropping: Cropping) -> Pyramid:
    finest = floor(log2(abs(pose) * cropping.finest_wavelength / TAPS_A_WAVELENGTH))
    margin = abs(pose) * (_MARGIN + max(0.0, 1 - np.ptp(abs(cropping.mean - cropping.mean[0]))))
    return pyramid.around(shape, margin, _LEVEL_MARGIN, finest)


def _survey(pyramid: Pyramid, frame: TrainingImage, cropping: Cropping) -> tuple[np.ndarray, np.ndarray]:
    """Each object's jets at the places, normalised but for the faint ones, and its contrast."""
    centres, poses = frame.centres[frame.usable, None], frame.poses[frame.usable, None]
    moves = (frame.shapes[frame.usable] - centres) / poses - cropping.mean
    places = cropping.places + moves @ carry_to(cropping.places, cropping.mean)
    points = (centres + poses * places).astype(np.complex64)
    found = jets(_SURVEY.responses(View(pyramid), points, poses[:, 0].astype(np.complex64)))
    found = found.reshape(*points.shape, -1)
    energies = (abs(found) ** 2).mean(axis=2, keepdims=True)
    typical = energies.mean(axis=1, keepdims=True)
    return found / np.sqrt(energies + 0.3 * typical + 1e-6), np.sqrt(typical).ravel()
