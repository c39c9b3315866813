"""Local binary patterns and steerable filters in the place of Gabor jets, with the same training and ranking.

Their settings were chosen by accuracy on people held out of the training split.
"""

from dataclasses import dataclass
from itertools import product
from typing import Protocol

import cv2
import numpy as np
from scipy import ndimage
from skimage.feature import local_binary_pattern

from benchmarks.experiments.curves import RANKS, curve
from benchmarks.experiments.data import Data, load, pose_factor
from gabormark.method.gabor.cube import shrink
from gabormark.method.mixtures.em import fit_em
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.models.settings import JitterSettings

_COPIES = 5


class Features(Protocol):
    @property
    def unit_length(self) -> float: ...
    @property
    def shrinkage(self) -> float: ...
    def __call__(self, grey: np.ndarray) -> np.ndarray:
        """(y, x) to (y, x, D)."""


@dataclass(frozen=True)
class BinaryPatterns:
    """Square roots of the histograms of four-neighbour patterns in a grid of cells, `cell` pixels wide."""

    unit_length: float = 24
    cell: int = 5
    grid: int = 3
    radius: float = 2
    shrinkage: float = 0.3

    def __call__(self, grey: np.ndarray) -> np.ndarray:
        codes = local_binary_pattern(np.rint(grey).astype(np.uint8), 4, self.radius).astype(int)
        counts = cv2.blur(np.eye(16, dtype=np.float32)[codes], (self.cell, self.cell))
        offsets = (np.arange(self.grid) * self.cell - (self.grid - 1) * self.cell // 2).tolist()
        roots = np.sqrt(np.maximum(counts, 0))
        return np.concatenate([np.roll(roots, shift, (0, 1)) for shift in product(offsets, offsets)], axis=2)


@dataclass(frozen=True)
class Steerable:
    """The steerable bases of Gaussian derivatives up to `order`, at `scales` widths, with unit energy."""

    unit_length: float = 24
    finest: float = 1.5
    scales: int = 4
    order: int = 4
    shrinkage: float = 0.05

    def __call__(self, grey: np.ndarray) -> np.ndarray:
        orders = [pair for pair in product(range(self.order + 1), repeat=2) if 0 < sum(pair) <= self.order]
        centred = grey.astype(np.float32) - 128
        responses = [
            ndimage.gaussian_filter(centred, sigma, order, mode="nearest", truncate=5) * sigma ** sum(order)
            for sigma in (self.finest * 2**step for step in range(self.scales))
            for order in orders
        ]
        vectors = np.stack(responses, axis=-1)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1)


def other_curve(features: Features, limit: int | None) -> np.ndarray:
    return curve_on(load("faces_studio", limit), features)


def curve_on(data: Data, features: Features) -> np.ndarray:
    reduction = data.unit_length / features.unit_length
    mixtures = [fit_em(vectors, 1, shrinkage=features.shrinkage) for vectors in _samples(data, features)]

    def find(grey: np.ndarray) -> Findings:
        vectors = features(shrink(grey, reduction))
        candidates = np.zeros((len(mixtures), RANKS), CANDIDATE)
        for landmark, (rows, mixture) in enumerate(zip(candidates, mixtures, strict=True)):
            coarse = mixture.log_density(vectors.reshape(-1, vectors.shape[2])).reshape(vectors.shape[:2])
            scores = cv2.resize(coarse, None, fx=reduction, fy=reduction, interpolation=cv2.INTER_CUBIC)
            best = np.argpartition(-scores.ravel(), RANKS)[:RANKS]
            rows["y"], rows["x"] = np.unravel_index(best[np.argsort(-scores.flat[best])], scores.shape)
            rows["landmark"] = landmark
        return Findings(candidates.ravel(), np.empty(0, OBJECT))

    return curve(data, find)


def _samples(data: Data, features: Features) -> np.ndarray:
    """(landmarks, samples, D)."""
    random, jitter, samples = np.random.default_rng(0), JitterSettings(), []
    for image, _ in product(data.train, range(_COPIES)):
        scale = features.unit_length / data.unit_length * np.exp(random.normal(0, jitter.scale))
        pose = pose_factor(scale, random.normal(0, jitter.rotation))
        grey, points = data.aligned(image, pose, int(4 * features.unit_length))
        x, y = np.rint(points).astype(int).T
        samples.append(features(grey)[y, x])
    return np.stack(samples, axis=1)
