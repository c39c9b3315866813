"""Mirror images: whether a shape is its own, and which labelled objects are those of the rest."""

import numpy as np

from gabormark.method.shapes.alignment import as_complex, flipped, mean_shape, misfits

_SYMMETRY = 0.12  # radii between a landmark and its partner's mirror image, on average
_ROUNDS = 2
_FEWEST = 3
_LEAST_SHARE = 0.1
_LEAST_SHARE_IF_SYMMETRIC = 1 / 3  # below it, they are likelier to have left and right swapped
_CLEAR, _CLEAR_SHARE = 2.5, 0.8  # a shape that merely bends either way fits both hands about as well


def mirror_symmetry(mean: np.ndarray) -> tuple[complex, np.ndarray] | None:
    """The turn and the pairs for which mean ≈ turn · conj(mean[pairs]), about the most upright axis."""
    from scipy.optimize import linear_sum_assignment

    for degrees in sorted(range(-180, 180, 6), key=abs):
        turn = -np.exp(1j * np.radians(degrees))
        pairs = linear_sum_assignment(abs(mean[:, None] - turn * mean.conj()) ** 2)[1]
        overlap = (mean * mean[pairs]).sum()
        turn = overlap / abs(overlap) if abs(overlap) > 1e-6 else turn
        mutual = (pairs[pairs] == np.arange(len(pairs))).all()
        if mutual and abs(mean - turn * mean[pairs].conj()).mean() < _SYMMETRY:
            return complex(turn), pairs
    return None


def other_hand(points: np.ndarray) -> np.ndarray:
    """Which of the objects, (objects, landmarks, 2), are mirror images of most. None are, if few would be."""
    shown = (~np.isnan(points[..., 0])).sum(axis=1)
    other, posed = np.zeros(len(points), bool), points[shown >= 3]
    if len(posed) < 2 * _FEWEST:
        return other
    shape = points[shown.argmax()]
    for _ in range(_ROUNDS):
        plain, mirrored = misfits(posed, shape), misfits(flipped(posed), shape)
        shape = mean_shape(flipped(posed, mirrored < plain))
    fewer = mirrored < plain if np.mean(mirrored < plain) <= 0.5 else plain < mirrored
    clear = np.maximum(plain, mirrored) > _CLEAR * np.minimum(plain, mirrored)
    if fewer.sum() < max(_FEWEST, _LEAST_SHARE * len(posed)) or clear.mean() < _CLEAR_SHARE:
        return other
    mean = as_complex(shape[~np.isnan(shape[:, 0])])
    if (
        fewer.mean() >= _LEAST_SHARE_IF_SYMMETRIC
        or mirror_symmetry((mean - mean.mean()) / mean.std()) is None
    ):
        other[shown >= 3] = fewer
    return other
