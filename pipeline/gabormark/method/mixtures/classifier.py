"""The one interface behind which mixtures, sub-clusters, nearest neighbours and the SVM rank jets."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol

import numpy as np

from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.mixtures.mixture import Mixture, log_sum_exp
from gabormark.method.mixtures.scorer import Scorer


class ClassModel(Protocol):
    def score(self, jets: np.ndarray) -> np.ndarray:
        """How like the class each jet is, higher being more: (N, D) to (N,)."""


@dataclass(frozen=True, eq=False)
class Classifier:
    """One model and one confidence a class, and a rule that turns the models' scores into a ranking.

    own: a class's own score, which for a mixture is the log-likelihood.
    winner: the same, but a jet counts only for the class that scores it highest.
    posterior: the log-odds of the class against all others, which orders as the posterior does
        without rounding to 1.
    ratio: the log-likelihood less that of a background mixture, which is the last of `models`.
    """

    models: tuple[ClassModel, ...]
    confidences: tuple[Confidence, ...]
    rule: Literal["own", "winner", "posterior", "ratio"] = "own"

    def own_scores(self, jets: np.ndarray) -> np.ndarray:
        """Every model's score: (N, D) to (models, N)."""
        return self._scorer(jets) if self._scorer else np.stack([model.score(jets) for model in self.models])

    def scores(self, jets: np.ndarray) -> np.ndarray:
        """What each class ranks by: (N, D) to (classes, N)."""
        own = self.own_scores(jets)
        if self.rule == "ratio":
            return own[:-1] - own[-1]
        if self.rule == "own" or len(own) == 1:
            return own
        if self.rule == "winner":
            return np.where(own == own.max(axis=0), own, -np.inf)
        return own - np.stack([log_sum_exp(np.delete(own, index, axis=0)) for index in range(len(own))])

    def score(self, jets: np.ndarray, index: int) -> np.ndarray:
        """One row of `scores`, computing no other where the rule allows."""
        if self.rule not in ("own", "ratio"):
            return self.scores(jets)[index]
        own = self.models[index].score(jets)
        return own - self.models[-1].score(jets) if self.rule == "ratio" else own

    def confidence(self, jets: np.ndarray, index: int) -> np.ndarray:
        """From the class's own score, whatever the rule."""
        return self.confidences[index](self.models[index].score(jets))

    @cached_property
    def _scorer(self) -> Scorer | None:
        mixtures = [model for model in self.models if isinstance(model, Mixture)]
        return Scorer(mixtures) if len(mixtures) == len(self.models) else None
