"""What runs on a worker around every task: the version check, the thread limits and shared values."""

import os
import pickle
import sys
import threading
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import metadata
from typing import Any

from gabormark.errors import GabormarkError

ONE_THREAD = dict.fromkeys(
    (
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "OPENCV_FOR_THREADS_NUM",
    ),
    "1",
)
SHARED_VALUES = "gabormark"  # the key in the scheduler's metadata

# Models reuse their buffers between frames, so a worker with several threads still runs one task at a time.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True)
class Shared:
    """A handle to a value that the scheduler holds and each worker fetches once.

    Dask's `scatter` loses the value with the workers that hold it, and a plugin outlives a killed client.
    """

    client: str
    key: str


@cache
def installed_version() -> str:
    return metadata.version("gabormark")


def run_task(version: str, call: bytes) -> Any:
    """`call` stays pickled until the versions are known to match, and the scheduler never opens it."""
    from distributed import get_worker

    if version != installed_version():
        raise GabormarkError(
            f"The worker at {get_worker().address} has gabormark {installed_version()}, but this is "
            f"{version}. Install the same version on every worker."
        )
    with _one_at_a_time:
        _limit_threads()
        function, *arguments = pickle.loads(call)
        return function(*(_fetch(value) if isinstance(value, Shared) else value for value in arguments))


@cache
def _limit_threads() -> None:
    if all(os.environ.get(name) == "1" for name in ONE_THREAD):
        return
    # numba refuses a change of its variable once it has started its threads.
    started = {"NUMBA_NUM_THREADS"} if "numba" in sys.modules else set()
    os.environ.update(dict.fromkeys(ONE_THREAD.keys() - started, "1"))
    import cv2
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(1)
    threadpool_limits(1)


@lru_cache(maxsize=8)
def _fetch(shared: Shared) -> Any:
    from distributed import get_worker
    from distributed.utils import sync

    worker = get_worker()
    keys = [SHARED_VALUES, shared.client, shared.key]
    return pickle.loads(sync(worker.loop, worker.scheduler.get_metadata, keys=keys))


def forget_shared(closing: str, dask_scheduler: Any) -> None:
    """On the scheduler: drop the values of the closing client, and of any that died without closing."""
    values = dask_scheduler.task_metadata.get(SHARED_VALUES, {})
    for client in list(values):
        if client == closing or client not in dask_scheduler.clients:
            del values[client]
