"""Local Dask workers, as child processes that are restarted when they die and that end with their parent.

Dask's own will not do. `LocalCluster` starts workers through multiprocessing, which runs the user's script
again in each. `SubprocessCluster` leaves its processes running when the client is killed.
"""

import asyncio
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from gabormark.engine.start_up import quicken_imports
from gabormark.engine.task import ONE_THREAD
from gabormark.errors import GabormarkError

FAILED_STARTS_ALLOWED = 5

# glibc then keeps a frame's arrays for the next frame. Dask's nanny sets it to give every array back to the
# kernel, and faulting the pages in again costs more than half as much as the work.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

# Monitoring that would take the interpreter from the task many times a second.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.disk": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


def start_python(function: Callable[[], None], *descriptors: int) -> subprocess.Popen[bytes]:
    """Run a module's function in a new one-threaded interpreter that sees the same packages."""
    path = os.pathsep.join(folder or os.curdir for folder in sys.path)
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {function.__module__} import {function.__name__} as run; run()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        pass_fds=descriptors,
        env=os.environ | ONE_THREAD | KEEP_MEMORY | {"PYTHONPATH": path},
        start_new_session=True,  # Ctrl-C is for the parent, which then ends its children
    )


def stop_python(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(BrokenPipeError), process:
        pass


def take_standard_output() -> int:
    """In the child: keep the pipe to the parent for ourselves, and send what libraries print to stderr."""
    pipe = os.dup(1)
    os.dup2(2, 1)
    return pipe


class WorkerProcesses:
    """Workers that start at once, so that their imports overlap the scheduler's, and connect when told."""

    def __init__(self, count: int) -> None:
        self._processes = [start_python(serve) for _ in range(count)]
        self._lock = threading.Lock()
        self._closed = False
        self._broken = False

    def connect(self, invitation: bytes) -> None:
        """`invitation` is the scheduler's address and its `Security`, pickled."""
        for slot in range(len(self._processes)):
            threading.Thread(target=self._keep_alive, args=(slot, invitation), daemon=True).start()

    def check(self) -> None:
        if self._broken:
            raise GabormarkError("A local worker cannot start. Its error is printed above.")

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes:
                stop_python(process)

    def _keep_alive(self, slot: int, invitation: bytes) -> None:
        failed_starts = 0
        while failed_starts < FAILED_STARTS_ALLOWED:
            process = self._processes[slot]
            assert process.stdin and process.stdout
            connected = False
            with suppress(OSError, ValueError):
                os.write(process.stdin.fileno(), invitation)
                connected = bool(os.read(process.stdout.fileno(), 1))
            process.wait()
            failed_starts = 0 if connected else failed_starts + 1
            with self._lock:
                if self._closed:
                    return
                stop_python(process)
                self._processes[slot] = start_python(serve)
        self._broken = True


def serve() -> None:
    """In the child: be a worker until standard input closes."""
    parent = take_standard_output()
    quicken_imports()
    import dask
    from distributed import Worker

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set(QUIET)
    try:
        address, security = pickle.load(sys.stdin.buffer)
    except EOFError:
        os._exit(0)

    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    async def work() -> None:
        async with Worker(
            address,
            security=security,
            nthreads=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard=False,
            dashboard_address="127.0.0.1:0",
        ) as worker:
            os.write(parent, b"+")
            await worker.finished()

    threading.Thread(target=end_with_parent, daemon=True).start()
    asyncio.run(work())
    os._exit(0)
