"""The `gabormark-flows` command."""

import logging
from functools import partial
from typing import Annotated, Any

import httpx
import typer

from gabormark.commands.cli import add_command, finish, group, help_text, run_program
from gabormark.data.catalog.catalog import read_catalog
from gabormark.errors import GabormarkError
from gabormark_flows.deployments import checked, deploy_jobs, job_parameters, serve_jobs
from gabormark_flows.flows import FLOWS
from gabormark_flows.server import prefect_server
from gabormark_flows.stages import RECORDS, running_catalog_job

app = group(
    "gabormark-flows",
    "Run gabormark's commands as Prefect flows, now or on a schedule.",
    "gabormark-flows run score plates.model frames/ --out results/",
)
run = group(
    "run",
    "Run one flow now, on a temporary Prefect server unless PREFECT_API_URL is set.",
    "gabormark-flows run train labels.csv --out plates.model",
)
app.add_typer(run)


@app.command(
    help=help_text(
        "Publish the catalog's jobs with their schedules, and run them here until stopped.",
        "PREFECT_API_URL=http://127.0.0.1:4200/api gabormark-flows serve",
    )
)
def serve() -> None:
    serve_jobs(read_catalog())


@app.command(
    help=help_text(
        "Publish the catalog's jobs with their schedules, for Prefect workers to run.",
        "gabormark-flows deploy --pool gabormark",
    )
)
def deploy(pool: Annotated[str, typer.Option(help="A process work pool, made if need be.")]) -> None:
    typer.echo("\n".join(deploy_jobs(read_catalog(), pool)))


@run.command(help=help_text("Run one of the catalog's jobs.", "gabormark-flows run job score-traffic"))
def job(name: Annotated[str, typer.Argument(help="A name under `jobs` in the catalog.")]) -> None:
    catalog = read_catalog()
    parameters = job_parameters(catalog, name)
    running_catalog_job.set(True)
    _run_flow(catalog.entry("jobs", name).flow, **parameters)


def _run_flow(name: str, /, **parameters: Any) -> None:
    parameters = checked(name, parameters)
    with prefect_server():
        try:
            summary = FLOWS[name](**parameters)
        finally:
            logging.disable(logging.WARNING)  # Prefect's remarks as it shuts down would bury the summary.
    finish(summary.lines, summary.exit_status)


for _name in FLOWS:
    add_command(run, _name, RECORDS[_name], partial(_run_flow, _name), "gabormark-flows run")


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and isinstance(record.exc_info[1], GabormarkError):
        record.exc_info = record.exc_text = None
    return True


def _call_server() -> None:
    try:
        app()
    except Exception as error:
        for failed in error, error.__cause__:  # Prefect wraps some of its failed requests.
            if isinstance(failed, httpx.HTTPError):
                raise GabormarkError(
                    f"The Prefect server did not answer or refused ({type(failed).__name__}). "
                    "Check PREFECT_API_URL and PREFECT_API_AUTH_STRING."
                ) from None
        raise


def main() -> None:
    for handler in logging.getLogger().handlers:
        handler.addFilter(_without_traceback)
    run_program(_call_server)
