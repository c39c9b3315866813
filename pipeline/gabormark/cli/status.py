"""`gabormark status`."""

import json
from typing import Annotated

import typer

from gabormark.cli.options import Json, Results


def status(
    results: Results,
    pending: Annotated[bool, typer.Option(help="List the archive, to count what is not scored yet.")] = True,
    as_json: Json = False,
) -> None:
    """Show what is done, failed and pending, what made the rows, and how each camera is doing.

    \b
    Example:
      gabormark status results/
    """
    from gabormark.commands import status as job

    found = job.status(results, pending=pending)
    typer.echo(json.dumps(found.to_dict(), indent=2) if as_json else "\n".join(found.lines()))
