"""Cross-validation over groups."""

from collections.abc import Sequence

import numpy as np

from gabormark.method.models.measure import Measures
from gabormark.method.models.model import Accuracy


def assign_folds(groups: Sequence[str] | np.ndarray, folds: int, seed: int = 0) -> np.ndarray:
    """Each item's fold, from 0. A group stays together, and there are no more folds than groups."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    loads, fold_of = np.zeros(max(folds, 1), int), np.zeros(len(sizes), int)
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
        fold_of[group] = loads.argmin()
        loads[fold_of[group]] += sizes[group]
    return fold_of[members]


def at_most(limit: int, count: int, seed: int = 0) -> np.ndarray:
    """The rising indices of a seeded sample of `count` things."""
    return np.sort(np.random.default_rng(seed).permutation(count)[:limit])


def accuracy_of(measures: Measures, folds: int, *, objects: bool = False) -> Accuracy:
    """`objects` says whether the model reports any."""
    return Accuracy(
        folds=folds,
        images=len(measures.false_alarms),
        within_005=measures.within(0.05),
        within_010=measures.within(0.10),
        within_020=measures.within(0.20),
        median_error=measures.median_error(),
        objects_found=measures.objects_found if objects else None,
    )
