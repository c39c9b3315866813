"""`gabormark score`."""

from typing import Annotated, Literal

import typer

from gabormark.cli.options import (
    Archive,
    Every,
    Model,
    Scheduler,
    Since,
    Timeout,
    Until,
    Workers,
    print_outcome,
)


def score(
    model: Model,
    archive: Archive,
    out: Annotated[
        str, typer.Option(metavar="RESULTS", help="The folder of Parquet results to make, or add to.")
    ],
    top_k: Annotated[int, typer.Option(metavar="K", help="Candidates to keep for each landmark.")] = 5,
    min_confidence: Annotated[
        float, typer.Option(metavar="C", help="Drop candidates below this, 0 to 1.")
    ] = 0.0,
    objects_only: Annotated[
        bool, typer.Option("--objects-only", help="Keep only the candidates that belong to objects.")
    ] = False,
    every: Every = 1,
    since: Since = None,
    until: Until = None,
    on_change: Annotated[
        Literal["keep", "rescore"] | None,
        typer.Option(help="What to do with rows made by another model or other settings."),
    ] = None,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Try the failed sources again.")
    ] = False,
    timeout: Timeout = 120,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the work and an estimate, and write nothing.")
    ] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the landmarks in every frame of an archive, and write them as Parquet.

    Run it again to resume, or to score what is new or has changed.

    \b
    Example:
      gabormark score plates.model frames/ --out results/
    """
    options = dict(locals())
    from gabormark.commands import score as job

    summary = job.score(**options)
    print_outcome(summary.lines(), summary.failed)
