"""Stages of linear regression from the jets at a shape's points to a better shape, coarse to fine."""

from dataclasses import dataclass

import numpy as np

from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.compiled import compiled
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.gabor.view import View

_SHAPE_GAIN = 50.0  # brings a shape's deviations to the size of its jets, for the ridge's sake


@dataclass(frozen=True, eq=False)
class Look:
    """A stencil at a layout's probes."""

    stencil: Stencil
    layout: Layout

    @property
    def size(self) -> int:
        return (self.stencil.features_a_point + 2) * len(self.layout.probes) + 1

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shape's features (its probes' jets and deviations from the mean, and a one), and its pose."""
        layout, probes = self.layout, self.layout.probes
        centres, poses = layout.fit(shapes)
        responses = self.stencil.responses(view, shapes.take(probes, axis=1), poses)
        features = self.stencil.features(responses, spare_columns=2 * len(probes) + 1)
        _add_deviations(shapes, centres, poses, layout.mean, probes, features)
        return features, poses


@dataclass(frozen=True, eq=False)
class Stage:
    """`moves`, (2 · landmarks, features), gives each landmark's correction in the object's own axes.

    A stage with a `verifier`, (features,), also scores the shapes. It passes on the best `share` of the
    screen's peaks, and all that score above `threshold`.
    """

    look: Look
    moves: np.ndarray
    verifier: np.ndarray | None = None
    threshold: float = 0.0
    share: float = 1.0

    def __post_init__(self) -> None:
        if self.moves.shape != (2 * self.look.layout.landmarks, self.look.size):
            raise ValueError("a stage's weights do not fit its features")

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The better shapes, and the features of those given."""
        features, poses = self.look(view, shapes)
        moved = shapes.copy()
        _move(features, self.moves, self.look.layout.carry, poses, moved)
        return moved, features


@compiled
def _add_deviations(
    shapes: np.ndarray,
    centres: np.ndarray,
    poses: np.ndarray,
    mean: np.ndarray,
    probes: np.ndarray,
    features: np.ndarray,
) -> None:
    first = features.shape[1] - 2 * len(probes) - 1
    for n in range(len(shapes)):
        inverse = np.conj(poses[n]) * (1 / max(poses[n].real ** 2 + poses[n].imag ** 2, 1e-9))
        for index, probe in enumerate(probes):
            deviation = ((shapes[n, probe] - centres[n]) * inverse - mean[probe]) * _SHAPE_GAIN
            features[n, first + 2 * index], features[n, first + 2 * index + 1] = (
                deviation.real,
                deviation.imag,
            )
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
