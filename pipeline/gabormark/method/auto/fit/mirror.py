"""Mirror images: which landmarks trade places in one, and whether learning from them helps."""

from math import log2

import numpy as np

from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.fit.augmentation import Augmented, Mirror, Objects
from gabormark.method.auto.fit.cascade import Regression, starting_shapes

_SYMMETRY = 0.12  # radii between a landmark and its partner's mirror image, on average
_VIEWS = 1600
_SPREAD = 0.3  # of the usual starting error
# The fine stages lose a little to mirror images, which only a shortage of labels makes up for.
_FEW_OBJECTS = 20
_GAIN_A_DOUBLING = 0.03


def mirror_pairings(mean: np.ndarray) -> list[Mirror]:
    """Up to two ways in which the shape is its own mirror image, the more upright first."""
    from scipy.optimize import linear_sum_assignment

    found: dict[bytes, Mirror] = {}
    for degrees in sorted(range(-180, 180, 6), key=abs):
        turn = -np.exp(1j * np.radians(degrees))
        pairs = linear_sum_assignment(abs(mean[:, None] - turn * mean.conj()) ** 2)[1]
        overlap = (mean * mean[pairs]).sum()
        turn = overlap / abs(overlap) if abs(overlap) > 1e-6 else turn
        mutual = (pairs[pairs] == np.arange(len(pairs))).all()
        if mutual and abs(mean - turn * mean[pairs].conj()).mean() < _SYMMETRY:
            found.setdefault(pairs.tobytes(), Mirror(complex(turn), pairs, np.zeros_like(mean)))
    return list(found.values())[:2]


def helpful_mirror(objects: Objects, regression: Regression, descriptor: Descriptor) -> Mirror | None:
    """The mirror with which one stage does best on the held-out originals, if it beats using none."""
    layout, random = objects.layout, objects.random
    mirrors = mirror_pairings(layout.mean[: layout.landmarks])
    if not mirrors:
        return None

    def fit(mirror: Mirror | None) -> list[Stage]:
        views = objects.views(_VIEWS, mirror, occluded_share=0)
        starts = [starting_shapes(part, layout, random, _SPREAD) for part in views]
        return regression.stage(descriptor, views, starts, [part.truth for part in views])

    def errors(stage: list[Stage], views: list[Augmented], starts: list[np.ndarray]) -> np.ndarray:
        moved = regression.advance(stage, views, starts, times=2)
        return np.concatenate([own - part.truth for own, part in zip(moved, views, strict=True)])

    originals = objects.views(_VIEWS // 2, None, occluded_share=0)
    starts, plain = [starting_shapes(part, layout, random, _SPREAD) for part in originals], fit(None)
    gain = _GAIN_A_DOUBLING * max(0.0, log2(objects.count / _FEW_OBJECTS))
    best, least = None, (1 - gain) * np.sqrt(abs(errors(plain, originals, starts))).mean() ** 2
    for mirror in mirrors:
        views = [part[part.mirrored] for part in objects.views(_VIEWS // 2, mirror, occluded_share=0)]
        leans = errors(plain, views, [part.truth for part in views])[:, : layout.landmarks]
        mirror = Mirror(mirror.turn, mirror.pairs, np.median(leans.real, 0) + 1j * np.median(leans.imag, 0))
        error = np.sqrt(abs(errors(fit(mirror), originals, starts))).mean() ** 2
        if error < least:
            best, least = mirror, error
    return best
