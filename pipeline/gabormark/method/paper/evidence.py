"""Scoring a cube's places, and the places between them, under every shift."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.method.gabor.cube import Cube, Sampling
from gabormark.method.gabor.interpolation import Interpolator
from gabormark.method.gabor.jets import Shifts, normalise
from gabormark.method.mixtures.classifier import Classifier
from gabormark.method.models.settings import Settings

_TILE = 16_384  # places at a time, so that a large frame needs little more than its cube


@dataclass(frozen=True, eq=False)
class ClassifiedFrame:
    """One frame as a classifier sees it. A pose is an index into the shifts' pairs."""

    cube: Cube
    sampling: Sampling
    shifts: Shifts
    classifier: Classifier
    settings: Settings

    @cached_property
    def interpolator(self) -> Interpolator:
        return Interpolator(self.cube, self.sampling)

    @property
    def jets(self) -> np.ndarray:
        """The cube's own: (places, frequency, orientation)."""
        return self.cube.response.reshape(*self.cube.response.shape[:2], -1).transpose(2, 0, 1)

    def maps(self) -> tuple[np.ndarray, np.ndarray]:
        """Each class's best score at the cube's places, and the pose that gives it: (classes, y, x) each."""
        jets, classes = self.jets, len(self.classifier.confidences)
        best = np.full((classes, len(jets)), -np.inf, np.float32)
        poses = np.zeros(best.shape, np.int16)
        for start in range(0, len(jets), _TILE):
            tile = slice(start, start + _TILE)
            for pose in range(len(self.shifts.pairs)):
                features, has_contrast = self.features(jets[tile], pose)
                scores = self.classifier.scores(features)
                better = (scores > best[:, tile]) & has_contrast
                np.copyto(best[:, tile], scores, where=better)
                np.copyto(poses[:, tile], pose, where=better)
        size = classes, len(self.cube.y), len(self.cube.x)
        return best.reshape(size), poses.reshape(size)

    def features(self, jets: np.ndarray, pose: int) -> tuple[np.ndarray, np.ndarray]:
        """Shifted and normalised jets, (N, D), and which of them have contrast."""
        shifted = self.shifts.apply(jets, *self.shifts.pairs[pose])
        magnitude = self.settings.features == "magnitude"
        return normalise(shifted, self.settings.contrast_floor, magnitude=magnitude)

    def posed_features(self, jets: np.ndarray, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `features`, with a pose for each jet."""
        features, has_contrast = self.features(jets, 0)
        for pose in np.unique(poses[poses > 0]):
            chosen = poses == pose
            features[chosen], has_contrast[chosen] = self.features(jets[chosen], pose)
        return features, has_contrast

    def scores(self, jets: np.ndarray, classes: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Score N sets of jets, (N, ..., frequency, orientation), each for one class in one pose: (N, ...).

        `classes` must rise.
        """
        flat = jets.reshape(-1, *jets.shape[-2:])
        each = len(flat) // len(jets)
        features, has_contrast = self.posed_features(flat, np.repeat(poses, each))
        present, starts = np.unique(classes, return_index=True)
        parts = zip(np.split(features, starts[1:] * each), present, strict=True)
        scores = np.concatenate([self.classifier.score(part, index) for part, index in parts])
        return np.where(has_contrast, scores, -np.inf).reshape(jets.shape[:-2])

    def best_poses(self, jets: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `scores`, over every pose: the best score, and its pose."""
        poses = range(len(self.shifts.pairs))
        scores = np.stack([self.scores(jets, classes, np.full(len(jets), pose)) for pose in poses])
        return scores.max(axis=0), scores.argmax(axis=0)
