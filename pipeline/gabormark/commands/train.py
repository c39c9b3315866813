"""Learn a model from labelled images."""

import time
from dataclasses import dataclass, replace

from gabormark.commands.options import TrainOptions
from gabormark.commands.record import command
from gabormark.commands.training import (
    fingerprint,
    model_target,
    open_workspace,
    training_labels,
    with_stills,
)
from gabormark.data.catalog.catalog import resolve
from gabormark.data.model_file.container import write_model
from gabormark.data.training.settings_file import read_settings
from gabormark.engine.cluster import open_cluster
from gabormark.method.models.model import Model
from gabormark.method.presets import fit_model

_TWO_HANDS = "Many objects are mirror images of the rest, so the model searches for both hands."


@dataclass(frozen=True)
class Training:
    """`suspects` has a line for each label that looks wrong."""

    location: str
    model: Model
    images: int
    objects: int
    suspects: tuple[str, ...]
    seconds: float
    cubes: str | None = None

    def lines(self) -> list[str]:
        model = self.model
        skipped = "no" if not model.settings.folds else "no, because that takes two groups and two landmarks"
        return [
            f"Trained {len(model.landmarks)} landmarks on {self.objects:,} objects "
            f"in {self.images:,} images, with the {model.settings.preset} preset, in {self.seconds:.0f} s.",
            *[_TWO_HANDS] * model.two_handed,
            f"Cross-validated: {model.accuracy or skipped}.",
            *(["Labels worth a second look:"] if self.suspects else []),
            *(f"  {suspect}" for suspect in self.suspects),
            *([f"Training cubes and samples: {self.cubes}"] if self.cubes else []),
            f"Model {model.identity}: {self.location}",
        ]


@command(TrainOptions)
def train(options: TrainOptions) -> Training:
    """`settings` is a YAML file or a mapping. `preset`, `rotation` and `scale` take the place of its keys."""
    started = time.monotonic()
    chosen = read_settings(
        options.settings, preset=options.preset, rotation=options.rotation, scale=options.scale
    )
    location, cubes = (
        model_target(options.out),
        resolve(options.keep_cubes, "cubes") if options.keep_cubes else None,
    )
    labelled = training_labels(options.labels, options.images, options.kind)
    beside = location if options.scheduler else None
    with (
        open_cluster(options.workers, options.scheduler) as cluster,
        with_stills(labelled, cluster, beside=beside) as labelled,
    ):
        trained_on = fingerprint(labelled, cluster)
        with open_workspace(cluster, beside=beside, keep=cubes) as workspace:
            model, suspects = fit_model(labelled.images, labelled.landmarks, chosen, workspace)
    model = write_model(replace(model, fingerprint=trained_on), location)
    counts = len(labelled.images), len(labelled.points)
    return Training(location, model, *counts, tuple(suspects), time.monotonic() - started, cubes)
