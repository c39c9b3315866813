"""How much each point looks like its landmark, and whether it can be seen at all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.densities.confidence import Confidence
from gabormark.densities.mixture import Mixture
from gabormark.densities.scorer import Scorer
from gabormark.gabor.jets import normalise
from gabormark.gabor.stencil import Sites, Stencil, jets

CONTRAST_FLOOR = 0.25  # grey levels


@dataclass(frozen=True, eq=False)
class Looks:
    """Each is (N, landmarks). `ratio` is the log-likelihood minus the background's."""

    likelihood: np.ndarray
    ratio: np.ndarray
    visible: np.ndarray
    has_contrast: np.ndarray


@dataclass(frozen=True, eq=False)
class Appearance:
    """A complex mixture for each landmark and one for the background. `visibility`, (landmarks, features +
    1), is a linear classifier of each landmark's own features.
    """

    stencil: Stencil
    mixtures: tuple[Mixture, ...]
    background: Mixture
    confidences: tuple[Confidence, ...]
    visibility: np.ndarray

    def __call__(self, sites: Sites) -> Looks:
        count, landmarks = sites.points.shape
        unit_jets, has_contrast, features = observe(self.stencil, sites)
        densities = self.scorer(unit_jets.reshape(count * landmarks, -1)).reshape(-1, count, landmarks)
        likelihood = densities[:-1].diagonal(axis1=0, axis2=2)
        visible = np.einsum("nfl,lf->nl", features, self.visibility[:, :-1]) + self.visibility[:, -1] > 0
        return Looks(likelihood, likelihood - densities[-1], visible, has_contrast)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer([*self.mixtures, self.background])


def observe(stencil: Stencil, sites: Sites) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unit jets, (N, P, D), whether they have contrast, (N, P), and linear features, (N, features, P)."""
    responses = stencil.responses(sites)
    raw = jets(responses)
    unit, has_contrast = normalise(raw.reshape(-1, *raw.shape[2:]), CONTRAST_FLOOR)
    count, points = sites.points.shape
    features = stencil.features(responses).reshape(count, -1, points)
    return unit.reshape(count, points, -1), has_contrast.reshape(count, points), features
