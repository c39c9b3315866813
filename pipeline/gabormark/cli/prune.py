"""`gabormark prune`."""

from typing import Annotated

import typer

from gabormark.cli.options import Results


def prune(
    results: Results,
    before: Annotated[str, typer.Option(metavar="TIME", help="A date, a time, or 30d for thirty days ago.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the frames, and remove nothing.")] = False,
) -> None:
    """Remove old frames from results, with all that was found in them. They are not scored again.

    \b
    Example:
      gabormark prune results/ --before 30d
    """
    from gabormark.commands import prune as job

    typer.echo("\n".join(job.prune(results, before, dry_run=dry_run).lines()))
