"""The sub-cluster classifier: k-means over all classes, and a Gaussian for each cluster of one class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gabormark.method.mixtures.em import Regulariser, kmeans, maximise
from gabormark.method.mixtures.mixture import Mixture, energy


@dataclass(frozen=True, eq=False)
class Subclusters:
    """One class's clusters."""

    clusters: Mixture

    def score(self, jets: np.ndarray) -> np.ndarray:
        """Minus the Mahalanobis distance to the nearest cluster."""
        return -np.sqrt(self.clusters.squared_distances(jets).min(axis=0))


def fit_subclusters(
    classes: Sequence[np.ndarray], clusters: int, purity: float, *, shrinkage: float = 0.0, seed: int = 0
) -> list[Subclusters]:
    """Fit each class's jets, (N, D), with `clusters` in all.

    A class keeps the clusters in which it has the most jets, and at least `purity` of them. A class
    that is left with none becomes one cluster.
    """
    pooled = np.concatenate(classes)
    assigned = kmeans(pooled, clusters, seed)
    owners = np.repeat(np.arange(len(classes)), [len(jets) for jets in classes])
    counts = np.zeros((len(classes), clusters), int)
    np.add.at(counts, (owners, assigned), 1)
    accepted = (counts == counts.max(axis=0)) & (counts >= np.maximum(purity * counts.sum(axis=0), 1))
    fitted = []
    for jets, kept in zip(classes, accepted, strict=True):
        centres = [pooled[assigned == cluster].mean(axis=0) for cluster in np.flatnonzero(kept)] or [0]
        nearest = np.argmin([energy(jets - centre) for centre in centres], axis=0)
        shares = (nearest == np.arange(len(centres))[:, None]).astype(float)
        fitted.append(Subclusters(maximise(jets, shares, Regulariser.for_jets(jets, shrinkage))))
    return fitted
