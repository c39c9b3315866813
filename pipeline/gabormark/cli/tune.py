"""gabormark tune"""

from typing import Annotated

import typer

from gabormark.cli.label_options import Images, Kind, Labels
from gabormark.cli.options import Scheduler, Workers
from gabormark.cli.training_options import Out, Preset, Rotation, Scale, SettingsFile, parse_scale


def tune(
    labels: Labels,
    out: Out,
    minutes: Annotated[float, typer.Option(min=0, metavar="M", help="The time to spend.")] = 8,
    images: Images = None,
    kind: Kind = None,
    preset: Preset = None,
    rotation: Rotation = None,
    scale: Scale = None,
    settings: SettingsFile = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Choose the filters by cross-validation, and write the best model. Run it again to go on.

    \b
    Example:
      gabormark tune labels.csv --out plates.model --minutes 20
    """
    from gabormark.commands import tune as job

    tuning = job.tune(
        labels,
        out,
        minutes=minutes,
        images=images,
        kind=kind,
        preset=preset,
        rotation=rotation,
        scale=parse_scale(scale),
        settings=settings,
        workers=workers,
        scheduler=scheduler,
    )
    typer.echo("\n".join(tuning.lines()))
