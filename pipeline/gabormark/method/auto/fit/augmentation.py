"""Augmented views of the crops. Nothing is redrawn: a view is a map from its own plane into the frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.fit.batches import ImageBatch, spread_over_folds
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.fit.crops import Cropped
from gabormark.method.auto.layout import Layout
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View

_STRETCHES = 0.03, 0.06, 0.12  # as of a view from the side, and now and then from far to it


@dataclass(frozen=True, eq=False)
class Mirror:
    """A shape's mirror image is turn · conj(shape[pairs]) + lean.

    Labels often sit a pixel to one side. Mirrored, they would sit to the other, and `lean` takes them back.
    """

    turn: complex
    pairs: np.ndarray
    lean: np.ndarray


@dataclass(frozen=True, eq=False)
class Augmented:
    """The rows of a `View` of one batch's crops.

    `truth`, (N, points), is the labelled shape in the view, in about the standard pose.
    """

    batch: int
    fold: int
    crops: np.ndarray
    maps: np.ndarray
    truth: np.ndarray
    hidden: np.ndarray
    kinds: np.ndarray

    @property
    def mirrored(self) -> np.ndarray:
        return abs(self.maps[:, 2]) > abs(self.maps[:, 1])

    def into(self, pyramid: Pyramid) -> View:
        return View(pyramid, self.crops, self.maps)

    def __getitem__(self, rows: np.ndarray) -> Augmented:
        return replace(
            self,
            **{name: getattr(self, name)[rows] for name in ("crops", "maps", "truth", "hidden", "kinds")},
        )


@dataclass(frozen=True, eq=False)
class Objects:
    """The labelled objects, whose crops are on the shelf. `cropped` is by batch number."""

    batches: list[ImageBatch]
    cropped: dict[int, Cropped]
    layout: Layout
    random: np.random.Generator

    @property
    def count(self) -> int:
        return sum(batch.objects for batch in self.batches)

    def views(self, total: int, mirror: Mirror | None, shares: Mapping[Kind, float]) -> list[Augmented]:
        """About this many, by batch, and half of them mirrored if there is a `mirror`."""
        batches = spread_over_folds(self.batches, total // 2)
        each = total / sum(batch.objects for batch in batches) / sum(shares.values())
        return [self._of_batch(batch, self._choose(batch, each, shares), mirror) for batch in batches]

    def _choose(self, batch: ImageBatch, each: float, shares: Mapping[Kind, float]) -> np.ndarray:
        """No crop is taken twice until all of its kind have been."""
        chosen = []
        for kind, share in shares.items():
            crops = self.random.permutation(np.flatnonzero(self.cropped[batch.number].kinds == kind))
            count = max(2 if kind == Kind.PLAIN else 0, ceil(each * share * batch.objects))
            chosen.append(np.resize(crops, count if len(crops) else 0))
        return np.concatenate(chosen)

    def _of_batch(self, batch: ImageBatch, crops: np.ndarray, mirror: Mirror | None) -> Augmented:
        cropped = self.cropped[batch.number]
        poses = cropped.poses[crops]
        hidden = cropped.hidden[crops]
        centres = cropped.shapes[crops].mean(axis=1)
        standard = (cropped.shapes[crops] - centres[:, None]) / poses[:, None]
        skews = complex_noise(self.random, len(crops), 1.0) * self.random.choice(_STRETCHES, len(crops))
        maps = np.stack([centres, poses, poses * skews], axis=1)
        if mirror:
            flipped = self.random.permutation(len(crops)) % 2 == 1
            standard[flipped] = mirror.turn * standard[flipped][:, mirror.pairs].conj() + mirror.lean
            hidden[flipped] = hidden[flipped][:, mirror.pairs]
            maps[flipped, 1:] = mirror.turn * np.stack([poses * skews.conj(), poses], axis=1)[flipped]
        shapes = self.layout.mean + (standard - self.layout.mean[: self.layout.landmarks]) @ self.layout.carry
        truth = (shapes - skews[:, None] * shapes.conj()) / (1 - abs(skews[:, None]) ** 2)
        return Augmented(
            batch.number,
            batch.fold,
            crops,
            maps.astype(np.complex64),
            truth.astype(np.complex64),
            hidden,
            cropped.kinds[crops],
        )


def draw_seed(random: np.random.Generator) -> int:
    return int(random.integers(2**31))


def complex_noise(random: np.random.Generator, count: int, deviation: float | complex) -> np.ndarray:
    """A complex `deviation` gives the real and the imaginary parts their own."""
    spread = deviation if isinstance(deviation, complex) else complex(deviation, deviation)
    return random.normal(0, spread.real, count) + 1j * random.normal(0, spread.imag, count)
