"""Run a call in a child process, so that a file that crashes or hangs it costs nothing but that file.

The call marks each risky step with `watched`. When the child dies, the parent reads which step it was in and
runs the call again in a new one. A step that has been fatal twice raises `Fatal` in place of running.
"""

import mmap
import os
import pickle
import queue
import signal
import tempfile
import threading
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import Any

from gabormark.data import storage
from gabormark.engine.processes import start_python, stop_python, take_standard_output
from gabormark.engine.start_up import quicken_imports
from gabormark.errors import GabormarkError

DEATHS_TO_BLAME_A_STEP = 2  # one may be an operator's kill, or another program's hunger for memory
DEATHS_OUTSIDE_STEPS = 4
_NO_STEP = bytes(8)  # a step is known by a digest of this length
_TOO_LONG = "it ran past the time limit (--timeout)"


class Fatal(Exception):
    """The step killed its process each time that it ran."""


class Stall(Fatal):
    """The step ran out of time while it mostly waited for storage."""


def pack(function: Callable[..., Any], *arguments: Any) -> bytes:
    """A call as bytes, which a worker passes on without importing what it needs."""
    return pickle.dumps((function, *arguments))


def unpack(outcome: bytes) -> Any:
    """Return what the call returned, or raise what it raised."""
    value = pickle.loads(outcome)
    if isinstance(value, Exception):
        raise value
    return value


class Child:
    """A process that starts with the first call, and stays for the next."""

    def __init__(self) -> None:
        self._process: Any = None
        self._trace: Any = None

    def run(self, call: bytes) -> bytes:
        """Run a call from `pack`, which must be safe to repeat. `unpack` reads the outcome."""
        deaths: Counter[bytes] = Counter()
        fatal: dict[bytes, str] = {}
        while True:
            if self._process is None:
                with storage.explained("write", tempfile.gettempdir()):
                    self._trace = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the process
                    os.write(self._trace.fileno(), _NO_STEP)
                self._process = start_python(serve, self._trace.fileno())
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((call, fatal, self._trace.fileno()), self._process.stdin)
                self._process.stdin.flush()
                return pickle.load(self._process.stdout)
            cause = _cause(self._process.wait())
            step = os.pread(self._trace.fileno(), len(_NO_STEP), 0)
            self.close()
            deaths[step] += 1
            if step != _NO_STEP and deaths[step] == DEATHS_TO_BLAME_A_STEP:
                fatal[step] = cause
            if deaths[_NO_STEP] == DEATHS_OUTSIDE_STEPS:
                raise GabormarkError(
                    f"A scoring process keeps dying, and no file is to blame: {cause}. "
                    "Check the worker's memory and its log."
                )

    def close(self) -> None:
        if self._process:
            stop_python(self._process)
            self._trace.close()
            self._process = None


_child = Child()


def run_isolated(call: bytes) -> bytes:
    """The task for a worker, whose child then lives as long as it does."""
    return _child.run(call)


def _cause(status: int) -> str:
    if status == -signal.SIGALRM:
        return _TOO_LONG
    if status == -signal.SIGPROF:
        return "it kept a core busy past the time limit (--timeout)"
    if status == -signal.SIGKILL:
        return "its process was killed, perhaps for lack of memory"
    return f"it crashed its process ({signal.strsignal(-status) if status < 0 else f'exit status {status}'})"


@dataclass
class _Watch:
    trace: Any = None  # a mapped file that names the step in progress, and outlives this process
    fatal: dict[bytes, str] = field(default_factory=dict)


_watch = _Watch()


@contextmanager
def watched(step: str, seconds: float, *, reads: bool = False) -> Iterator[None]:
    """In the child: blame a death on this step. The kernel keeps the time, so even a loop in C is ended.

    A step that `reads` from storage raises `Stall`, unless it used a core for half of the time.
    """
    digest = blake2b(step.encode(), digest_size=len(_NO_STEP)).digest()
    if cause := _watch.fatal.get(digest):
        raise (Stall if reads and cause == _TOO_LONG else Fatal)(cause)
    _watch.trace[:] = digest
    signal.setitimer(signal.ITIMER_REAL, seconds)
    if reads:
        signal.setitimer(signal.ITIMER_PROF, seconds / 2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        if reads:
            signal.setitimer(signal.ITIMER_PROF, 0)
        _watch.trace[:] = _NO_STEP


def serve() -> None:
    """In the child: answer calls until standard input closes, and then end at once."""
    requests: queue.SimpleQueue[tuple[bytes, dict[bytes, str], int]] = queue.SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError), os.fdopen(0, "rb") as parent:
            while True:
                requests.put(pickle.load(parent))
        os._exit(0)

    quicken_imports()
    for timer in signal.SIGALRM, signal.SIGPROF:
        signal.signal(timer, signal.SIG_DFL)
    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError), os.fdopen(take_standard_output(), "wb") as parent:
        while True:
            call, _watch.fatal, trace = requests.get()
            _watch.trace = _watch.trace or mmap.mmap(trace, 0)
            pickle.dump(_outcome(call), parent)
            parent.flush()


def _outcome(call: bytes) -> bytes:
    try:
        function, *arguments = pickle.loads(call)
        return pickle.dumps(function(*arguments))
    except GabormarkError as error:
        return pickle.dumps(error)
    except Exception:
        return pickle.dumps(RuntimeError(f"In a scoring process:\n{traceback.format_exc()}"))
