"""gabormark train"""

from typing import Annotated

import typer

from gabormark.cli.label_options import Images, Kind, Labels
from gabormark.cli.options import Scheduler, Workers
from gabormark.cli.training_options import Out, Preset, Rotation, Scale, SettingsFile, parse_scale


def train(
    labels: Labels,
    out: Out,
    images: Images = None,
    kind: Kind = None,
    preset: Preset = None,
    rotation: Rotation = None,
    scale: Scale = None,
    settings: SettingsFile = None,
    keep_cubes: Annotated[
        str | None, typer.Option(metavar="CUBES.zarr", help="Keep the training cubes and samples here.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Learn landmarks from labelled images.

    \b
    Example:
      gabormark train labels.csv --out plates.model --rotation 30 --scale 0.7,1.5
    """
    from gabormark.commands import train as job

    training = job.train(
        labels,
        out,
        images=images,
        kind=kind,
        preset=preset,
        rotation=rotation,
        scale=parse_scale(scale),
        settings=settings,
        keep_cubes=keep_cubes,
        workers=workers,
        scheduler=scheduler,
    )
    typer.echo("\n".join(training.lines()))
