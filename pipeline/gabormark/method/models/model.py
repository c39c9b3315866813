"""What every trained model is, and can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from gabormark.errors import GabormarkError
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.cube import Cube, Sampling, compute_cube
from gabormark.method.models.findings import Findings
from gabormark.method.models.settings import Settings


@dataclass(frozen=True)
class Accuracy:
    """Cross-validated figures at rank 1, in units of the two landmarks farthest apart."""

    folds: int
    images: int
    within_005: float
    within_010: float
    within_020: float
    median_error: float
    objects_found: float | None = None  # None for a model that reports no objects

    @property
    def learned_nothing(self) -> bool:
        """Whether it is right no more often than chance would explain."""
        return self.within_020 < 0.05 and (self.objects_found or 0) < 0.2

    def __str__(self) -> str:
        found = "" if self.objects_found is None else f"; {self.objects_found:.1%} of objects found"
        return (
            f"{self.within_005:.1%} of landmarks within 0.05, {self.within_010:.1%} within 0.10, "
            f"median error {self.median_error:.4f}{found} ({self.folds} folds, {self.images} images)"
        )


@dataclass(frozen=True, eq=False)
class EvidenceMaps:
    """`score` and `confidence` are (landmarks, y, x), at `x` and `y` in the frame's pixels."""

    score: np.ndarray
    confidence: np.ndarray
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """`shape`, (landmarks, 2), is the mean shape in pixels at scale 1, upright and centred."""

    landmarks: tuple[str, ...]
    shape: np.ndarray
    settings: Settings
    two_handed: bool = False  # whether it also finds mirror images of `shape`
    accuracy: Accuracy | None = None
    fingerprint: str = ""  # of the labels and images that it was trained on
    identity: str = ""  # of the file that it was read from

    @property
    @abstractmethod
    def bank(self) -> Bank:
        """The filters of this model's cubes, in the frame's pixels."""

    @abstractmethod
    def find(self, grey: np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        """Search a frame, (height, width) on a 0-255 scale."""

    @abstractmethod
    def evidence_maps(self, grey: np.ndarray) -> EvidenceMaps:
        """How much each place looks like each landmark, in its best pose."""

    @property
    def lone_size(self) -> float:
        """The object's size in pixels, for a model whose single landmark cannot show it."""
        return self.settings.object_size or 0.0

    @property
    def sampling(self) -> Sampling:
        return Sampling.of(self.bank, self.settings.bank.samples_per_wavelength)

    def cube(self, grey: np.ndarray) -> Cube:
        return compute_cube(grey, self.sampling)

    def find_in_cube(self, cube: Cube, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        """As `find`, from the frame's cube alone."""
        raise GabormarkError(
            f"Only a `paper` model can score cubes: `{self.settings.preset}` needs the pixels."
        )
