"""A one-class support vector machine: fitted by scikit-learn, and kept as plain arrays."""

from dataclasses import dataclass

import numpy as np

from gabormark.method.mixtures.mixture import as_real, energy, log_sum_exp
from gabormark.method.mixtures.neighbours import over_distances


@dataclass(frozen=True, eq=False)
class SupportVectors:
    """The decision function is Σ α exp(−γ |x − v|²) − b, and `log_weights` is ln(α / b)."""

    vectors: np.ndarray
    log_weights: np.ndarray
    gamma: float

    def score(self, jets: np.ndarray) -> np.ndarray:
        """Has the decision function's sign and order, but does not flatten far from the class."""
        return over_distances(
            jets, self.vectors, lambda squared: log_sum_exp(self.log_weights[:, None] - self.gamma * squared)
        )


def fit_svm(jets: np.ndarray, nu: float, kernel_width: float) -> SupportVectors:
    """`kernel_width` is 1 / γ, in mean squared distances of the jets from their mean."""
    from sklearn.svm import OneClassSVM

    gamma = 1 / (kernel_width * max(float(energy(jets - jets.mean(axis=0)).mean()), 1e-6))
    machine = OneClassSVM(nu=nu, gamma=gamma).fit(as_real(jets))
    log_weights = np.log(machine.dual_coef_[0] / machine.offset_[0]).astype(np.float32)
    return SupportVectors(jets[machine.support_], log_weights, gamma)
