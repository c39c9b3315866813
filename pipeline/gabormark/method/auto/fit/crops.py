"""Each object's part of its frame's pyramid goes onto the shelf, as it is and with a landmark occluded."""

from dataclasses import dataclass
from math import ceil, floor, log2

import cv2
import numpy as np

from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.fit.layout import carry_to
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.sparse import Stencil, jets
from gabormark.method.gabor.view import TAPS_A_WAVELENGTH, View
from gabormark.method.models.workspace import ReadGrey, Shelf

_MARGIN = 0.5  # radii around the landmarks, for shapes that start in the wrong place
_LEVEL_MARGIN = 10  # pixels of each level, for the filters' reach
_SURVEY = Stencil((0.25, 0.5), 4, 0.72, 0.0)


@dataclass(frozen=True, eq=False)
class Cropping:
    """`occluded_share` of the objects get `occluded_copies` each. `places` might become support points."""

    mean: np.ndarray
    places: np.ndarray
    finest_wavelength: float
    occluded_share: float
    occluded_copies: int
    seed: int


@dataclass(frozen=True, eq=False)
class Cropped:
    """For each crop of a batch, its object among the usable ones, and which landmarks it hides. The first
    crops are the objects as they are. `jets` is the sum of the objects' unit jets at the places.
    """

    objects: np.ndarray
    hidden: np.ndarray
    jets: np.ndarray
    contrasts: list[float]


def extract_crops(batch: ImageBatch, cropping: Cropping, shelf: Shelf, read_grey: ReadGrey) -> Cropped:
    random = np.random.default_rng([cropping.seed, batch.number])
    plain: list[Pyramid] = []
    occluded: list[tuple[Pyramid, int, np.ndarray]] = []
    surveyed = []
    for frame in batch.frames:
        if not frame.usable.any():
            continue
        pyramid = Pyramid.of(read_grey(frame.location))
        surveyed.append(_survey(pyramid, frame, cropping))
        for shape, pose in zip(frame.shapes[frame.usable], frame.poses[frame.usable], strict=True):
            for _ in range(cropping.occluded_copies * (random.random() < cropping.occluded_share)):
                painted, hidden = _occlude(pyramid.levels[0], shape, pose, random)
                occluded.append((_crop(Pyramid.of(painted), shape, pose, cropping), len(plain), hidden))
            plain.append(_crop(pyramid, shape, pose, cropping))
    crops = Pyramid.joined([*plain, *(crop for crop, _, _ in occluded)])
    shelf.put(f"crops/{batch.number}/pixels", crops.pixels)
    shelf.put(f"crops/{batch.number}/windows", crops.windows)
    objects = np.array([*range(len(plain)), *(index for _, index, _ in occluded)])
    hidden = ~batch.usable("shown")[objects]
    hidden[len(plain) :] |= np.array([mask for _, _, mask in occluded], bool).reshape(-1, hidden.shape[1])
    unit_jets, contrasts = map(np.concatenate, zip(*surveyed, strict=True))
    return Cropped(objects, hidden, unit_jets.sum(axis=0), contrasts.tolist())


def read_crops(shelf: Shelf, batch: int) -> Pyramid:
    return Pyramid(shelf.get(f"crops/{batch}/pixels"), shelf.get(f"crops/{batch}/windows"))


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


def _occlude(
    grey: np.ndarray, shape: np.ndarray, pose: complex, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Paint a flat, noisy or borrowed patch over one landmark. Also says which landmarks it hides."""
    half = abs(pose) * random.uniform(0.12, 0.4) * np.exp(random.normal(0, 0.15, 2))
    centre = random.choice(shape) + complex(*(half * random.uniform(-0.4, 0.4, 2)))
    side = 2 * ceil(1.5 * half.max()) + 1
    mask = np.zeros((side, side), np.uint8)
    angle = random.uniform(0, 90) * (random.random() < 0.5)
    box = (side // 2, side // 2), tuple(2 * half), angle
    if random.random() < 0.5:
        cv2.ellipse(mask, box, 1, -1)
    else:
        cv2.fillConvexPoly(mask, np.rint(cv2.boxPoints(box)).astype(np.int32), 1)
    corner = np.array([round(centre.imag), round(centre.real)]) - side // 2
    rows, columns = np.argwhere(mask).T + corner[:, None]
    inside = (rows >= 0) & (rows < grey.shape[0]) & (columns >= 0) & (columns < grey.shape[1])
    rows, columns, painted = rows[inside], columns[inside], grey.copy()
    if random.random() < 0.3:
        painted[rows, columns] = grey[
            (rows + random.integers(grey.shape[0])) % grey.shape[0],
            (columns + random.integers(grey.shape[1])) % grey.shape[1],
        ]
    else:
        noise = random.choice([0, 0, 5, 50]) * random.standard_normal(len(rows))
        painted[rows, columns] = np.clip(random.uniform(-30, 285) + noise, 0, 255)
    y, x = (np.rint([shape.imag, shape.real]).astype(int) - corner[:, None]).clip(0, side - 1)
    return painted, mask[y, x] > 0
