"""What the benchmarks of `score` share: a model, an S3 server, large archives, and measured commands."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from gabormark.commands.train import train
from gabormark.data import storage
from gabormark.sample import write_sample
from tests import servers

GABORMARK = (sys.executable, "-m", "gabormark")
LINKS_A_FILE = 50_000  # ext4 allows 65,000


def released(checkout: Path) -> Path:
    """The `gabormark` of an earlier release, with the Python and the libraries of its own day."""
    if not (program := checkout.absolute() / ".venv/bin/gabormark").exists():
        sys.exit(f"Run `make .venv/installed PYTHON=python3.11` in {checkout} first.")
    return program


def sample_model(folder: Path) -> Path:
    """The default model, trained on the sample."""
    write_sample(folder / "sample", frames=0, train=30, test=1)
    train(str(folder / "sample" / "train.csv"), str(folder / "sample.model"))
    return folder / "sample.model"


@contextmanager
def own_s3(folder: Path) -> Iterator[str]:
    """Start an S3 server on loopback, and yield its bucket."""
    if not servers.find_tool("weed"):
        sys.exit("SeaweedFS (`weed`) is not installed; .ci/run installs it.")
    port = servers.free_port()
    servers.use_s3_at(port)
    (folder / "s3").mkdir()
    with servers.s3_server(folder / "s3", port) as bucket:
        storage.write_bytes(f"{bucket}/settled", b"settled")  # a new server stalls its second write
        yield bucket


def link_archive(folder: Path, names: Iterable[str], pictures: Sequence[bytes]) -> Path:
    """An archive of any size that takes little room: the pictures in turn, as hard links."""
    originals: dict[tuple[int, int], str] = {}
    made = set()
    for number, name in enumerate(names):
        path, (turn, picture) = f"{folder}/{name}", divmod(number, len(pictures))
        if (parent := path.rpartition("/")[0]) not in made:
            Path(parent).mkdir(parents=True, exist_ok=True)
            made.add(parent)
        if (original := originals.setdefault((picture, turn // LINKS_A_FILE), path)) == path:
            Path(path).write_bytes(pictures[picture])
        else:
            os.link(original, path)
    return folder


@dataclass
class Measured:
    """Memory is the peak in MB. A worker's includes its scoring process."""

    seconds: float = 0.0
    client_memory: float = 0.0
    worker_memory: float = 0.0


def measure(*line: object, **options) -> Measured:
    """Run a command, which must succeed."""
    measured, ended, started = Measured(), threading.Event(), time.perf_counter()

    def watch_memory(client: psutil.Process) -> None:
        while not ended.wait(0.3):
            with suppress(psutil.Error, OSError, StopIteration):
                measured.client_memory = _peak(client)
                for worker in client.children():
                    together = sum(map(_peak, [worker, *worker.children()]))
                    measured.worker_memory = max(measured.worker_memory, together)

    with subprocess.Popen(list(map(str, line)), stdout=subprocess.DEVNULL, **options) as process:
        threading.Thread(target=watch_memory, args=(psutil.Process(process.pid),), daemon=True).start()
        process.wait()
    measured.seconds = time.perf_counter() - started
    ended.set()
    if process.returncode:
        sys.exit(f"{' '.join(map(str, line))} ended with status {process.returncode}.")
    return measured


def _peak(process: psutil.Process) -> float:
    """Linux keeps the high-water mark, so no peak falls between two looks."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6
