"""The `gabormark-flows` command."""

import inspect
import logging
import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_args

import httpx
import typer
from prefect import Flow

from gabormark.cli.options import print_outcome
from gabormark.data.catalog.catalog import read_catalog
from gabormark.errors import GabormarkError, UsageError
from gabormark_flows.deployments import deploy_jobs, job_parameters, serve_jobs
from gabormark_flows.flows import FLOWS
from gabormark_flows.parameters import checked
from gabormark_flows.stages import running_catalog_job

_EXAMPLES = {
    "train": "labels.csv --out plates.model",
    "score": "plates.model frames/ --out results/",
    "cubes": "plates.model frames/ --out cubes.zarr",
    "tune": "labels.csv --out plates.model",
    "train-and-score": "train.csv frames/ --model plates.model --out results/",
    "retrain": "train.csv --model plates.model --test-labels test.csv",
}
_PLAIN: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None}

app = typer.Typer(name="gabormark-flows", add_completion=False, pretty_exceptions_enable=False, **_PLAIN)
run = typer.Typer(**_PLAIN)
app.add_typer(run, name="run")


@app.callback()
def _about() -> None:
    """Run gabormark's jobs as Prefect flows, now or on a schedule.

    \b
    Example:
      gabormark-flows run score plates.model frames/ --out results/
    """


@run.callback()
def _about_run() -> None:
    """Run one flow now, on an embedded Prefect server unless PREFECT_API_URL is set.

    \b
    Example:
      gabormark-flows run train labels.csv --out plates.model
    """


@app.command()
def serve() -> None:
    """Publish the catalog's jobs with their schedules, and run them here until stopped.

    \b
    Example:
      PREFECT_API_URL=http://127.0.0.1:4200/api gabormark-flows serve
    """
    serve_jobs(read_catalog())


@app.command()
def deploy(pool: Annotated[str, typer.Option(help="A process work pool, made if need be.")]) -> None:
    """Publish the catalog's jobs with their schedules, for Prefect workers to run.

    \b
    Example:
      gabormark-flows deploy --pool gabormark
    """
    for name in deploy_jobs(read_catalog(), pool):
        typer.echo(f"Published {name}")


@run.command()
def job(name: Annotated[str, typer.Argument(help="A name under `jobs` in the catalog.")]) -> None:
    """Run one of the catalog's jobs.

    \b
    Example:
      gabormark-flows run job score-traffic
    """
    catalog = read_catalog()
    parameters = job_parameters(catalog, name)
    running_catalog_job.set(True)
    _run_flow(FLOWS[catalog.entry("jobs", name).flow], parameters)


def _run_flow(flow: Flow[..., Any], parameters: Mapping[str, Any]) -> None:
    try:
        outcome = flow(**checked(flow, parameters))
    finally:
        logging.disable(logging.WARNING)  # Prefect's remarks as it shuts down would bury the outcome
    print_outcome(outcome.lines, outcome.unreadable)


def _command(flow: Flow[..., Any]) -> Callable[..., None]:
    """A command with the flow's parameters: keyword-only ones are options, and the others arguments."""

    def command(**parameters: Any) -> None:
        _run_flow(flow, parameters)

    signature = inspect.signature(flow.fn)
    parameters = [_for_typer(parameter) for parameter in signature.parameters.values()]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    example = f"gabormark-flows run {flow.name} {_EXAMPLES[flow.name]}"
    command.__doc__ = f"{flow.description}\n\n\b\nExample:\n  {example}"
    return command


def _for_typer(parameter: inspect.Parameter) -> inspect.Parameter:
    kind, field = get_args(parameter.annotation)
    form = typer.Option if parameter.kind is parameter.KEYWORD_ONLY else typer.Argument
    return parameter.replace(annotation=Annotated[kind, form(help=field.description)])


for _flow in FLOWS.values():
    run.command(_flow.name)(_command(_flow))


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], GabormarkError):
        record.exc_info = record.exc_text = None
    return True


def main() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_traceback)
    try:
        app()
    except GabormarkError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception as error:
        # Prefect wraps some of its failed requests.
        failed = [each for each in (error, error.__cause__) if isinstance(each, httpx.HTTPError)]
        if not failed:
            raise
        typer.echo(
            f"Error: The Prefect server did not answer or refused ({type(failed[0]).__name__}). "
            "Check PREFECT_API_URL and PREFECT_API_AUTH_STRING.",
            err=True,
        )
        sys.exit(1)
