"""Stages of linear regression from the jets at a shape's points to a better shape, coarse to fine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.stencil import Sites, Stencil
from gabormark.locate.objects.layout import Layout

_SHAPE_GAIN = 50.0  # brings a shape's deviations to the size of its jets, for the ridge's sake
_QUARTER_TURN = np.array([1, 1j], np.complex64)

# From points, (N, P), and poses, (N,), to where they are in the pixels.
View = Callable[[np.ndarray, np.ndarray], Sites]


def frame_view(pyramid: Pyramid) -> View:
    def view(points: np.ndarray, poses: np.ndarray) -> Sites:
        pictures = np.zeros(len(points), np.int64)
        return Sites(pyramid, pictures, np.ascontiguousarray(points), poses[:, None] * _QUARTER_TURN)

    return view


def describe(
    stencil: Stencil, layout: Layout, view: View, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each shape's features (its probes' jets, its deviation from the mean, and a one), and its pose."""
    poses = layout.fit(shapes)[1]
    spare = 2 * len(layout.probes) + 1
    features = stencil.features(stencil.responses(view(shapes.take(layout.probes, axis=1), poses)), spare)
    np.multiply(layout.deviations(shapes, poses), _SHAPE_GAIN, out=features[:, -spare:-1])
    features[:, -1] = 1
    return features, poses


@dataclass(frozen=True, eq=False)
class Stage:
    """`moves`, (features, 2 · points), gives each point's correction in the object's own axes.

    A stage with a `verifier`, (features,), also scores the shapes. It passes on the best `share` of the
    screen's peaks, and all that score above `threshold`.
    """

    stencil: Stencil
    moves: np.ndarray
    verifier: np.ndarray | None = None
    threshold: float = 0.0
    share: float = 1.0

    def moved(self, shapes: np.ndarray, features: np.ndarray, poses: np.ndarray) -> np.ndarray:
        return shapes + poses[:, None] * (features @ self.moves).view(np.complex64)
