"""The complex mixture as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.mixtures.em import ITERATIONS, TOLERANCE, expect
from gabormark.method.mixtures.fitters import FITTERS


class ComplexGaussianMixture(DensityMixin, BaseEstimator):
    """A mixture of circular complex Gaussians with full covariances; of ordinary ones for real data.

    `fitter` is "em", which takes `n_components` as given, or "figueiredo_jain" or "greedy_em", which take
    it as a limit. `shrinkage`, from 0 to 1, draws each covariance toward a sphere. Fitting sets `weights_`,
    `means_`, `covariances_`, `n_components_` and `n_features_in_`.

    >>> random = np.random.default_rng(0)
    >>> noise = random.normal(size=(600, 2)) + 1j * random.normal(size=(600, 2))
    >>> X = noise + np.repeat([0, 9j], 300)[:, None]
    >>> ComplexGaussianMixture(5, fitter="figueiredo_jain", random_state=0).fit(X).weights_.round(1).tolist()
    [0.5, 0.5]
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        fitter: str = "em",
        shrinkage: float = 0.0,
        tol: float = TOLERANCE,
        max_iter: int = ITERATIONS,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.fitter = fitter
        self.shrinkage = shrinkage
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Fit to X, (samples, features)."""
        if self.fitter not in FITTERS:
            raise ValueError(f"fitter must be one of {', '.join(FITTERS)}, not {self.fitter!r}.")
        if min(self.n_components, self.max_iter) < 1 or not 0 <= self.shrinkage <= 1:
            raise ValueError("n_components and max_iter must be at least 1, and shrinkage from 0 to 1.")
        jets = _checked(X)
        options = {"shrinkage": self.shrinkage, "tolerance": self.tol, "iterations": self.max_iter}
        self.mixture_ = mixture = FITTERS[self.fitter](jets, self.n_components, seed=self._seed(), **options)
        self.weights_, self.means_, self.covariances_ = mixture.weights, mixture.means, mixture.covariances
        self.n_components_, self.n_features_in_ = mixture.means.shape
        self._confidence = Confidence.of_mixture(mixture)
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Each sample's log-density."""
        return expect(self._log_components(X))[1]

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean log-density."""
        return float(self.score_samples(X).mean())

    def confidence(self, X: ArrayLike) -> np.ndarray:
        """The probability mass at a lower density than each sample's: 1 at the mode."""
        scores = self.score_samples(X)
        return self._confidence(scores)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Each component's share of each sample: (samples, components)."""
        return expect(self._log_components(X))[0].T

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._log_components(X).argmax(axis=0)

    def fit_predict(self, X: ArrayLike, y: None = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Random samples, and the component that each came from."""
        check_is_fitted(self)
        return self.mixture_.sample_with_components(n_samples, self._seed())

    def _log_components(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        jets = _checked(X)
        if jets.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {jets.shape[1]} features, but the mixture has {self.n_features_in_}.")
        if np.iscomplexobj(jets) and not np.iscomplexobj(self.means_):
            raise ValueError("X is complex, but the mixture was fitted to real data.")
        return self.mixture_.log_components(jets)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _checked(X: ArrayLike) -> np.ndarray:
    """scikit-learn's own check refuses complex numbers."""
    jets = np.asarray(X)
    if jets.ndim != 2 or not jets.size or jets.dtype.kind not in "buifc" or not np.isfinite(jets).all():
        raise ValueError(
            f"X must be finite numbers shaped (samples, features), not {jets.dtype} {jets.shape}."
        )
    return jets.astype(np.result_type(jets, np.float64))
