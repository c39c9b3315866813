"""Learn a model from labelled images."""

import time
from dataclasses import dataclass

from gabormark.commands.options import TrainOptions
from gabormark.commands.record import command
from gabormark.commands.training import (
    fingerprint,
    model_target,
    open_workspace,
    save_model,
    with_stills,
)
from gabormark.data.catalog.catalog import open_labels, resolve
from gabormark.data.training.settings_file import read_settings
from gabormark.engine.cluster import open_cluster
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.model import Model
from gabormark.method.presets import fit_model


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
            *_searches(model),
            f"Cross-validated: {model.accuracy or skipped}.",
            *(["Labels worth a second look:"] if self.suspects else []),
            *(f"  {suspect}" for suspect in self.suspects),
            *([f"Training cubes and samples: {self.cubes}"] if self.cubes else []),
            f"Model {model.identity}: {self.location}",
        ]


def _searches(model: Model) -> list[str]:
    if not isinstance(model, AutoModel):
        return []
    lines = ["It searches for objects {:.0f} to {:.0f} px long.".format(*model.sizes)]
    if model.all_sizes != model.sizes:
        lines.append(
            "In video, and where a camera shows them, it finds those of {:.0f} to {:.0f} px.".format(
                *model.all_sizes
            )
        )
    if len(model.looks) > 1:
        lines.append(f"The objects come in {len(model.looks)} looks of different shape, and it learned each.")
    if model.two_handed:
        lines.append("Many objects are mirror images of the rest, so the model searches for both forms.")
    return lines


@command(TrainOptions)
def train(options: TrainOptions) -> Training:
    """`settings` is a YAML file or a mapping. `preset`, `rotation` and `scale` take the place of its keys."""
    started = time.monotonic()
    chosen = read_settings(
        options.settings, preset=options.preset, rotation=options.rotation, scale=options.scale
    )
    location = model_target(options.out)
    cubes = resolve(options.keep_cubes, "cubes") if options.keep_cubes else None
    labelled = open_labels(options.labels, images=options.images, kind=options.kind).read()
    beside = location if options.scheduler else None
    with (
        open_cluster(options.workers, options.scheduler) as cluster,
        with_stills(labelled, cluster, beside=beside) as labelled,
    ):
        trained_on = fingerprint(labelled, cluster)
        with open_workspace(cluster, beside=beside, keep=cubes) as workspace:
            model, suspects = fit_model(labelled.images, labelled.landmarks, chosen, workspace)
    model = save_model(model, trained_on, location)
    counts = len(labelled.images), len(labelled.points)
    return Training(location, model, *counts, tuple(suspects), time.monotonic() - started, cubes)
