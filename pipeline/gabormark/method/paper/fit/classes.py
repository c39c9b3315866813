"""Which landmarks share a class, and fitting one class's model from its samples."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gabormark.errors import GabormarkError
from gabormark.method.mixtures.classifier import ClassModel
from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.mixtures.em import fit_em
from gabormark.method.mixtures.figueiredo_jain import fit_figueiredo_jain
from gabormark.method.mixtures.fitters import FITTERS
from gabormark.method.mixtures.mixture import Mixture
from gabormark.method.mixtures.neighbours import Neighbours
from gabormark.method.mixtures.subclusters import fit_subclusters
from gabormark.method.mixtures.svm import fit_svm
from gabormark.method.models.folds import assign_folds, at_most
from gabormark.method.models.settings import Settings

type Fitted = tuple[ClassModel, Confidence]

_MOST_COMPONENTS = 8
_BACKGROUND_COMPONENTS = 6
_MOST_EXAMPLES = 1500  # of a class, where the model keeps its samples and every place meets each of them


@dataclass(frozen=True, eq=False)
class Samples:
    """`jets` is (labelled points, samples, D), and `groups` numbers each point's group."""

    jets: np.ndarray
    groups: np.ndarray

    def __getitem__(self, chosen: np.ndarray) -> Samples:
        return Samples(self.jets[chosen], self.groups[chosen])

    @property
    def flat(self) -> np.ndarray:
        return self.jets.reshape(-1, self.jets.shape[2])

    def halves(self) -> tuple[Samples, Samples]:
        """Two parts that share no group, unless there is only one."""
        groups = self.groups if len(set(self.groups)) > 1 else np.arange(len(self.groups))
        first = assign_folds(groups, 2) == 0
        return (self[first], self[~first]) if len(groups) > 1 else (self, self)


def assign_classes(landmarks: Sequence[str], merge: bool | Sequence[Sequence[str]]) -> tuple[int, ...]:
    """Each landmark's class."""
    if isinstance(merge, bool):
        keys = [re.sub("left|right", "*", name, flags=re.IGNORECASE) if merge else name for name in landmarks]
    else:
        named = [name for names in merge for name in names]
        if len(set(named)) < len(named) or not set(named) <= set(landmarks):
            raise GabormarkError(f"classifier.merge may name each of these once: {', '.join(landmarks)}.")
        keys = [next((names[0] for names in merge if name in names), name) for name in landmarks]
    return tuple(list(dict.fromkeys(keys)).index(key) for key in keys)


def fit_classes(classes: Sequence[Samples], settings: Settings) -> list[Fitted]:
    """Only sub-clusters depend on which other classes are fitted with them."""
    models = _fit_models(classes, settings)
    if settings.classifier.kind == "mixture":
        return [(m, Confidence.of_mixture(m, settings.seed)) for m in models if isinstance(m, Mixture)]
    # These have no density to draw from, and their own samples flatter them.
    first, second = zip(*(samples.halves() for samples in classes), strict=True)
    held_out = zip(_fit_models(first, settings), second, strict=True)
    confidences = [Confidence.of_scores(model.score(samples.flat)) for model, samples in held_out]
    return list(zip(models, confidences, strict=True))


def fit_background(samples: Samples, settings: Settings) -> Mixture:
    return fit_em(
        samples.flat, _BACKGROUND_COMPONENTS, shrinkage=settings.density.shrinkage, seed=settings.seed
    )


def _fit_models(classes: Sequence[Samples], settings: Settings) -> Sequence[ClassModel]:
    chosen, seed = settings.classifier, settings.seed
    if chosen.kind == "mixture":
        return [_fit_mixture(samples, settings) for samples in classes]
    jets = [samples.flat[at_most(_MOST_EXAMPLES, len(samples.flat), seed)] for samples in classes]
    if chosen.kind == "subcluster":
        clusters, shrinkage = chosen.clusters * len(classes), settings.density.shrinkage
        return fit_subclusters(jets, clusters, chosen.purity, shrinkage=shrinkage, seed=seed)
    if chosen.kind == "svm":
        return [fit_svm(examples, chosen.nu, chosen.kernel_width) for examples in jets]
    return [Neighbours(examples) for examples in jets]


def _fit_mixture(samples: Samples, settings: Settings) -> Mixture:
    density, seed = settings.density, settings.seed
    # Copies fill only a few directions around their original, so few originals need more shrinkage.
    shrinkage = 1 - (1 - density.shrinkage) ** max(1, 2 * samples.jets.shape[2] / len(samples.jets))
    if density.fitter == "figueiredo_jain":
        most, points = density.components or _MOST_COMPONENTS, len(samples.jets)
        return fit_figueiredo_jain(samples.flat, most, shrinkage=shrinkage, seed=seed, observations=points)
    components = density.components or _supported_components(samples, shrinkage, seed)
    return FITTERS[density.fitter](samples.flat, components, shrinkage=shrinkage, seed=seed)


def _supported_components(samples: Samples, shrinkage: float, seed: int) -> int:
    """The count past which other groups' likelihood stops rising. Copies would flatter any count."""
    first, second = samples.halves()
    best = -np.inf
    for count in range(1, _MOST_COMPONENTS + 1):
        likelihood = sum(
            fit_em(fitted.flat, count, shrinkage=shrinkage, seed=seed).log_density(held_out.flat).sum()
            for fitted, held_out in ((first, second), (second, first))
        )
        if likelihood <= best:
            return count - 1
        best = likelihood
    return _MOST_COMPONENTS
