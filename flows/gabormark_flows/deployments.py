"""Publishing the catalog's jobs as Prefect deployments."""

import inspect
import os
from contextlib import suppress
from typing import Any

import prefect
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.filters import WorkPoolFilter, WorkPoolFilterName
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.responses import DeploymentResponse
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectAlreadyExists, ParameterTypeError
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType
from prefect.workers.process import ProcessWorker

from gabormark.data.catalog.catalog import CATALOG_VARIABLE, Catalog, suggest
from gabormark.data.catalog.entries import JobEntry
from gabormark.errors import GabormarkError, UsageError
from gabormark_flows.flows import FLOWS
from gabormark_flows.stages import RECORDS, refuse_credentials

_ENTRYPOINTS = {f"{flow.fn.__module__}.{flow.fn.__name__}" for flow in FLOWS.values()}
_NO_OVERLAP = ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW)


def serve_jobs(catalog: Catalog) -> None:
    """Publish the jobs, and run them on this machine until stopped."""
    deployments = _deployments(catalog)
    os.environ[CATALOG_VARIABLE] = catalog.location  # each run is a child process
    # A restart must not leave the schedules paused.
    prefect.serve(*deployments, pause_on_shutdown=False)


def deploy_jobs(catalog: Catalog, pool: str) -> list[str]:
    """Publish the jobs to a process work pool, which is made if need be. Returns a line for each.

    Jobs that were published there from this catalog, and have left it since, are withdrawn.
    """
    deployments = _deployments(catalog)
    template = ProcessWorker.get_default_base_job_template()
    with prefect.get_client(sync_client=True) as client, suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=pool, type=ProcessWorker.type, base_job_template=template)
        )
    for deployment in deployments:
        deployment.job_variables = {"env": {CATALOG_VARIABLE: catalog.location}}
    applied: set[object] = {deployment.apply(work_pool_name=pool) for deployment in deployments}
    published = [f"Published {deployment.full_name}" for deployment in deployments]
    return published + [f"Withdrew {name}" for name in _withdraw_others(catalog, pool, applied)]


def _withdraw_others(catalog: Catalog, pool: str, applied: set[object]) -> list[str]:
    in_pool = WorkPoolFilter(name=WorkPoolFilterName(any_=[pool]))
    with prefect.get_client(sync_client=True) as client:
        listed: list[DeploymentResponse] = []
        while page := client.read_deployments(work_pool_filter=in_pool, offset=len(listed)):
            listed += page
        ours = [
            each
            for each in listed
            if (each.job_variables.get("env") or {}).get(CATALOG_VARIABLE) == catalog.location
        ]
        dropped = [each for each in ours if each.id not in applied and each.entrypoint in _ENTRYPOINTS]
        for each in dropped:
            client.delete_deployment(each.id)
    return [each.name for each in dropped]


def job_parameters(catalog: Catalog, name: str) -> dict[str, object]:
    """A job's parameters, checked against its flow."""
    job: JobEntry = catalog.entry("jobs", name)
    flow, place = FLOWS[job.flow], f"{catalog.location}, jobs.{name}"
    known = inspect.signature(flow.fn).parameters
    given = {key.replace("-", "_"): value for key, value in job.parameters.items()}
    for key in given:
        if key not in known:
            raise GabormarkError(f"{place}: `{key}` is not a parameter of {job.flow}. {suggest(key, known)}")
    for key, parameter in known.items():
        if parameter.default is parameter.empty and key not in given:
            raise GabormarkError(f"{place}: the parameter `{key}` is missing. Add it.")
    if "on_change" in known:
        given.setdefault("on_change", "keep")  # nobody is there to choose after a retraining
    # YAML reads an unquoted date as one, and the flows take text.
    given |= {key: str(given[key]) for key in ("since", "until") if given.get(key)}
    try:
        return checked(job.flow, given)
    except UsageError as error:
        raise GabormarkError(f"{place}: {error}") from None


def checked(flow: str, given: dict[str, Any]) -> dict[str, Any]:
    """Parameters as the flow takes them. Prefect's own check comes only after it has stored them."""
    refuse_credentials(given)
    try:
        valid = FLOWS[flow].validate_parameters(given)
    except ParameterTypeError as error:
        raise UsageError(" ".join(str(error).split())) from None
    options = RECORDS[flow](**valid)
    return {name: getattr(options, name) for name in given}


def _deployments(catalog: Catalog) -> list[RunnerDeployment]:
    deployments = [_deployment(catalog, name, job) for name, job in catalog.jobs().items()]
    if not deployments:
        raise GabormarkError(f"{catalog.location} has no `jobs` to publish.")
    if not get_current_settings().api.url:
        raise UsageError(
            "Schedules need a Prefect server. Start one with `prefect server start`, "
            "and set PREFECT_API_URL, such as to http://127.0.0.1:4200/api."
        )
    return deployments


def _deployment(catalog: Catalog, name: str, job: JobEntry) -> RunnerDeployment:
    if set(name) & set("/%&><"):
        raise GabormarkError(f"{catalog.location}, jobs.{name}: Prefect allows none of / % & > < in a name.")
    return RunnerDeployment.from_flow(
        FLOWS[job.flow],
        name=name,
        description=job.description or None,
        parameters=job_parameters(catalog, name),
        schedules=[Cron(job.cron, timezone=job.timezone)] if job.cron else [],
        concurrency_limit=_NO_OVERLAP,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
