"""Looks: groups of objects whose shapes differ too much for one mean, as one- and two-line plates do."""

import numpy as np

_MOST_LOOKS = 4
_APART = 0.3  # radii between two looks' landmarks, as a root mean square
_FEWEST, _LEAST_SHARE = 8, 0.04
_RELABELLED = 0.15  # radii, within which two shapes are the same points under other names
_ROUNDS = 8


def assign_looks(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Each object's look, (objects,), from its landmarks, (objects, landmarks) complex. Look 0 is commonest.

    It is k-means in Procrustes distance, from which looks are dropped until all are common and distinct.
    """
    if len(mean) < 3 or len(shapes) < 2 * _FEWEST:
        return np.zeros(len(shapes), int)
    unit = _turned_onto(_unit(shapes), mean)
    spread = np.concatenate([(unit - mean).real, (unit - mean).imag], axis=1)
    ranks = (spread @ np.linalg.eigh(np.cov(spread.T))[1][:, -1]).argsort(kind="stable").argsort()
    looks, fewest = ranks * _MOST_LOOKS // len(ranks), max(_FEWEST, _LEAST_SHARE * len(ranks))
    means = _means(unit, looks)
    while True:
        for _ in range(_ROUNDS):
            means = _means(unit, _nearest(unit, means))
        looks = _nearest(unit, means)
        counts = np.bincount(looks, minlength=len(means))
        unwanted = [
            look
            for look in range(1, len(means))
            if counts[look] < fewest or any(_alike(means[look], other) for other in means[:look])
        ]
        if not unwanted:
            return looks
        means = np.delete(means, unwanted[-1], axis=0)


def _unit(shapes: np.ndarray) -> np.ndarray:
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    return centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-9)


def _turned_onto(shapes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return shapes * np.exp(1j * np.angle(shapes.conj() @ mean))[:, None]


def _means(unit: np.ndarray, looks: np.ndarray) -> np.ndarray:
    """The commonest first. Medians keep a few wrong labels from bending them."""
    names, counts = np.unique(looks, return_counts=True)
    members = [unit[looks == name] for name in names[np.argsort(-counts, kind="stable")]]
    return _unit(
        np.array([np.median(own.real, axis=0) + 1j * np.median(own.imag, axis=0) for own in members])
    )


def _nearest(unit: np.ndarray, means: np.ndarray) -> np.ndarray:
    return abs(unit @ means.conj().T).argmax(axis=1)


def _alike(shape: np.ndarray, other: np.ndarray) -> bool:
    """Whether they are near each other, or one is the other with its labels swapped."""
    from scipy.optimize import linear_sum_assignment

    if np.std(_turned_onto(shape[None], other) - other) < _APART:
        return True
    for turn in np.exp(2j * np.pi * np.arange(36) / 36):
        costs = abs(turn * shape[:, None] - other) ** 2
        if costs[linear_sum_assignment(costs)].mean() < _RELABELLED**2:
            return True
    return False
