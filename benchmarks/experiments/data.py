"""The data sets as the experiments use them: split, with their unit, and turned or scaled on request."""

from dataclasses import dataclass, replace
from functools import cache

import cv2
import numpy as np

from benchmarks.common import data_folder
from gabormark.commands.training import read_grey
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import LabelledImage
from gabormark.method.gabor.bank import Bank
from gabormark.method.shapes.alignment import as_complex, as_points, fit_poses, mean_shape, shape_size

PAPERS_EYE_DISTANCE = 102  # pixels, which their wavelengths go with


@dataclass(frozen=True)
class Data:
    landmarks: tuple[str, ...]
    train: tuple[LabelledImage, ...]
    test: tuple[LabelledImage, ...]
    shape: np.ndarray
    unit: tuple[int, int]

    @property
    def unit_length(self) -> float:
        return float(np.linalg.norm(self.shape[self.unit[0]] - self.shape[self.unit[1]]))

    def aligned(self, image: LabelledImage, factor: complex, side: int) -> tuple[np.ndarray, np.ndarray]:
        """A square crop of the object in the standard pose times `factor`, and its landmarks there."""
        return warp(image, factor / fit_poses(image.points, self.shape).factor[0], (side, side))

    def jets(self, image: LabelledImage, bank: Bank, factor: complex = 1) -> np.ndarray:
        """Jets at the labels, in the standard pose times `factor`: (landmarks, frequency, orientation)."""
        kernels = _kernels(bank)
        side = int(2 * abs(factor) * shape_size(self.shape)) + len(kernels[-1][0])
        grey, points = self.aligned(image, factor, side)
        rows = []
        for row in kernels:
            patches = [cv2.getRectSubPix(grey, row[0].shape, point, patchType=cv2.CV_32F) for point in points]
            rows.append(np.tensordot(patches, np.conj(row), ((1, 2), (1, 2))))
        return np.stack(rows, axis=1).astype(np.complex64)


@cache
def _kernels(bank: Bank) -> list[list[np.ndarray]]:
    return bank.kernels(deviations=4)


@cache
def load(name: str, limit: int | None = None) -> Data:
    """`limit` keeps only the first images of each split."""
    train, test = (read_labels(data_folder(name) / f"{split}.csv") for split in ("train", "test"))
    train = replace(train, images=train.images[:limit])
    ends = ("top_left", "bottom_right") if name == "plates" else ("left_eye_center", "right_eye_center")
    unit = train.landmarks.index(ends[0]), train.landmarks.index(ends[1])
    return Data(train.landmarks, train.images, test.images[:limit], mean_shape(train.points), unit)


def pose_factor(scale: float, degrees: float) -> complex:
    return scale * np.exp(-1j * np.radians(degrees))


def warp(
    image: LabelledImage, factor: complex, size: tuple[int, int] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The image times `factor`, with its object in the middle, and the landmarks: (landmarks, 2)."""
    grey, places = read_grey(image.location), as_complex(image.points[0])
    size = size or grey.shape[::-1]
    if abs(factor) < 1:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.3 / abs(factor))
    shift = complex(*size) / 2 - factor * places.mean()
    matrix = np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])
    warped = cv2.warpAffine(grey, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return warped, as_points(factor * places + shift)
