"""Kill -9 a scoring process, a worker, the scheduler or the client at random moments, on disk and on S3.

Each round runs `score` until it ends well, and must give the rows of an undisturbed run. Rounds take turns
at new results and at replacing the rows of changed sources. All the while, a reader checks what it sees.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import psutil

from benchmarks.common import Row, at_most, finish
from benchmarks.pipeline import own_s3, sample_model
from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.results.journal import in_threads, read_manifest
from gabormark.engine.scoring import job
from gabormark.sample import render_frame
from gabormark.sample.video import RATE, encoded, planned_passes, render_video
from tests import servers
from tests.scoring.reading import read_all

VICTIMS = ("scoring process", "worker", "client", "scheduler")
LONGEST_WAIT = 0.5

# The real command, with short batches and frequent commits, so that kills meet every phase.
CLIENT = f"""
import dask
dask.config.set({{"distributed.comm.timeouts.connect": "5s"}})  # for which it seeks a dead scheduler
from gabormark.commands.cli import main
from gabormark.engine.runner import batches, dispatch
from gabormark.engine.scoring import job
from gabormark.data.results import publisher
job.TRACKED_SPAN_FRAMES = {RATE}
batches.BATCH_SECONDS = dispatch.FIRST_COMMIT_SECONDS = dispatch.COMMIT_SECONDS = 0.1
publisher.PART_ROWS = 4000
main()
"""


@dataclass
class Tally:
    kills: Counter = field(default_factory=Counter)
    rounds: int = 0
    reads: int = 0
    faults: list[str] = field(default_factory=list)


class Site:
    """A scheduler, two workers and a client, any of which can be killed and started again."""

    def __init__(self, log: Path) -> None:
        self.log, self._stack = log, ExitStack()
        self._start_cluster()

    def _start_cluster(self) -> None:
        port = servers.free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self._scheduler = self._stack.enter_context(servers.dask_scheduler(port))
        self._workers = [self._stack.enter_context(servers.dask_worker(self.address)) for _ in range(2)]
        servers.wait_until(lambda: servers.is_listening(port), "the Dask scheduler")

    def start_client(self, model: Path, archive: str, out: str) -> None:
        """Returns once the client holds the lease, since a kill before that would test nothing."""
        line = [
            sys.executable,
            "-c",
            CLIENT,
            "score",
            model,
            archive,
            "--out",
            out,
            "--scheduler",
            self.address,
        ]
        self.log.write_text("")
        self.client = self._stack.enter_context(servers.running(line, self.log))

        def has_begun() -> bool:
            holder = (manifest := read_manifest(out)) and manifest.holder
            return self.client.poll() is not None or bool(holder and holder.process == self.client.pid)

        servers.wait_until(has_begun, "the client")

    def await_rows(self, out: str) -> None:
        """Returns once the run commits rows, or ends."""
        seen = read_manifest(out).number

        def has_committed() -> bool:
            manifest = read_manifest(out)
            return manifest.number > seen and bool(manifest.parts and manifest.steps)

        servers.wait_until(lambda: self.client.poll() is not None or has_committed(), "a commit", 180)

    def kill(self, victim: str, chance: random.Random) -> bool:
        slot = chance.randrange(len(self._workers))
        if victim == "scoring process":
            children = psutil.Process(self._workers[slot].pid).children()
            if not children:
                return False
            children[0].kill()
        elif victim == "worker":
            self._workers[slot].kill()
            self._workers[slot] = self._stack.enter_context(servers.dask_worker(self.address))
        elif victim == "client":
            self.client.kill()
            self.client.wait()
        else:
            self._scheduler.kill()
            self.client.wait(60)  # it must notice by itself
            self.close()
            self._start_cluster()
        return True

    def close(self) -> None:
        self._stack.close()


def write_stills(archive: str, numbers: range, version: int) -> None:
    """Bytes after a JPEG's end change the file, and not its pixels."""
    pictures = [render_frame((3, 0, number), (320, 240)).jpeg() for number in range(16)]
    in_threads(
        lambda n: storage.write_bytes(f"{archive}/{n}.jpg", pictures[n % 16] + bytes(version)), numbers
    )


def write_traffic(archive: str, vehicles: int) -> None:
    """A video with a keyframe each second, so that every track crosses spans."""
    passes, seconds = planned_passes(vehicles, (320, 240), (3,))
    pictures = (frame.pixels for frame in render_video(passes, range(seconds * RATE), (320, 240)))
    storage.write_bytes(f"{archive}/0.mp4", encoded(pictures, g=str(RATE)))


@contextmanager
def reading_all_the_while(out: str, tally: Tally) -> Iterator[None]:
    stopped = threading.Event()

    def read() -> None:
        is_last = False
        while not is_last:
            is_last = stopped.wait(0.3)
            try:
                with suppress(storage.NotFound):  # a part whose rows have all been replaced is deleted
                    read_all(out)
                    tally.reads += 1
            except Exception as error:
                tally.faults.append(f"a reader met: {error}")

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def campaign(model: Path, place: str, *, kills: int, stills: int, seed: int = 0) -> Tally:
    archive, tally, chance = f"{place}/archive", Tally(), random.Random(seed)
    write_stills(archive, range(stills), 0)
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder, "log"))) as site:
        write_traffic(archive, vehicles=max(stills // 100, 1))
        storage.write_bytes(f"{archive}/bad.jpg", b"no picture")
        while tally.kills.total() < kills and not tally.faults:
            out = f"{place}/results{tally.rounds // 2}"
            if tally.rounds % 2:
                write_stills(archive, range(0, stills, 2), tally.rounds)
            with patch.object(job, "TRACKED_SPAN_FRAMES", RATE):
                score(model, archive, f"{folder}/undisturbed", scheduler=site.address)
            expected = read_all(f"{folder}/undisturbed")
            with reading_all_the_while(out, tally):
                _round(site, (model, archive, out), tally, kills, chance)
            tally.rounds += 1
            if read_all(out) != expected:
                tally.faults.append(f"round {tally.rounds} gave other rows than an undisturbed run")
    return tally


def _round(site: Site, job: tuple[Path, str, str], tally: Tally, kills: int, chance: random.Random) -> None:
    site.start_client(*job)
    while True:
        if chance.random() < 0.75:  # or most kills would meet only the start-up that follows the last one
            site.await_rows(job[2])
        time.sleep(chance.uniform(0, LONGEST_WAIT))
        victim = VICTIMS[tally.kills.total() % len(VICTIMS)]
        if site.client.poll() is None and tally.kills.total() < kills and site.kill(victim, chance):
            tally.kills[victim] += 1
            if site.client.poll() not in (None, 0, 3):
                site.start_client(*job)
        if (status := site.client.poll()) is not None:
            if status not in (0, 3):
                tally.faults.append(f"a run whose client and scheduler lived failed: {site.log.read_text()}")
            return


def _rows(where: str, tally: Tally) -> list[Row]:
    for fault in tally.faults:
        print(f"{where}: {fault}", file=sys.stderr)
    kills = ", ".join(f"{victim} {count}" for victim, count in tally.kills.items())
    return [
        Row(f"{where}: kills", f"{tally.kills.total()} ({kills})"),
        Row(f"{where}: rounds compared, and reads during them", f"{tally.rounds} and {tally.reads}"),
        at_most(f"{where}: rounds or reads with a row lost or repeated", len(tally.faults), 0, "{}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="on disk, and again on S3")
    parser.add_argument("--stills", type=int, default=600)
    parser.add_argument("--model", type=Path, help="by default, one trained on the sample")
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder, own_s3(Path(folder)) as bucket:
        model = options.model or sample_model(Path(folder))
        for seed, (where, place) in enumerate({"disk": folder, "S3": bucket}.items()):
            rows += _rows(
                where, campaign(model, place, kills=options.kills, stills=options.stills, seed=seed)
            )
    finish(rows)


if __name__ == "__main__":
    main()
