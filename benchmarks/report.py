"""The time and memory of `report` and `export` on a million frames, and on a tenth of that.

The rows are made up, and written through the results store. The pictures are the sample's.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import Row, at_most, finish
from gabormark.commands.train import train
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import LabelledImage
from gabormark.data.results.rows import ScoredFrame
from gabormark.sample import write_sample
from gabormark.sample.render import FRAME_SIZE
from tests.report.planted import STARTED, findings, plant

SECONDS, MEGABYTES, GROWTH = 10, 500, 1.5
APART = timedelta(seconds=2)


def made_up_frames(count: int, images: tuple[LabelledImage, ...], archive: Path) -> Iterator[ScoredFrame]:
    """Each has its own path, in folders that are links to the sample's."""
    random = np.random.default_rng(0)
    found = [
        [findings(image.points, sorted(random.uniform(0.5, 1, len(image.points)))[::-1]) for image in images]
        for _ in range(50)
    ]
    for number in range(count):
        batch, index = divmod(number, len(images))
        time, camera = STARTED + number * APART, f"camera{batch % 8}"
        if index == 0:
            folder = f"{camera}/{time:%Y-%m-%d/%H%M%S}"
            (archive / folder).parent.mkdir(parents=True, exist_ok=True)
            (archive / folder).symlink_to(Path(images[0].location).parent)
        source = f"{folder}/{images[index].name.rpartition('/')[2]}"
        yield ScoredFrame(source, 0, None, camera, time, *FRAME_SIZE, found[batch % len(found)][index])


def cost(*arguments: object) -> tuple[float, float]:
    """A command's seconds, start-up included, and its peak memory in MB."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "gabormark", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        sys.exit(f"gabormark {arguments[0]} failed.")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    frames = parser.parse_args().frames
    costs = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(write_sample(name, frames=0, train=20, test=40))
        train(folder / "train.csv", folder / "model")
        images = read_labels(folder / "test.csv").images
        for count in (frames // 10, frames):
            archive, results = folder / f"archive{count}", folder / f"results{count}"
            plant(results, folder / "model", archive, made_up_frames(count, images, archive))
            costs[count] = cost("report", results, "--out", folder / "report.html")
        exported = cost("export", results, "--out", folder / "next.json", "--limit", 200)
        size = (folder / "report.html").stat().st_size / 1e6
    (few_seconds, few_memory), (seconds, memory) = costs.values()
    finish(
        [
            Row(f"report, {frames // 10:,} frames", f"{few_seconds:.1f} s, {few_memory:.0f} MB"),
            at_most(f"report, {frames:,} frames: time", seconds, SECONDS, "{:.1f} s"),
            at_most(f"report, {frames:,} frames: memory", memory, MEGABYTES, "{:.0f} MB"),
            at_most("memory at ten times the frames", memory / few_memory, GROWTH, "{:.2f}×"),
            Row("the page", f"{size:.1f} MB"),
            Row(f"export of 200 from {frames:,} frames", "{:.1f} s, {:.0f} MB".format(*exported)),
        ]
    )


if __name__ == "__main__":
    main()
