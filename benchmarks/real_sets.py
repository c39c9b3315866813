"""The real data sets, and training and measuring on them in this process."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.common import data_folder
from gabormark.commands.training import read_grey
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import LabelledImage, LabelSet
from gabormark.data.model_file.container import read_model, write_model
from gabormark.method.models.findings import Findings
from gabormark.method.models.folds import assign_folds
from gabormark.method.models.measure import Measures, measure
from gabormark.method.models.model import Model
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model

MODELS = os.environ.get("GABORMARK_MODELS")  # a folder in which benchmarks keep their models for each other
EYES = "left_eye_center", "right_eye_center"
DIAGONAL = "top_left", "bottom_right"
HOLD_OUT_HELP = "measure on a third of `train` in place of `test`: use this while choosing settings"


@dataclass(frozen=True)
class RealSet:
    """With `hold_out`, a third of the training groups stand in for `test`.

    It trains on the `first` few images, or with `spread`, on as many at even steps through them all.
    """

    folder: str
    unit: tuple[str, str]
    first: int | None = None
    hold_out: bool = False
    spread: bool = False

    def __str__(self) -> str:
        return self.folder + (f", {'' if self.spread else 'first '}{self.first} images" if self.first else "")

    @cached_property
    def labels(self) -> LabelSet:
        return read_labels(data_folder(self.folder) / "train.csv")

    @cached_property
    def train(self) -> Sequence[LabelledImage]:
        images = self._part(held_out=False)
        return images[:: len(images) // self.first if self.spread else 1][: self.first]

    @cached_property
    def test(self) -> Sequence[LabelledImage]:
        if self.hold_out:
            return self._part(held_out=True)
        return read_labels(data_folder(self.folder) / "test.csv").images

    def fit(self, **settings: object) -> Model:
        model = fit_model(self.train, self.labels.landmarks, Settings(**settings), LocalWorkspace(read_grey))[
            0
        ]
        return write_model(model, self._kept(settings)) if MODELS else model

    def model(self, **settings: object) -> Model:
        """The one that an earlier benchmark kept, if there is one."""
        return (
            read_model(self._kept(settings))
            if MODELS and Path(self._kept(settings)).exists()
            else self.fit(**settings)
        )

    def _kept(self, settings: dict[str, object]) -> str:
        return f"{MODELS}/" + re.sub(r"\W+", "_", f"{self} {self.hold_out} {settings}") + ".model"

    def measure(self, found: Iterable[Findings], truth: Sequence[np.ndarray] | None = None) -> Measures:
        first, second = map(self.labels.landmarks.index, self.unit)
        return measure(truth or [image.points for image in self.test], list(found), (first, second), ranks=1)

    def _part(self, held_out: bool) -> list[LabelledImage]:
        folds = assign_folds([image.group for image in self.labels.images], 3)
        chosen = (self.hold_out & (folds == 0)) == held_out
        return [image for image, wanted in zip(self.labels.images, chosen, strict=True) if wanted]


def real_sets(hold_out: bool) -> dict[str, RealSet]:
    return {
        "plates": RealSet("plates", DIAGONAL, None, hold_out),
        "plates_20": RealSet("plates", DIAGONAL, 20, hold_out),
        "faces_studio": RealSet("faces_studio", EYES, None, hold_out),
        "faces_office": RealSet("faces_office", EYES, None, hold_out),
        "wings": RealSet("wings", ("p03", "p06"), None, hold_out),
    }
