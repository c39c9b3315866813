"""The right to write to results, held by one run at a time and taken over from a run that has died.

The lease only saves wasted work. What keeps two writers from doing damage is the journal.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import psutil

from gabormark.data import storage
from gabormark.data.results import journal
from gabormark.data.results.manifest import STATE, Holder, Manifest, staging_location
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import GabormarkError

HEARTBEAT_SECONDS = 2.0
LEASE_SECONDS = 30.0


class ResultsBusy(GabormarkError):
    """Another run is writing to the same results."""


class Lease:
    """Commits changes to results. Made by `hold_lease`."""

    def __init__(self, results: str, manifest: Manifest) -> None:
        self.results = results
        self.manifest = manifest
        self.staging = str(manifest.number)  # this run's folder for files that are not yet published

    def commit(self, **changes: Any) -> None:
        """Record changes to the manifest, and then do their `steps`."""
        update = {"number": self.manifest.number + 1, "steps": (), **changes}
        manifest = self.manifest.model_copy(update=update)
        staged = [step.staged for stage in manifest.steps for step in stage if step.staged]
        journal.in_threads(storage.describe, (staging_location(self.results, name) for name in staged))
        if not journal.append(self.results, manifest):
            raise _overtaken(self.results)
        self.manifest = manifest
        journal.carry_out(self.results, manifest)


@contextmanager
def hold_lease(results: str) -> Iterator[Lease]:
    """Take the lease, finish what a dead run had committed, and drop what it had not."""
    _refuse_other_files(results)
    holder = Holder(id=uuid.uuid4().hex, host=_this_host(), process=os.getpid(), since=datetime.now(UTC))
    with _heartbeat(results, holder) as beat:
        previous, manifest = _take(results, holder, beat)
        lease = Lease(results, manifest)
        try:
            _clear_staging(results, below=manifest.number)
            if previous:
                storage.delete(_heartbeat_location(results, previous))
            yield lease
        except BaseException as error:
            with suppress(storage.StorageError):
                if not _release(lease, holder) and isinstance(error, storage.NotFound):
                    raise _overtaken(results) from error
            raise
        _release(lease, holder)


def _overtaken(results: str) -> ResultsBusy:
    return ResultsBusy(f"Another run took over {results} while this one was stalled. Nothing is damaged.")


def _refuse_other_files(results: str) -> None:
    taken = [name for name in SCHEMAS if storage.exists(storage.join(results, name))]
    if taken and journal.read_manifest(results) is None:
        raise GabormarkError(
            f"{results} already holds {taken[0]}/, with no record in {STATE}/ that gabormark wrote it. "
            "Choose a new folder for the results."
        )


def _take(results: str, holder: Holder, beat: Callable[[], None]) -> tuple[Holder | None, Manifest]:
    while True:
        last = journal.read_manifest(results) or Manifest()
        if last.holder and _is_alive(results, last.holder):
            raise ResultsBusy(
                f"Another run is writing to {results}: process {last.holder.process} on "
                f"{last.holder.host.partition(' ')[0]}, since {last.holder.since:%Y-%m-%d %H:%M:%S} UTC."
            )
        journal.carry_out(results, last)
        beat()
        manifest = last.model_copy(update={"number": last.number + 1, "holder": holder, "steps": ()})
        if journal.append(results, manifest):
            return last.holder, manifest


def _release(lease: Lease, holder: Holder) -> bool:
    """False if the lease was no longer ours.

    A commit that raised may be in the journal, or get there yet. So the files that it names stay until the
    closing entry has taken its number, or has followed it.
    """
    ours = False
    for _ in range(2):  # the late entry may beat the first try
        last = journal.read_manifest(lease.results)
        if not last or last.holder != holder:
            break
        ours, lease.manifest = True, last
        journal.carry_out(lease.results, last)
        with suppress(ResultsBusy):
            lease.commit(holder=None)
            break
    else:
        return True  # the next run clears the staged files
    with suppress(storage.StorageError):  # a worker may still be writing there; the next run clears it
        storage.delete_folder(staging_location(lease.results, lease.staging))
    return ours


def _clear_staging(results: str, below: int) -> None:
    """Only earlier runs' folders: by the time that a stalled run gets here, a later one may be at work."""
    for folder in storage.list_folder(staging_location(results))[0]:
        if folder.isdecimal() and int(folder) < below:
            with suppress(storage.StorageError):  # a dead run's worker may still be writing there
                storage.delete_folder(staging_location(results, folder))


def _heartbeat_location(results: str, holder: Holder) -> str:
    return storage.join(results, STATE, "heartbeats", holder.id)


@contextmanager
def _heartbeat(results: str, holder: Holder) -> Iterator[Callable[[], None]]:
    location, stopped = _heartbeat_location(results, holder), threading.Event()

    def beat() -> None:
        storage.write_bytes(location, uuid.uuid4().bytes)

    def keep_beating() -> None:
        while not stopped.wait(HEARTBEAT_SECONDS):
            with suppress(storage.StorageError):
                beat()

    thread = threading.Thread(target=keep_beating, daemon=True)
    thread.start()
    try:
        yield beat
    finally:
        stopped.set()
        thread.join()
        with suppress(storage.StorageError):
            storage.delete(location)


def _is_alive(results: str, holder: Holder) -> bool:
    """Watch for a heartbeat, by this machine's clock alone."""
    deadline = time.monotonic() + LEASE_SECONDS
    location = _heartbeat_location(results, holder)
    try:
        first = storage.read_bytes(location)
        while time.monotonic() < deadline and not has_ended_here(holder):
            time.sleep(HEARTBEAT_SECONDS / 4)
            if storage.read_bytes(location) != first:
                return True
    except storage.NotFound:
        pass
    return False


def has_ended_here(holder: Holder) -> bool:
    """Whether the holder was a process on this machine that is gone."""
    try:
        return holder.host == _this_host() and psutil.Process(holder.process).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def _this_host() -> str:
    """Containers can share a host name, but not their process numbers."""
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"  # noqa: PTH115
    except OSError:
        return socket.gethostname()
