"""The `gabormark` command. A command's module is imported only when it runs, to keep --help quick."""

import gc
import json
import signal
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from inspect import Parameter
from typing import Annotated, Any, NoReturn

import typer

from gabormark.commands.options import COMMANDS
from gabormark.commands.record import Argument, Field, Record, fields_of, help_of, with_signature
from gabormark.engine.start_up import quicken_imports
from gabormark.errors import GabormarkError, UsageError, check_system

_JSON = Parameter(
    "as_json",
    Parameter.KEYWORD_ONLY,
    default=False,
    annotation=Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")],
)


def help_text(text: str, *examples: str) -> str:
    # A line with only \b keeps Typer from wrapping the paragraph after it.
    return "\n  ".join([f"{text}\n\n\b\nExample:", *examples])


def group(name: str, text: str, *examples: str) -> typer.Typer:
    """A program, or a group of its commands, with plain help and plain tracebacks."""
    return typer.Typer(
        name=name,
        help=help_text(text, *examples),
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def add_command(
    app: typer.Typer, name: str, record: type[Record], run: Callable[..., None], program: str = "gabormark"
) -> None:
    """Add a command that calls `run` with the record's fields as keywords."""
    parameters = [_for_typer(field) for field in fields_of(record)]
    if record.prints_json:
        parameters.append(_JSON)
    text, example = help_of(record)
    function = with_signature(lambda **given: run(**given), parameters)
    app.command(name, help=help_text(text, f"{program} {example.removeprefix('gabormark ')}"))(function)


def finish(lines: list[str], exit_status: int) -> NoReturn:
    typer.echo("\n".join(lines))
    raise typer.Exit(exit_status)


def run_program(app: Callable[[], Any]) -> None:
    """Run a program, and show an error that is written for the user without a traceback.

    A signal to stop unwinds the program as Ctrl-C does, so that it removes what was temporary.
    """
    try:
        check_system()
        for stop in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(stop) is signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(stop, lambda number, _: sys.exit(128 + number))
        app()
    except GabormarkError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # or Python would search all that was imported for garbage as it ends


def _for_typer(field: Field) -> Parameter:
    """Typer only converts. The record checks, so that every interface gives the same message."""
    option, kind = field.option, field.plain_type
    if isinstance(option, Argument):
        form = typer.Argument(metavar=option.metavar, help=option.help)
    else:
        negatable = option.negatable or field.parameter.default is True
        flag = f"{field.flag}/--no-{field.flag[2:]}" if negatable else field.flag
        form = typer.Option(flag, metavar="|".join(field.choices) or option.metavar, help=option.help)
    annotation = Annotated[str | None if option.parse or field.choices else kind, form]  # type: ignore[valid-type]
    return field.parameter.replace(kind=Parameter.KEYWORD_ONLY, annotation=annotation)


def _run(name: str, record: type[Record], /, as_json: bool = False, **given: Any) -> None:
    options = record(**given)  # Wrong usage is refused before the slow imports.
    summary = getattr(import_module(f"gabormark.commands.{name}"), name)(**given)
    lines = [json.dumps(summary.to_dict(), indent=2)] if as_json else summary.lines()
    finish(lines, options.exit_status(summary))


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        finish([f"gabormark {version('gabormark')}"], 0)


app = group(
    "gabormark",
    "Learn landmarks from a few labelled images, and find them in large image and video archives.\n\n"
    "Exit status: 0 all done; 1 failed; 2 wrong usage; 3 done, but some inputs could not be read; "
    "4 a camera is in trouble.",
    "gabormark train labels.csv --out plates.model",
    "gabormark score plates.model frames/ --out results/",
)
_labels = group(
    "labels",
    "Pick frames to label, check labels, or convert them to our CSV.",
    "gabormark labels check export.json --images photos/",
)
app.add_typer(_labels)
for _words, (_name, _record) in COMMANDS.items():
    _group, _, _word = _words.rpartition(" ")
    add_command(_labels if _group else app, _word, _record, partial(_run, _name, _record))


@app.callback()
def _program_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    quicken_imports()
    run_program(app)
