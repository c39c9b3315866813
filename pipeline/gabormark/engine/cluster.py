"""Fan work out on Dask: a local cluster, or one that is already running."""

import logging
import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import cloudpickle

from gabormark.engine.processes import QUIET, WorkerProcesses
from gabormark.engine.progress import show_progress
from gabormark.engine.task import SHARED_VALUES, Shared, forget_shared, installed_version, run_task
from gabormark.errors import GabormarkError

if TYPE_CHECKING:
    from distributed import Client, Future


TASKS_A_WORKER = 2  # one running and one waiting, so that no worker waits for the client
RESUBMISSIONS = 2  # after Dask has given up on a task whose workers died
POLL_SECONDS = 1.0
SETTLE_SECONDS = 30.0
_LARGE_TASK = "distributed.admin.large-graph-warning-threshold"

log = logging.getLogger(__name__)


class SchedulerUnavailable(GabormarkError):
    """The scheduler cannot be reached, which may pass."""


class Cluster:
    """Runs functions on workers. Made by `open_cluster`."""

    def __init__(self, client: Client, check: Callable[[], None] = lambda: None) -> None:
        self._client = client
        self._check = check
        self._workers = 0
        self._counted_at = float("-inf")

    @property
    def workers(self) -> int:
        """How many workers there are now, and at least one."""
        if time.monotonic() - self._counted_at > POLL_SECONDS:
            with _connected(self._client):
                self._workers = self._client.scheduler_info(n_workers=0)["n_workers"]
            self._counted_at = time.monotonic()
        return max(self._workers, 1)

    def share(self, value: Any) -> Shared:
        """A handle to pass to `map` in place of a large value, which then travels once to each worker."""
        shared = Shared(self._client.id, uuid.uuid4().hex)
        with _connected(self._client):
            self._client.set_metadata([SHARED_VALUES, shared.client, shared.key], cloudpickle.dumps(value))
        return shared

    def tasks(self, settle_seconds: float = SETTLE_SECONDS) -> closing[Tasks]:
        """For work in which one result decides the next task. Closing waits for any that still run."""
        return closing(Tasks(self._client, self._check, settle_seconds))

    def map[Result](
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

    def map_unordered[Result](
        self, function: Callable[..., Result], items: Iterable[Any], *arguments: Any
    ) -> Iterator[Result]:
        """Yield `function(item, *arguments)` for each item as it finishes, with no progress line."""
        return (result for _, result in self._run(function, items, arguments, ()))

    def _run(
        self, function: Callable[..., Any], items: Iterable[Any], arguments: tuple[Any, ...], held: Sized
    ) -> Iterator[tuple[int, Any]]:
        """Keep a bounded window of tasks going. It narrows while the caller holds many results back."""
        numbered = enumerate(items)
        with self.tasks() as tasks:
            while True:
                window = TASKS_A_WORKER * self.workers
                while len(tasks) < window and len(held) <= window and (pair := next(numbered, None)):
                    tasks.submit(pair[0], function, pair[1], *arguments)
                if not tasks:
                    return
                yield tasks.next_finished()


@dataclass(frozen=True)
class _Task:
    tag: Any
    name: str
    call: bytes
    priority: int
    resubmissions: int = 0


class Tasks:
    """Tasks that are running. Made by `Cluster.tasks`."""

    def __init__(self, client: Client, check: Callable[[], None], settle_seconds: float) -> None:
        self._client, self._check, self._settle_seconds = client, check, settle_seconds
        self._running: dict[Future, _Task] = {}
        self._finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._ready: Future | None = None

    def __len__(self) -> int:
        return len(self._running)

    def submit(self, tag: Any, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> None:
        """Start `function(*arguments)`. `tag` stays here, and comes back with the result."""
        name = getattr(function, "__name__", "task")
        self._start(_Task(tag, name, cloudpickle.dumps((function, *arguments)), priority))

    def has_finished(self) -> bool:
        """Whether any task has, after a short wait."""
        with suppress(queue.Empty):
            self._ready = self._ready or self._finished.get(timeout=POLL_SECONDS)
            return True
        self._check()
        if self._client.status != "running":
            raise _lost_scheduler()
        return False

    def next_finished(self) -> tuple[Any, Any]:
        """Wait for any task, and return its tag and result or raise its error."""
        from distributed import KilledWorker

        while True:
            future = self._wait()
            task = self._running.pop(future)
            try:
                with _connected(self._client):
                    return task.tag, future.result()
            except KilledWorker:
                if task.resubmissions == RESUBMISSIONS:
                    raise GabormarkError(
                        "A task killed every worker that tried it. They may need more memory."
                    ) from None
                self._start(replace(task, resubmissions=task.resubmissions + 1))
            except ModuleNotFoundError as error:
                raise GabormarkError(
                    f"The cluster lacks {error.name}. Install gabormark {installed_version()} "
                    "on the scheduler and on every worker."
                ) from error
            finally:
                future.release()

    def close(self) -> None:
        """After any failure, let the rest end. Dask cannot stop them, and they may write after a clean-up."""
        deadline = time.monotonic() + self._settle_seconds
        for future in self._running:
            while not future.done() and self._client.status == "running" and time.monotonic() < deadline:
                time.sleep(0.02)
            future.release()

    def _start(self, task: _Task) -> None:
        import dask

        # A model of many landmarks is large, and Dask's advice on that is of no use to our users.
        with _connected(self._client), dask.config.set({_LARGE_TASK: "1TB"}):
            key = f"{task.name}-{uuid.uuid4().hex}"
            future = self._client.submit(
                run_task, installed_version(), task.call, key=key, priority=task.priority
            )
        self._running[future] = task
        future.add_done_callback(self._finished.put)

    def _wait(self) -> Future:
        while not self.has_finished():
            pass
        future, self._ready = self._ready, None
        assert future
        return future


@contextmanager
def _connected(client: Client) -> Iterator[None]:
    from distributed.comm import CommClosedError

    try:
        yield
    except Exception as error:
        if isinstance(error, CancelledError | CommClosedError) or client.status != "running":
            raise _lost_scheduler() from error
        raise


def _lost_scheduler() -> SchedulerUnavailable:
    return SchedulerUnavailable(
        "Lost the connection to the Dask scheduler. Run the command again once it is back."
    )


def local_worker_count(workers: int | None) -> int:
    """`workers`, or else the cores that this process may use."""
    from dask.system import CPU_COUNT

    return workers or CPU_COUNT


@contextmanager
def open_cluster(workers: int | None = None, scheduler: str | None = None) -> Iterator[Cluster]:
    """Connect to `scheduler`, or else start `workers` local processes (one a core by default)."""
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
        from distributed import Client, Scheduler, Security, SpecCluster

        # `silence_logs` reaches only Dask's own handler, which it does not add where logging is set up.
        stack.enter_context(_silenced("distributed"))
        security = Security.temporary()  # or else any user of this machine could run code on the workers
        options = {"host": "127.0.0.1", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        with dask.config.set(QUIET | {"distributed.scheduler.work-stealing-interval": "100ms"}):
            local = SpecCluster(
                scheduler={"cls": Scheduler, "options": options | {"protocol": "tls", "security": security}},
                security=security,
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(local)
            processes.connect(pickle.dumps((local.scheduler_address, security)))
            client = stack.enter_context(
                Client(local.scheduler_address, security=security, set_as_default=False)
            )
        stack.callback(processes.close)  # first, so that the scheduler has no busy worker to wait for
        while len(local.scheduler.workers) < count:
            processes.check()
            time.sleep(0.01)
        yield Cluster(client, processes.check)


@contextmanager
def _silenced(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _connect(address: str) -> Client:
    from distributed import Client

    # A client that has failed to connect, and is not closed, stalls the exit for a minute.
    client = Client.__new__(Client)
    try:
        client.__init__(address, set_as_default=False)  # type: ignore[misc]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        with suppress(Exception):
            client.close()
        hint = " TLS needs DASK_DISTRIBUTED__COMM__TLS__CA_FILE, __CLIENT__CERT and __CLIENT__KEY."
        raise (SchedulerUnavailable if isinstance(error, OSError) else GabormarkError)(
            f"Cannot connect to the Dask scheduler at {address}: {error}."
            + (hint if address.startswith("tls:") else "")
        ) from error
    return client


@contextmanager
def _existing_cluster(address: str) -> Iterator[Cluster]:
    import distributed  # noqa: F401 - it sets its loggers' levels when first imported

    # Dask logs a traceback for a lost scheduler, beside our message.
    with _silenced("distributed.client"), _connect(address) as client:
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
