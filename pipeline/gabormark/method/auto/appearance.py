"""How much each point looks like its landmark, and whether it can be seen at all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.method.auto.cascade import Descriptor
from gabormark.method.gabor.jets import normalise
from gabormark.method.gabor.sparse import Stencil, jets
from gabormark.method.gabor.view import View
from gabormark.method.mixtures.mixture import Mixture
from gabormark.method.mixtures.scorer import Scorer


@dataclass(frozen=True, eq=False)
class Appearance:
    """A complex mixture for each landmark, and one for the background, over jets of unit energy."""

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
        rows, padding = self._component_rows
        own, background = np.logaddexp.reduce(
            components[rows, np.arange(points.size).reshape(points.shape)] + padding
        )
        return own, own - background, has_contrast

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer([*self.mixtures, self.background])

    @cached_property
    def _component_rows(self) -> tuple[np.ndarray, np.ndarray]:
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
    """A linear classifier for each landmark, whose `weights` are (landmarks, features).

    What hides a landmark may be flatter or busier than it. So beside the stencil's features stands each
    octave's e = energy_gain · (ln(energy + energy_floor) − the mean of that over the landmarks), and |e|.
    A textured cover can look like the landmark, but spoils the probes around it. So `context_weights`,
    (landmarks, features), add a term from the `context` descriptor.
    """

    stencil: Stencil
    weights: np.ndarray
    context: Descriptor | None
    context_weights: np.ndarray | None
    energy_floor: float = 0.02
    energy_gain: float = 0.7

    def __call__(self, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """Whether each of the points, (N, landmarks), can be seen."""
        odds = (self.features(view, points, poses) * self.weights.T).sum(axis=1)
        if self.context and self.context_weights is not None:
            shapes = (points @ self.context.layout.carry).astype(np.complex64)
            odds += self.context(view, shapes)[0] @ self.context_weights.T
        return odds > 0

    def features(self, view: View, points: np.ndarray, poses: np.ndarray) -> np.ndarray:
        """(N, features, landmarks), of which the last is one."""
        count, landmarks = points.shape
        responses = self.stencil.responses(view, points, poses)
        squares = responses[:2].reshape(-1, *responses.shape[2:]) ** 2
        energies = np.log(squares.sum(axis=0) + self.energy_floor)
        excess = self.energy_gain * (energies - energies.sum(axis=2, keepdims=True) / landmarks)
        features = self.stencil.features(responses, spare_columns=landmarks).reshape(count, -1, landmarks)
        features[:, -1] = 1
        return np.concatenate([excess, abs(excess), features], axis=1)


def unit_jets(
    stencil: Stencil, view: View, points: np.ndarray, poses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Jets of unit energy, (N, P, D), and whether they have contrast, (N, P)."""
    raw = jets(stencil.responses(view, points, poses))
    unit, has_contrast = normalise(raw.reshape(-1, *raw.shape[2:]), stencil.contrast_floor)
    return unit.reshape(*points.shape, -1), has_contrast.reshape(points.shape)
