"""Options that several commands share."""

from typing import Annotated

import typer

SOME_INPUTS_UNREADABLE = 3  # the exit status of a run that is done, but not for every input

Workers = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Local Dask workers. Default: one a core.", show_default=False),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Use this Dask cluster instead of a local one.", show_default=False),
]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A trained model: a path, an s3:// URL or @name.")
]
Results = Annotated[
    str, typer.Argument(metavar="RESULTS", help="The results of `score`: a path, an s3:// URL or @name.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Archive = Annotated[
    str,
    typer.Argument(
        metavar="ARCHIVE", help="Stills and videos: a folder, a glob, a file, an s3:// URL or @name."
    ),
]
Every = Annotated[int, typer.Option(min=1, metavar="N", help="Take every Nth frame of a video.")]
Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Only sources from this date or time on, or 2d for two days ago."),
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Only sources before this date or time.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="Give up on a frame after this long.")]


def print_outcome(lines: list[str], unreadable: object = None) -> None:
    """End a command with its summary, and with status 3 if anything was `unreadable`."""
    typer.echo("\n".join(lines))
    if unreadable:
        raise typer.Exit(SOME_INPUTS_UNREADABLE)
