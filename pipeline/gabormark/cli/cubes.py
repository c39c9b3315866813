"""`gabormark cubes`."""

from typing import Annotated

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


def cubes(
    model: Model,
    archive: Archive,
    out: Annotated[str, typer.Option(metavar="CUBES.zarr", help="The Zarr store to write, or to add to.")],
    every: Every = 1,
    since: Since = None,
    until: Until = None,
    timeout: Timeout = 120,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Store each frame's Gabor responses in Zarr, for xarray.

    Run it again to resume, or to add new and changed sources.

    \b
    Example:
      gabormark cubes plates.model frames/ --out cubes.zarr
    """
    from gabormark.commands import cubes as job

    summary = job.cubes(
        model,
        archive,
        out,
        every=every,
        since=since,
        until=until,
        timeout=timeout,
        workers=workers,
        scheduler=scheduler,
    )
    print_outcome(summary.lines(), summary.failed)
