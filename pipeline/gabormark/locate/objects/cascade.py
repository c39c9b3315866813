"""Stages of linear regression from the jets at a shape's points to a better shape, coarse to fine."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gabormark.gabor.pyramid import Pyramid
from gabormark.gabor.stencil import Sites, Stencil
from gabormark.locate.objects.layout import Layout

_SHAPE_GAIN = 50.0  # brings a shape's deviations to the size of its jets, for the ridge's sake
QUARTER_TURN = np.array([1, 1j], np.complex64)

# From points, (N, P), and poses, (N,), to where they are in the pixels.
View = Callable[[np.ndarray, np.ndarray], Sites]


def frame_view(pyramid: Pyramid) -> View:
    def view(points: np.ndarray, poses: np.ndarray) -> Sites:
        pictures = np.zeros(len(points), np.int64)
        return Sites(pyramid, pictures, np.ascontiguousarray(points), poses[:, None] * QUARTER_TURN)

    return view


@dataclass(frozen=True, eq=False)
class Look:
    """A stencil at a layout's probes."""

    stencil: Stencil
    layout: Layout

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shape's features (its probes' jets, their deviations from the mean, and a one), and its pose."""
        poses, residuals = self.layout.residuals(shapes)
        spare = 2 * residuals.shape[1] + 1
        sites = view(shapes.take(self.layout.probes, axis=1), poses)
        features = self.stencil.features(self.stencil.responses(sites), spare)
        features[:, -spare:-1] = (residuals * (_SHAPE_GAIN / poses)[:, None]).view(np.float32)
        features[:, -1] = 1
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

    def __call__(self, view: View, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The better shapes, and the features of those given."""
        features, poses = self.look(view, shapes)
        return shapes + poses[:, None] * self.look.layout.carried(features @ self.moves.T), features
