"""How much each point looks like its landmark, and whether it can be seen at all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.method.gabor.jets import normalise
from gabormark.method.gabor.sparse import Stencil, jets
from gabormark.method.gabor.view import View
from gabormark.method.mixtures.mixture import Mixture
from gabormark.method.mixtures.scorer import Scorer

_CONTRAST_FLOOR = 0.25  # grey levels


@dataclass(frozen=True, eq=False)
class Appearance:
    """A complex mixture for each landmark, and one for the background."""

    stencil: Stencil
    mixtures: tuple[Mixture, ...]
    background: Mixture

    def __call__(
        self, view: View, points: np.ndarray, poses: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's log-likelihood as its landmark, that minus the background's, and whether it has
        contrast. All are (N, landmarks).
        """
        unit, has_contrast = unit_jets(self.stencil, view, points, poses)
        components = self.scorer.log_components(unit.reshape(points.size, -1))
        rows, padding = self._own_components
        own, background = np.logaddexp.reduce(
            components[rows, np.arange(points.size).reshape(points.shape)] + padding
        )
        return own, own - background, has_contrast

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer([*self.mixtures, self.background])

    @cached_property
    def _own_components(self) -> tuple[np.ndarray, np.ndarray]:
        """The scorer's rows for each landmark and for its background, (components, 2, 1, landmarks), and what
        cancels those that only fill the array.
        """
        bounds, landmarks = self.scorer.bounds, len(self.mixtures)
        mixtures = np.array([[range(landmarks)], [[landmarks] * landmarks]])
        rows = bounds[mixtures] + np.arange(np.diff(bounds).max())[:, None, None, None]
        filling = rows >= bounds[mixtures + 1]
        return np.where(filling, 0, rows), np.where(filling, -1e9, 0).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Visibility:
    """A linear classifier for each landmark, (landmarks, features), of its `local_features`."""

    stencil: Stencil
    weights: np.ndarray

    def __call__(self, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        return (local_features(self.stencil, view, points, poses) * self.weights.T).sum(axis=1) > 0


def unit_jets(
    stencil: Stencil, view: View, points: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Jets of unit energy, (N, P, D), and whether they have contrast, (N, P)."""
    raw = jets(stencil.responses(view, points, poses))
    unit, has_contrast = normalise(raw.reshape(-1, *raw.shape[2:]), _CONTRAST_FLOOR)
    return unit.reshape(*points.shape, -1), has_contrast.reshape(points.shape)


def local_features(stencil: Stencil, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """(N, features, P). A cover may be flatter or busier than the landmark, so each octave's energy
    counts both ways from the object's.
    """
    responses = stencil.responses(view, points, poses)
    squares = responses[:2].reshape(-1, *responses.shape[2:]) ** 2
    energies = np.log(squares.sum(axis=0) + 0.02)
    excess = 0.7 * (energies - energies.sum(axis=2, keepdims=True) / points.shape[1])
    features = stencil.features(responses, spare_columns=points.shape[1]).reshape(
        len(points), -1, points.shape[1]
    )
    features[:, -1] = 1
    return np.concatenate([excess, abs(excess), features], axis=1)
