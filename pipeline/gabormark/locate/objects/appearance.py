"""How much each point looks like its landmark, and whether it can be seen at all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gabormark.densities.confidence import Confidence
from gabormark.densities.mixture import Mixture
from gabormark.densities.scorer import Scorer
from gabormark.gabor.jets import normalise
from gabormark.gabor.stencil import Sites, Stencil, jets

_CONTRAST_FLOOR = 0.25  # grey levels


@dataclass(frozen=True, eq=False)
class Appearance:
    """A complex mixture for each landmark, and one for the background."""

    stencil: Stencil
    mixtures: tuple[Mixture, ...]
    background: Mixture
    confidences: tuple[Confidence, ...]

    def __call__(self, sites: Sites) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each point's log-likelihood as its landmark, that minus the background's, and whether it has
        contrast. All are (N, landmarks).
        """
        unit, has_contrast = unit_jets(self.stencil, sites)
        densities = self.scorer(unit.reshape(has_contrast.size, -1)).reshape(-1, *has_contrast.shape)
        likelihood = densities[:-1].diagonal(axis1=0, axis2=2)
        return likelihood, likelihood - densities[-1], has_contrast

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer([*self.mixtures, self.background])


@dataclass(frozen=True, eq=False)
class Visibility:
    """A linear classifier for each landmark, (landmarks, features), of its `local_features`."""

    stencil: Stencil
    weights: np.ndarray

    def __call__(self, sites: Sites) -> np.ndarray:
        return np.einsum("nfl,lf->nl", local_features(self.stencil, sites), self.weights) > 0


def unit_jets(stencil: Stencil, sites: Sites) -> tuple[np.ndarray, np.ndarray]:
    """Jets of unit energy, (N, P, D), and whether they have contrast, (N, P)."""
    raw = jets(stencil.responses(sites))
    unit, has_contrast = normalise(raw.reshape(-1, *raw.shape[2:]), _CONTRAST_FLOOR)
    return unit.reshape(*sites.points.shape, -1), has_contrast.reshape(sites.points.shape)


def local_features(stencil: Stencil, sites: Sites) -> np.ndarray:
    """(N, features, P). A cover may be flatter or busier than the landmark, so each octave's energy
    counts both ways from the object's.
    """
    responses, (count, points) = stencil.responses(sites), sites.points.shape
    energies = np.log(np.einsum("aonwp,aonwp->nwp", responses[:2], responses[:2]) + np.float32(0.02))
    excess = energies - energies.sum(axis=2, keepdims=True) / points
    features = stencil.features(responses).reshape(count, -1, points)
    return np.concatenate([features, 0.7 * excess, 0.7 * abs(excess), np.ones_like(excess[:, :1])], axis=1)
