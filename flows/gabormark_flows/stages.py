"""gabormark's commands as Prefect tasks, and flows that are made from a record of options.

A task is a whole stage that fans out on Dask: Prefect's cost for a task would dwarf a batch of frames.
"""

import inspect
import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

import pydantic
from prefect import Flow, runtime, task
from prefect.cache_policies import NO_CACHE

from gabormark.commands.options import COMMANDS
from gabormark.commands.outputs import page_file
from gabormark.commands.record import Field, Record, command, fields_of, help_of, with_signature
from gabormark.data import storage
from gabormark.data.catalog.catalog import read_catalog
from gabormark.engine.cluster import SchedulerUnavailable
from gabormark.errors import UsageError
from gabormark_flows.artifacts import publish_lines
from gabormark_flows.server import prefect_server

RETRY_SECONDS = [30.0, 120.0]
# A URL with a user and a password, which may itself hold slashes, or a signed web address.
_CREDENTIALS = re.compile(r"\w+://([^/]*:.*|[^/]*)@|https?://.*\?", re.DOTALL)

RECORDS: dict[str, type[Record]] = {}  # For each flow's name, its options.
running_catalog_job = ContextVar("running_catalog_job", default=False)


@dataclass
class FlowSummary:
    """What a flow's stages did, as text, and the exit status that their commands would give."""

    lines: list[str] = field(default_factory=list)
    exit_status: int = 0


@dataclass
class Stages:
    """Runs one flow's stages, publishes each one's summary, and gathers them in `summary`."""

    options: Record
    summary: FlowSummary = field(default_factory=FlowSummary)

    def run[Summary](self, function: Callable[..., Summary], **instead: Any) -> Summary:
        """Call a command with those of the flow's options that it has, and with `instead` in their place."""
        taken = inspect.signature(function).parameters
        given = {name: value for name, value in vars(self.options).items() if name in taken} | instead
        done: Any = as_task(function)(**given)
        self.tell(function.__name__, done.lines())
        if record := dict(COMMANDS.values()).get(function.__name__):
            self.summary.exit_status = max(self.summary.exit_status, record(**given).exit_status(done))
        return done

    def tell(self, stage: str, lines: list[str]) -> None:
        publish_lines(stage, lines)
        if self.summary.lines:
            self.summary.lines.append("")
        self.summary.lines += lines


class _ServedFlow(Flow[..., FlowSummary]):
    """With no server configured, Prefect would start one that has no password."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        refuse_credentials(inspect.signature(self.fn).bind_partial(*arguments).arguments | options)
        with prefect_server():
            return super().__call__(*arguments, **options)


def refuse_credentials(parameters: dict[str, Any]) -> None:
    """Prefect stores a run's parameters, and shows them, before the flow could check them."""
    for name, value in parameters.items():
        if _CREDENTIALS.match(str(value)):
            raise UsageError(
                f"`{name}`: a URL must not hold credentials. Set AWS_ACCESS_KEY_ID and the like."
            )


def flow_of[Given: Record](
    record: type[Given],
) -> Callable[[Callable[[Given, Stages], object]], Flow[..., FlowSummary]]:
    """Decorate a function that runs stages, to make a flow whose parameters are the record's fields."""

    def decorate(body: Callable[[Given, Stages], object]) -> Flow[..., FlowSummary]:
        def run(options: Given) -> FlowSummary:
            options = _anchored(options)
            if page := getattr(options, "report", None):
                page_file(page, "--report")  # It is written last, so refuse it before hours of work.
            stages = Stages(options)
            body(options, stages)
            return stages.summary

        # A deployment finds its flow by module and name.
        run.__module__, run.__name__, run.__qualname__ = body.__module__, body.__name__, body.__qualname__
        function = with_signature(
            command(record)(run), list(map(_for_prefect, fields_of(record))), FlowSummary
        )
        name = body.__name__.replace("_", "-")
        RECORDS[name] = record
        return _ServedFlow(function, name=name, description=help_of(record)[0])

    return decorate


def as_task[Summary](function: Callable[..., Summary]) -> Callable[..., Summary]:
    """Commands resume where they stopped, so one that met a passing fault is tried again."""
    return task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, run, state: _may_pass(state.data),
    )(function)


def _for_prefect(field: Field) -> inspect.Parameter:
    option = field.option
    kind = field.plain_type | str if option.parse else field.plain_type
    form = pydantic.Field(description=option.help, ge=option.least, le=option.most)
    return field.parameter.replace(annotation=Annotated[kind, form])


def _may_pass(error: object) -> bool:
    """Bad input, a missing file or a refusal would only fail again."""
    return type(error) is storage.StorageError or isinstance(error, SchedulerUnavailable)


def _anchored[Given: Record](options: Given) -> Given:
    """A job's relative paths are taken from its catalog. A deployed run even starts in a temporary folder."""
    if not (running_catalog_job.get() or runtime.deployment.id):
        return options
    locations = {
        field.name: vars(options)[field.name] for field in fields_of(type(options)) if field.is_location
    }
    paths = {name: path for name, path in locations.items() if path and not path.startswith("@")}
    catalog = read_catalog()
    return replace(options, **{name: catalog.absolute(path) for name, path in paths.items()})
