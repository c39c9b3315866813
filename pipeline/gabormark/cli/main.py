"""The `gabormark` command. Each command's module imports its job only when it runs, to keep --help quick."""

import sys
from typing import Annotated

import typer

from gabormark.cli import labels
from gabormark.cli.cubes import cubes
from gabormark.cli.evaluate import evaluate
from gabormark.cli.pictures import crops, export, report
from gabormark.cli.prune import prune
from gabormark.cli.sample import sample
from gabormark.cli.score import score
from gabormark.cli.status import status
from gabormark.cli.train import train
from gabormark.cli.tune import tune
from gabormark.errors import GabormarkError, UsageError

app = typer.Typer(
    name="gabormark",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from gabormark.engine.task import installed_version

        typer.echo(f"gabormark {installed_version()}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Learn landmarks from a few labelled images, and find them in large image and video archives.

    \b
    Example:
      gabormark train labels.csv --out plates.model
      gabormark score plates.model frames/ --out results/

    Exit status: 0 all done; 1 failed; 2 wrong usage; 3 done, but some inputs could not be read.
    """


# Commands, in the order of --help.
app.command()(sample)
app.add_typer(labels.app, name="labels")
app.command()(train)
app.command()(tune)
app.command()(evaluate)
app.command()(score)
app.command()(status)
app.command()(prune)
app.command()(cubes)
app.command()(report)
app.command()(crops)
app.command()(export)


def main() -> None:
    try:
        app()
    except GabormarkError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
