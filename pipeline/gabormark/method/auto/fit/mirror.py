"""Mirror images: which landmarks trade places in one, and whether learning from them helps."""

from dataclasses import replace
from math import log2

import numpy as np

from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.fit.augmentation import Augmented, Mirror, Objects
from gabormark.method.auto.fit.cascade import Regression, starting_shapes
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.shapes.symmetry import mirror_symmetry

_VIEWS = 1600
_PLAIN = {Kind.PLAIN: 1.0}
_SPREAD = 0.3  # of the usual starting error
# One coarse stage shows little of what mirror images give, so the fewer the labels, the more it may lose.
_EVEN_AT = 100  # objects, at which it may lose nothing
_LOSS_A_HALVING = 0.035
_CLASSIFIERS_LOSS = 0.12  # they need variety more than precision


def helpful_mirrors(
    objects: Objects, regression: Regression, descriptor: Descriptor, effort: float
) -> tuple[Mirror | None, Mirror | None]:
    """The shape's mirror for the cascade, and for the classifiers, unless it costs one stage too much
    on the held-out originals.
    """
    layout, random, count = objects.layout, objects.random, int(effort * _VIEWS)
    symmetry = mirror_symmetry(layout.mean[: layout.landmarks])
    if symmetry is None:
        return None, None

    def fit(mirror: Mirror | None) -> list[Stage]:
        views = objects.views(count, mirror, _PLAIN)
        return regression.stage(descriptor, views, starts(views), [part.truth for part in views])

    def starts(views: list[Augmented]) -> list[np.ndarray]:
        return [starting_shapes(part, layout, random, _SPREAD) for part in views]

    def errors(stage: list[Stage], views: list[Augmented], shapes: list[np.ndarray]) -> np.ndarray:
        moved = regression.advance(stage, views, shapes, times=2)
        return np.concatenate([own - part.truth for own, part in zip(moved, views, strict=True)])[
            :, : layout.landmarks
        ]

    originals, plain = objects.views(count // 2, None, _PLAIN), fit(None)
    shapes = starts(originals)
    plain_errors, mirror = errors(plain, originals, shapes), Mirror(*symmetry, np.zeros(layout.landmarks))
    mirrored = [part[part.mirrored] for part in objects.views(count, mirror, _PLAIN)]
    mirror = replace(mirror, lean=_median(errors(plain, mirrored, starts(mirrored))) - _median(plain_errors))
    loss = _size(errors(fit(mirror), originals, shapes)) / _size(plain_errors) - 1
    allowed = _LOSS_A_HALVING * log2(_EVEN_AT / objects.count)
    return mirror if loss < allowed else None, mirror if loss < max(allowed, _CLASSIFIERS_LOSS) else None


def _median(errors: np.ndarray) -> np.ndarray:
    return np.median(errors.real, axis=0) + 1j * np.median(errors.imag, axis=0)


def _size(errors: np.ndarray) -> float:
    """A mean that a few large errors do not decide."""
    return float(np.sqrt(abs(errors)).mean() ** 2)
