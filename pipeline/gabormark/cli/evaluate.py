"""gabormark evaluate"""

import json
from typing import Annotated

import typer

from gabormark.cli.label_options import Images, Kind, Labels
from gabormark.cli.options import Json, Model, Scheduler, Workers, print_outcome


def evaluate(
    model: Model,
    labels: Labels,
    images: Images = None,
    kind: Kind = None,
    unit: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The landmarks that are one unit apart. Default: the farthest two."),
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE.html", help="Also write a page with the worst misses.")
    ] = None,
    as_json: Json = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Measure a model against labels that it was not trained on.

    \b
    Example:
      gabormark evaluate plates.model test.csv --report evaluation.html
    """
    from gabormark.commands import evaluate as job

    evaluation = job.evaluate(
        model,
        labels,
        images=images,
        kind=kind,
        unit=unit,
        report=report,
        workers=workers,
        scheduler=scheduler,
    )
    lines = [json.dumps(evaluation.to_dict(), indent=2)] if as_json else evaluation.lines()
    print_outcome(lines, evaluation.unreadable)
