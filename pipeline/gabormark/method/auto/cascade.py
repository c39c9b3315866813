"""Stages of linear regression from the jets at a shape's points to a better shape, coarse to fine."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.gabor.view import View


@dataclass(frozen=True, eq=False)
class Descriptor:
    """Shape-indexed features: a stencil's at a layout's probes, each probe's deviation from the mean shape,
    and a one. `shape_gain` brings the deviations to the size of the jets, since one ridge restrains both.
    """

    stencil: Stencil
    layout: Layout
    shape_gain: float = 50.0

    @property
    def size(self) -> int:
        return (self.stencil.features_a_point + 2) * len(self.layout.probes) + 1

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The features, (N, size), and the poses, (N,), of shapes, (N, points)."""
        layout, probes = self.layout, self.layout.probes
        centres, poses = layout.fit(shapes)
        responses = self.stencil.responses(view, shapes.take(probes, axis=1), poses)
        features = self.stencil.features(responses, spare_columns=2 * len(probes) + 1)
        _add_deviations(shapes, centres, poses, layout.mean, probes, self.shape_gain, features)
        return features, poses


@dataclass(frozen=True, eq=False)
class Stage:
    """`moves`, (2 · landmarks, features), gives each landmark's correction in the object's own axes.

    A stage with a `verifier`, (features,), also scores the shapes. It passes on the best `share` of the
    screen's peaks, as far as they score above `floor`, and all that score above `threshold`.
    """

    descriptor: Descriptor
    moves: np.ndarray
    verifier: np.ndarray | None = None
    threshold: float = 0.0
    share: float = 1.0
    floor: float = 0.0

    def __post_init__(self) -> None:
        if self.moves.shape != (2 * self.descriptor.layout.landmarks, self.descriptor.size):
            raise ValueError("a stage's weights do not fit its features")

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Better shapes, (N, points), and the features, (N, size), of those given."""
        features, poses = self.descriptor(view, shapes)
        moved = shapes.copy()
        _move(features, self.moves, self.descriptor.layout.carry, poses, moved)
        return moved, features

    def survivors(self, scores: np.ndarray, peaks: int, fewest: int) -> int:
        """How many of the shapes with these scores go on. The floor stops none of the `fewest` best."""
        hopeful = max(fewest, int(np.count_nonzero(scores > self.floor)))
        passing = int(np.count_nonzero(scores > self.threshold))
        return min(len(scores), max(passing, min(ceil(self.share * peaks), hopeful)))


@compiled
def _add_deviations(
    shapes: np.ndarray,
    centres: np.ndarray,
    poses: np.ndarray,
    mean: np.ndarray,
    probes: np.ndarray,
    gain: float,
    features: np.ndarray,
) -> None:
    first = features.shape[1] - 2 * len(probes) - 1
    for n in range(len(shapes)):
        inverse = np.conj(poses[n]) * (1 / max(poses[n].real ** 2 + poses[n].imag ** 2, 1e-9))
        for index, probe in enumerate(probes):
            deviation = ((shapes[n, probe] - centres[n]) * inverse - mean[probe]) * gain
            features[n, first + 2 * index] = deviation.real
            features[n, first + 2 * index + 1] = deviation.imag
        features[n, -1] = 1


@compiled
def _move(
    features: np.ndarray, moves: np.ndarray, carry: np.ndarray, poses: np.ndarray, shapes: np.ndarray
) -> None:
    """For a handful of shapes, BLAS spends longer arranging the weights than using them."""
    for landmark in range(len(carry)):
        for n in range(len(shapes)):
            x = y = np.float32(0)
            for i in range(features.shape[1]):
                x += features[n, i] * moves[2 * landmark, i]
                y += features[n, i] * moves[2 * landmark + 1, i]
            move = complex(x, y) * poses[n]
            for point in range(shapes.shape[1]):
                shapes[n, point] += move * carry[landmark, point]
