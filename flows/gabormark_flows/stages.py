"""gabormark's jobs as Prefect tasks.

A task is a whole stage that fans out on Dask: Prefect's cost for a task would dwarf a batch of frames.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar, overload

from prefect import runtime, task
from prefect.cache_policies import NO_CACHE

from gabormark.commands.cubes import cubes
from gabormark.commands.evaluate import evaluate
from gabormark.commands.promote import promote
from gabormark.commands.report import gallery, report
from gabormark.commands.score import score
from gabormark.commands.train import train
from gabormark.commands.tune import tune
from gabormark.data import storage
from gabormark.data.catalog.catalog import read_catalog, resolve
from gabormark.engine.cluster import SchedulerUnavailable
from gabormark_flows.artifacts import publish_gallery, publish_lines

Result = TypeVar("Result")

RETRY_SECONDS = [30.0, 120.0]

running_catalog_job = ContextVar("running_catalog_job", default=False)


@dataclass
class Outcome:
    """What a flow did, as text, and how many inputs it could not read."""

    lines: list[str] = field(default_factory=list)
    unreadable: int = 0


class Stages:
    """Runs one flow's stages, publishes each one's summary, and gathers them in `outcome`."""

    def __init__(
        self, workers: int | None, scheduler: str | None, images: str | None = None, kind: str | None = None
    ) -> None:
        self.outcome = Outcome()
        self._cluster: dict[str, Any] = {"workers": workers, "scheduler": scheduler}
        self._labelled: dict[str, Any] = {"images": _anchored(images), "kind": kind, **self._cluster}

    def train(
        self, labels: str, out: str, settings: str | None, keep_cubes: str | None = None, **options: Any
    ) -> None:
        files = {"settings": _anchored(settings), "keep_cubes": _anchored(keep_cubes)}
        self._stage(train, labels, out, **files, **options, **self._labelled)

    def tune(self, labels: str, out: str, settings: str | None, **options: Any) -> None:
        self._stage(tune, labels, out, settings=_anchored(settings), **options, **self._labelled)

    def evaluate(self, model: str, labels: str) -> None:
        self.outcome.unreadable += len(self._stage(evaluate, model, labels, **self._labelled).unreadable)

    def challenger_of(self, model: str) -> str:
        """Where a new model waits to be compared with the one in use."""
        return resolve(_anchored(model), "models") + ".challenger"

    def promote(self, challenger: str, model: str, labels: str) -> None:
        self._stage(promote, challenger, model, labels, **self._labelled)

    def cubes(self, model: str, archive: str, out: str, **options: Any) -> None:
        self.outcome.unreadable += self._stage(cubes, model, archive, out, **options, **self._cluster).failed

    def score(
        self, model: str, archive: str, out: str, *, pictures: bool, page: str | None, **options: Any
    ) -> None:
        summary = self._stage(score, model, archive, out, **options, **self._cluster)
        self.outcome.unreadable += summary.failed
        if pictures and summary.frames and (jpeg := _as_task(gallery, summary.location)):
            publish_gallery(jpeg)
        if page:
            self._stage(report, summary.location, page)

    def _stage(self, job: Callable[..., Result], *locations: str, **options: Any) -> Result:
        summary: Any = _as_task(job, *map(_anchored, locations), **options)
        publish_lines(job.__name__, summary.lines())
        self.outcome.lines += [*[""] * bool(self.outcome.lines), *summary.lines()]
        return summary


def _as_task(job: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Jobs resume where they stopped, so one that met a passing fault is tried again."""
    as_task = task(
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS),
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, run, state: _may_pass(state.data),
    )
    return as_task(job)(*arguments, **options)


def _may_pass(error: object) -> bool:
    """Bad input, a missing file or a refusal would only fail again."""
    return type(error) is storage.StorageError or isinstance(error, SchedulerUnavailable)


@overload
def _anchored(location: str) -> str: ...
@overload
def _anchored(location: str | None) -> str | None: ...
def _anchored(location: str | None) -> str | None:
    """A job's relative paths are taken from its catalog. A deployed run even starts in a temporary folder."""
    if location and not location.startswith("@") and (running_catalog_job.get() or runtime.deployment.id):
        return read_catalog().absolute(location)
    return location
