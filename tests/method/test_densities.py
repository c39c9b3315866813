import pickle
from itertools import islice

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.svm import OneClassSVM

from gabormark import ComplexGaussianMixture
from gabormark.method.mixtures.classifier import Classifier
from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.mixtures.em import Regulariser, em_steps, kmeans_start
from gabormark.method.mixtures.fitters import FITTERS
from gabormark.method.mixtures.mixture import Mixture, as_real
from gabormark.method.mixtures.neighbours import Neighbours
from gabormark.method.mixtures.scorer import Scorer
from gabormark.method.mixtures.subclusters import fit_subclusters
from gabormark.method.mixtures.svm import fit_svm
from tests import oracle

quick = settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])


def known(seed, components=3, size=3, apart=5.0, real=False):
    random = np.random.default_rng(seed)

    def normal(*shape):
        return random.normal(size=shape) + (0 if real else 1j * random.normal(size=shape))

    roots, weights = normal(components, size, 2 * size), np.arange(components) + 2.0
    covariances = roots @ roots.conj().transpose(0, 2, 1) / (4 * size)
    return Mixture(weights / weights.sum(), apart * normal(components, size), covariances)


def test_a_complex_gaussian_is_a_real_one_of_twice_the_size():
    mixture = known(0, components=1)
    jets, (mean,), (covariance,) = mixture.sample(20), mixture.means, mixture.covariances
    doubled = np.block([[covariance.real, -covariance.imag], [covariance.imag, covariance.real]]) / 2
    expected = stats.multivariate_normal(np.r_[mean.real, mean.imag], doubled).logpdf(
        np.c_[jets.real, jets.imag]
    )
    assert mixture.log_density(jets) == pytest.approx(expected)


@quick
@given(st.integers(0, 999), st.integers(1, 24), st.integers(1, 700), st.booleans())
def test_one_matrix_product_scores_as_the_oracle_does(seed, size, count, real):
    mixtures = [known(seed + components, components, size, 1, real) for components in (2, 1, 3)]
    jets = mixtures[0].sample(count, seed)
    expected = np.stack([oracle.log_density(mixture, jets) for mixture in mixtures])
    np.testing.assert_allclose(Scorer(mixtures)(jets), expected, rtol=1e-4, atol=5e-3)


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(("fitter", "components"), [("em", 3), ("figueiredo_jain", 8), ("greedy_em", 8)])
def test_each_fitter_recovers_a_known_mixture(fitter, components, seed, real):
    truth = known(seed, real=real)
    fitted = FITTERS[fitter](truth.sample(3000), components)
    order = fitted.weights.argsort()
    np.testing.assert_allclose(fitted.weights[order], truth.weights, atol=0.03)
    np.testing.assert_allclose(fitted.means[order], truth.means, atol=0.15)
    np.testing.assert_allclose(fitted.covariances[order], truth.covariances, atol=0.2)


@quick
@given(st.integers(0, 999), st.integers(1, 5))
def test_the_likelihood_never_falls_under_em(seed, components):
    jets = known(seed, apart=0.7).sample(600, seed)
    regulariser = Regulariser.for_jets(jets, 0)
    steps = em_steps(jets, kmeans_start(jets, components, regulariser, seed), regulariser)
    gains = np.diff([likelihood for _, likelihood in islice(steps, 25)])
    assert gains.min() > -1e-7
    assert components == 1 or gains.sum() > 0


@pytest.mark.parametrize("fitter", FITTERS)
@pytest.mark.parametrize("count", [1, 5, 60])
@pytest.mark.parametrize("identical", [False, True])
def test_too_few_or_identical_samples_still_give_a_density(fitter, count, identical):
    jets = known(0, size=24).sample(count).astype(np.complex64)
    jets = jets[[0] * count] if identical else jets
    assert np.isfinite(FITTERS[fitter](jets, 4, shrinkage=0.1).log_density(jets + 0.1)).all()


def test_figueiredo_jain_does_not_take_copies_for_evidence():
    jets = known(1).sample(3000)
    assert len(FITTERS["figueiredo_jain"](jets, 8, observations=12).weights) == 1


def test_confidence_has_its_closed_form_for_one_gaussian():
    mixture = known(0, components=1, size=6)
    jets = np.concatenate([mixture.sample(200, 5), mixture.means, mixture.means + 50])
    expected = stats.gamma(6).sf(mixture.squared_distances(jets)[0])
    np.testing.assert_allclose(Confidence.of_mixture(mixture)(mixture.log_density(jets)), expected, atol=0.02)


def test_ranking_rules():
    mixtures = tuple(known(seed, apart=0.5) for seed in range(3))
    jets, confidences = mixtures[0].sample(50), tuple(map(Confidence.of_mixture, mixtures))
    own = np.stack([mixture.log_density(jets) for mixture in mixtures])
    posterior = np.exp(own) / np.exp(own).sum(axis=0)
    expected = {
        "own": own,
        "winner": np.where(own == own.max(axis=0), own, -np.inf),
        "posterior": np.log(posterior / (1 - posterior)),
        "ratio": own[:2] - own[2],
    }
    for rule, scores in expected.items():
        classifier = Classifier(mixtures, confidences[: len(scores)], rule)
        np.testing.assert_allclose(classifier.scores(jets), scores, atol=0.01)
        np.testing.assert_allclose(classifier.score(jets, 1), scores[1], atol=0.01)


def test_the_nearest_neighbours_score_is_minus_its_distance():
    examples, jets = known(0).sample(40), known(0).sample(1100, 1)
    nearest = np.linalg.norm(jets[:, None] - examples, axis=2).min(axis=1)
    np.testing.assert_allclose(Neighbours(examples).score(jets), -nearest, atol=1e-4)


def test_the_svm_decides_as_scikit_learns():
    examples, jets = known(0).sample(300), known(0).sample(100, 1)
    ours = fit_svm(examples, 0.2, 0.5)
    theirs = OneClassSVM(nu=0.2, gamma=ours.gamma).fit(as_real(examples))
    decision = np.expm1(ours.score(jets)) * theirs.offset_
    np.testing.assert_allclose(decision, theirs.decision_function(as_real(jets)), atol=1e-3)


def test_subclusters_keep_pure_clusters_and_drop_mixed_ones():
    noise, (x, y, shared) = known(0, components=1, apart=0), 30 * np.eye(3)
    first, second, third = (
        np.concatenate([noise.sample(100, seed) + centre for centre in centres])
        for seed, centres in enumerate([(0, x, shared), (y, shared), (shared,)])
    )
    fitted = fit_subclusters([first, second, third], 4, 0.6)
    assert [len(model.clusters.weights) for model in fitted] == [2, 1, 1]
    assert Classifier(tuple(fitted), ()).scores(noise.sample(50, 9) + x).argmax(axis=0).tolist() == [0] * 50


def test_the_public_mixture_is_a_scikit_learn_estimator():
    jets, drawn = known(1).sample_with_components(900)
    search = GridSearchCV(ComplexGaussianMixture(random_state=0), {"n_components": [1, 3]}, cv=2).fit(jets)
    fitted = pickle.loads(pickle.dumps(search.best_estimator_))
    assert (fitted.n_components_, fitted.n_features_in_) == (3, 3)
    assert len(set(zip(fitted.predict(jets), drawn, strict=True))) == 3
    assert fitted.predict_proba(jets).sum(axis=1) == pytest.approx(1)
    assert fitted.confidence(fitted.sample(2000)[0]).mean() == pytest.approx(0.5, abs=0.03)
    assert clone(fitted).fit(jets).score(jets) == fitted.score(jets)


def test_the_public_mixture_names_what_is_wrong():
    jets = known(1).sample(50)
    with pytest.raises(NotFittedError):
        ComplexGaussianMixture().confidence(jets)
    with pytest.raises(ValueError, match="greedy_em"):
        ComplexGaussianMixture(fitter="fast").fit(jets)
    with pytest.raises(ValueError, match="finite"):
        ComplexGaussianMixture().fit(jets * np.nan)
    with pytest.raises(ValueError, match="2 features"):
        ComplexGaussianMixture().fit(jets).score(jets[:, :2])
