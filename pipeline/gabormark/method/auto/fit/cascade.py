"""The cascade's ridge regressions, from sums over batches.

Each stage is fitted once for all the data and once without each fold. A view moves on to the next stage by
the model that never saw it, so every stage learns from the errors that its predecessor really makes.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count, product
from operator import iadd

import numpy as np

from gabormark.method.auto.cascade import Descriptor, Stage
from gabormark.method.auto.fit.augmentation import Augmented, complex_noise
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.models.settings import ObjectSettings
from gabormark.method.models.workspace import Shelf, Workspace

_START_SHIFT = 0.11
_START_POSE = 0.11 + 0.12j  # in log size, and in radians
# This much of a stage's starting errors is added again, so that it learns more than the usual ones. The
# fine stages would pay for much of it in precision. As with the clips, the last serves for the rest.
_NOISES = 0.0, 0.6, 0.6, 0.5, 0.3, 0.2
_RIDGE = 0.025  # for 100 objects
_LEAST_RIDGE = 0.002
_CLIPS = (np.inf, 3.0, 2.0, 1.5, 1.2, 1.0)  # in median errors: for the first stages, and then for the rest
_LOCAL_SHARES = {2: 0.35, 5: 0.35}  # of a move, that come from so many of the nearest probes alone,
_LOCAL_BELOW = 0.3  # in stages finer than this wavelength
_FEWEST_PROBES = 12
_FEWER_ORIENTATIONS = 4
_COARSEST_WAVELENGTH = 0.5
_PRODUCTS = "triangle", "wanted"

type _Pull = tuple[Augmented, np.ndarray, np.ndarray]  # views, their shapes, and where those should go


def stage_descriptors(layout: Layout, settings: ObjectSettings, contrast_floor: float) -> list[Descriptor]:
    """The first two stages see the most shapes, so they take half the probes, and fewer filters."""
    sparse = replace(layout, probes=layout.probes[: max(_FEWEST_PROBES, len(layout.probes) // 2)])
    descriptors = []
    for index, own in enumerate(
        np.geomspace(_COARSEST_WAVELENGTH, settings.finest_wavelength, settings.stages).tolist()
    ):
        wavelengths = (own, 2 * own, 4 * own) if index else (own, 2 * own)
        orientations = (
            settings.orientations if index >= 2 else min(settings.orientations, _FEWER_ORIENTATIONS)
        )
        stencil = Stencil(wavelengths, orientations, settings.bandwidth, contrast_floor)
        descriptors.append(Descriptor(stencil, sparse if index < 2 else layout))
    return descriptors


def starting_shapes(
    views: Augmented, layout: Layout, random: np.random.Generator, spread: float = 1.0
) -> np.ndarray:
    """The mean shape, as far from the truth as the screen's peaks are."""
    centres, poses = layout.fit(views.truth)
    centres = centres + complex_noise(random, len(poses), spread * _START_SHIFT)
    return layout.placed(centres, poses * np.exp(complex_noise(random, len(poses), spread * _START_POSE)))


@dataclass(frozen=True, eq=False)
class Regression:
    """The fewer `objects` were labelled, the more the views repeat them, and the firmer the ridge."""

    layout: Layout
    folds: int
    objects: int
    workspace: Workspace
    _fitted: Iterator[int] = field(default_factory=count)

    def cascade(
        self, descriptors: Sequence[Descriptor], views: Sequence[Augmented], random: np.random.Generator
    ) -> list[list[Stage]]:
        """Each stage's models: one without each fold, and last, one of all the data."""
        bounds = np.cumsum([len(part.truth) for part in views])[:-1]
        truth = np.concatenate([part.truth for part in views])
        shapes = np.concatenate([starting_shapes(part, self.layout, random) for part in views])
        stages = []
        for index, descriptor in enumerate(descriptors):
            targets = shapes + _clipped(truth - shapes, _CLIPS[min(index, len(_CLIPS) - 1)])
            if index:
                errors = _clipped(truth - shapes, 3)[random.permutation(len(truth)), : self.layout.landmarks]
                errors = (errors @ self.layout.carry).astype(np.complex64)
                signs = random.choice(np.array([-1, 1], np.float32), (len(truth), 1))
                shapes = shapes + errors * signs * _NOISES[min(index, len(_NOISES) - 1)]
            starts = np.split(shapes, bounds)
            stages.append(self.stage(descriptor, views, starts, np.split(targets, bounds)))
            if index + 1 < len(descriptors):
                shapes = np.concatenate(self.advance(stages[-1], views, starts))
        return stages

    def stage(
        self,
        descriptor: Descriptor,
        views: Sequence[Augmented],
        shapes: Sequence[np.ndarray],
        targets: Sequence[np.ndarray],
    ) -> list[Stage]:
        """The sums are large, so they go from worker to worker by the shelf."""
        shelf, prefix = self.workspace.shelf, f"products/{views[0].batch}-{next(self._fitted)}"
        by_fold: dict[str, list[_Pull]] = defaultdict(list)
        for pull in zip(views, shapes, targets, strict=True):
            by_fold[f"{prefix}/{pull[0].fold}"].append(pull)
        names = list(
            self.workspace.map(_sum_products, by_fold.items(), descriptor, shelf, description="Refining")
        )
        # A fold that holds every object cannot be left out.
        learned = [
            [name for name in names if name != f"{prefix}/{fold}"] or names for fold in range(self.folds + 1)
        ]
        ridge = max(_RIDGE * (100 / self.objects) ** 0.75, _LEAST_RIDGE)
        moves = list(self.workspace.map(_solve, learned, descriptor, ridge, shelf, description="Refining"))
        shelf.remove(prefix)
        return [Stage(descriptor, own) for own in moves]

    def advance(
        self, stage: Sequence[Stage], views: Sequence[Augmented], shapes: Sequence[np.ndarray], times: int = 1
    ) -> list[np.ndarray]:
        jobs = [(part, own, stage[part.fold]) for part, own in zip(views, shapes, strict=True)]
        return list(self.workspace.map(_advance, jobs, times, self.workspace.shelf, description="Refining"))


def _solve(names: list[str], descriptor: Descriptor, ridge: float, shelf: Shelf) -> np.ndarray:
    """A fine stage moves each landmark mostly by the jets near it, which few labels can still teach."""
    from scipy.linalg.lapack import stpttr

    triangle, wanted = (reduce(iadd, (shelf.get(f"{name}/{part}") for name in names)) for part in _PRODUCTS)
    size, gram = descriptor.size, stpttr(descriptor.size, triangle, uplo="L")[0].T
    gram[np.diag_indices(size - 1)] += ridge * gram[-1, -1]
    moves = np.zeros(wanted.T.shape, np.float32)
    local = _LOCAL_SHARES if descriptor.stencil.wavelengths[0] < _LOCAL_BELOW else {}
    for landmark, (probes, share) in product(range(descriptor.layout.landmarks), local.items()):
        near, rows = near_features(descriptor, landmark, probes), slice(2 * landmark, 2 * landmark + 2)
        moves[rows, near] += share * _solved(gram[np.ix_(near, near)], wanted[near, rows])
    return moves + (1 - sum(local.values())) * _solved(gram, wanted)


def _solved(gram: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    from scipy.linalg import cho_factor, cho_solve

    factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(cho_solve(factor, wanted, check_finite=False).T)


def near_features(descriptor: Descriptor, landmark: int, probes: int) -> np.ndarray:
    """The columns of the jets at the probes nearest to a landmark, and of the whole shape."""
    layout = descriptor.layout
    near = np.zeros(len(layout.probes), bool)
    near[abs(layout.mean[layout.probes] - layout.mean[landmark]).argsort()[:probes]] = True
    jets = np.tile(near, descriptor.stencil.features_a_point)
    return np.flatnonzero(np.append(jets, np.ones(descriptor.size - len(jets), bool)))


def _clipped(errors: np.ndarray, medians: float) -> np.ndarray:
    """Limit each error to some medians of its point's, so that a wrong label pulls no harder than others."""
    lengths = abs(errors) + 1e-9
    return errors * np.minimum(1, medians * np.median(lengths, axis=0) / lengths)


def _sum_products(job: tuple[str, list[_Pull]], descriptor: Descriptor, shelf: Shelf) -> str:
    """Shelve a triangle of the features' Gram matrix, and their products with the landmarks' corrections."""
    from scipy.linalg.blas import ssyrk
    from scipy.linalg.lapack import strttp

    (name, pulls), landmarks = job, descriptor.layout.landmarks
    gram, wanted = (
        np.zeros((descriptor.size, side), np.float32) for side in (descriptor.size, 2 * landmarks)
    )
    for views, shapes, targets in pulls:
        features, poses = descriptor(views.into(read_crops(shelf, views.batch)), shapes)
        ssyrk(1, features.T, beta=1, c=gram.T, lower=True, overwrite_c=True)
        wanted += features.T @ ((targets - shapes)[:, :landmarks] / poses[:, None]).view(np.float32)
    for part, values in zip(_PRODUCTS, (strttp(gram.T, uplo="L")[0], wanted), strict=True):
        shelf.put(f"{name}/{part}", values)
    return name


def _advance(job: tuple[Augmented, np.ndarray, Stage], times: int, shelf: Shelf) -> np.ndarray:
    views, shapes, stage = job
    view = views.into(read_crops(shelf, views.batch))
    for _ in range(times):
        shapes = stage(view, shapes)[0]
    return shapes
