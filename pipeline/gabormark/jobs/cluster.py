"""Fan work out on Dask: a local cluster, or one that is already running."""

import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import cloudpickle

from gabormark.errors import GabormarkError, UsageError
from gabormark.jobs.processes import QUIET, WorkerProcesses
from gabormark.jobs.progress import show_progress
from gabormark.jobs.task import SHARED_VALUES, Shared, forget_shared, installed_version, run_task

if TYPE_CHECKING:
    from distributed import Client, Future

Result = TypeVar("Result")

TASKS_A_WORKER = 2  # one running and one waiting, so that no worker waits for the client
RESUBMISSIONS = 2  # after Dask has given up on a task whose workers died
POLL_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass
class _Task:
    index: int
    call: bytes
    resubmissions: int = 0


class Cluster:
    """Runs functions on workers. Made by `open_cluster`."""

    def __init__(self, client: "Client", check: Callable[[], None] = lambda: None) -> None:
        self._client = client
        self._check = check
        self._workers = 0
        self._counted_at = float("-inf")

    @property
    def workers(self) -> int:
        """How many workers there are now, and at least one."""
        if time.monotonic() - self._counted_at > POLL_SECONDS:
            with self._connected():
                self._workers = self._client.scheduler_info(n_workers=0)["n_workers"]
            self._counted_at = time.monotonic()
        return max(self._workers, 1)

    def share(self, value: Any) -> Shared:
        """A handle to pass to `map` in place of a large value, which then travels once to each worker."""
        shared = Shared(self._client.id, uuid.uuid4().hex)
        with self._connected():
            self._client.set_metadata([SHARED_VALUES, shared.client, shared.key], cloudpickle.dumps(value))
        return shared

    def map(
        self, function: Callable[..., Result], items: Iterable[Any], *arguments: Any, description: str
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` for each item, in the items' order."""
        early: dict[int, Result] = {}
        due = 0
        with show_progress(description, len(items) if isinstance(items, Sized) else None) as advance:
            for index, result in self._run(function, items, arguments, early):
                advance(1)
                early[index] = result
                while due in early:
                    yield early.pop(due)
                    due += 1

    def map_unordered(
        self, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` for each item as it finishes, with no progress line."""
        return (result for _, result in self._run(function, items, arguments, ()))

    def _run(
        self, function: Callable[..., Any], items: Iterable[Any], arguments: tuple[Any, ...], held: Sized
    ) -> Iterator[tuple[int, Any]]:
        """Keep a bounded window of tasks going. It narrows while the caller holds many results back."""
        tasks = (_Task(n, cloudpickle.dumps((function, item, *arguments))) for n, item in enumerate(items))
        running: dict[Future, _Task] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()

        def submit(task: _Task) -> None:
            with self._connected():
                key = f"{getattr(function, '__name__', 'task')}-{uuid.uuid4().hex}"
                future = self._client.submit(run_task, installed_version(), task.call, key=key)
            running[future] = task
            future.add_done_callback(finished.put)

        try:
            while True:
                window = TASKS_A_WORKER * self.workers
                while len(running) < window and len(held) <= window and (task := next(tasks, None)):
                    submit(task)
                if not running:
                    return
                future = self._wait(finished)
                task = running.pop(future)
                try:
                    yield task.index, self._result(future)
                except _WorkersDied as error:
                    if task.resubmissions == RESUBMISSIONS:
                        raise error from None
                    submit(_Task(task.index, task.call, task.resubmissions + 1))
        finally:
            for future in running:
                future.release()

    def _wait(self, finished: "queue.SimpleQueue[Future]") -> "Future":
        while True:
            with suppress(queue.Empty):
                return finished.get(timeout=POLL_SECONDS)
            self._check()
            if self._client.status != "running":
                raise _lost_scheduler()

    def _result(self, future: "Future") -> Any:
        from distributed import KilledWorker

        try:
            with self._connected():
                return future.result()
        except KilledWorker as error:
            raise _WorkersDied(
                "A task killed every worker that tried it. They may need more memory."
            ) from error
        except ModuleNotFoundError as error:
            raise GabormarkError(
                f"The cluster lacks {error.name}. Install gabormark {installed_version()} "
                "on the scheduler and on every worker."
            ) from error
        finally:
            future.release()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        from concurrent.futures import CancelledError

        from distributed.comm import CommClosedError

        try:
            yield
        except Exception as error:
            if isinstance(error, CancelledError | CommClosedError) or self._client.status != "running":
                raise _lost_scheduler() from error
            raise


class _WorkersDied(GabormarkError):
    pass


def _lost_scheduler() -> GabormarkError:
    return GabormarkError("Lost the connection to the Dask scheduler. Run the command again once it is back.")


def check_cluster_choice(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler is not None:
        raise UsageError("Give --workers for a local cluster or --scheduler for an existing one, not both.")
    if workers is not None and workers < 1:
        raise UsageError(f"--workers must be at least 1, not {workers}.")


def local_worker_count(workers: int | None) -> int:
    """`workers`, or else the cores that this process may use."""
    from dask.system import CPU_COUNT

    return workers or CPU_COUNT


@contextmanager
def open_cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[Cluster]:
    """Connect to `scheduler`, or else start `workers` local processes (one a core by default)."""
    check_cluster_choice(workers, scheduler)
    with (
        _existing_cluster(scheduler) if scheduler else _local_cluster(local_worker_count(workers)) as cluster
    ):
        yield cluster


@contextmanager
def _local_cluster(count: int) -> Iterator[Cluster]:
    with ExitStack() as stack:
        processes = WorkerProcesses(count)
        stack.callback(processes.close)
        import dask
        from distributed import Client, Scheduler, SpecCluster

        options = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with dask.config.set(QUIET | {"distributed.scheduler.work-stealing-interval": "100ms"}):
            local = SpecCluster(
                scheduler={"cls": Scheduler, "options": options}, silence_logs=logging.CRITICAL
            )
            stack.enter_context(local)
            processes.connect(local.scheduler_address)
            client = stack.enter_context(Client(local.scheduler_address, set_as_default=False))
        stack.callback(processes.close)  # first, so that the scheduler has no busy worker to wait for
        while len(local.scheduler.workers) < count:
            processes.check()
            time.sleep(0.01)
        yield Cluster(client, processes.check)


@contextmanager
def _existing_cluster(address: str) -> Iterator[Cluster]:
    from distributed import Client

    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        hint = " TLS needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE, __CLIENT__CERT and __CLIENT__KEY."
        raise GabormarkError(
            f"Cannot connect to the Dask scheduler at {address}: {error}." + hint * address.startswith("tls:")
        ) from error
    with client:
        threads = client.nthreads()
        if not threads:
            log.warning("The scheduler at %s has no workers yet. Waiting for one.", address)
        elif max(threads.values()) > 1:
            log.warning("A worker runs one task at a time. Start them with --nthreads 1 --nworkers auto.")
        try:
            yield Cluster(client)
        finally:
            if client.status == "running":
                with suppress(OSError, ImportError):
                    client.run_on_scheduler(forget_shared, client.id)
