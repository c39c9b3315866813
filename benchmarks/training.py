"""`train`: its time on plates, the same model from any workers, its serial share, and its memory at scale."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import Row, at_least, at_most, data_folder, finish
from benchmarks.pipeline import GABORMARK, link_archive, measure
from gabormark import load
from gabormark.commands.training import read_grey
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS
from gabormark.data.training.shelf import ZarrShelf
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model
from gabormark.sample import render_frame

DISTINCT_FRAMES = 200
SIZE = 400, 300
WORKERS = 64


def on_plates(folder: Path) -> list[Row]:
    labels, models = data_folder("plates") / "train.csv", [folder / f"{workers}.model" for workers in (1, 2)]
    runs = [measure(*GABORMARK, "train", labels, "--out", model, "--workers", model.stem) for model in models]
    same = models[0].read_bytes() == models[1].read_bytes()
    return [
        Row("plates, one worker", f"{runs[0].seconds:.0f} s"),
        at_most("plates, two workers", runs[1].seconds, 90, "{:.0f} s"),
        at_least("two workers against one", runs[0].seconds / runs[1].seconds, 1.7),
        Row("the two models' bytes", "the same" if same else "different", "the same", same),
    ]


def synthetic_labels(folder: Path, objects: int) -> Path:
    """Some rendered frames, each under many names. Training cannot tell that they repeat."""
    frames = [render_frame((7, number), SIZE, vehicles=1) for number in range(DISTINCT_FRAMES)]
    frames = [frame for frame in frames if len(frame.points)]
    pictures = [cv2.imencode(".jpg", frame.pixels)[1].tobytes() for frame in frames]
    link_archive(folder, (f"{number // 1000}/{number}.jpg" for number in range(objects)), pictures)
    lines = [
        f"{number // 1000}/{number}.jpg,{name},{x:.2f},{y:.2f},{number % len(frames)}"
        for number in range(objects)
        for name, (x, y) in zip(CORNERS, np.asarray(frames[number % len(frames)].points[0]), strict=True)
    ]
    (folder / "labels.csv").write_text("\n".join(["image,landmark,x,y,group", *lines]))
    return folder / "labels.csv"


def at_scale(folder: Path, objects: int) -> list[Row]:
    model = folder / f"{objects}.model"
    run = measure(*GABORMARK, "train", synthetic_labels(folder / str(objects), objects), "--out", model)
    accuracy = load(model).model.accuracy
    return [
        Row(f"{objects:,} objects", f"{run.seconds:.0f} s, {accuracy.within_005:.1%} within 0.05"),
        Row(f"{objects:,} objects: the client's memory", f"{run.client_memory:.0f} MB"),
        at_most(f"{objects:,} objects: a worker's memory", run.worker_memory, 2000, "{:.0f} MB"),
    ]


@dataclass(frozen=True)
class TimedWorkspace(LocalWorkspace):
    """`rounds` has the seconds of each task, for each call of `map`."""

    rounds: list[list[float]] = field(default_factory=list)

    def map(self, function: Callable, items: Iterable, *arguments: object, description: str) -> Iterator:
        self.rounds.append(seconds := [])
        for item in items:
            started = time.perf_counter()
            result = function(item, *arguments)
            seconds.append(time.perf_counter() - started)
            yield result


def serial_share(folder: Path, objects: int) -> list[Row]:
    """The fit in one process. What runs outside the tasks is serial, and a round ends with its last task."""
    labels = read_labels(synthetic_labels(folder / f"serial {objects}", objects))
    workspace = TimedWorkspace(read_grey, ZarrShelf.create(str(folder / "shelf.zarr")))
    started = time.perf_counter()
    fit_model(labels.images, labels.landmarks, Settings(), workspace)
    total = time.perf_counter() - started
    serial = total - sum(map(sum, workspace.rounds))
    in_rounds = serial + sum(max(*seconds, sum(seconds) / WORKERS) for seconds in workspace.rounds)
    allowed, name = total / (serial + (total - serial) / WORKERS), f"{objects:,} objects"
    what = f"{name}: the speed-up that it allows on {WORKERS} workers"
    return [
        Row(f"{name}: serial share", f"{serial / total:.1%} of {total:.0f} s"),
        at_least(what, allowed, 20, "{:.1f}") if objects >= 20_000 else Row(what, f"{allowed:.1f}"),
        Row(
            f"{name}: the same, waiting for each of {len(workspace.rounds)} rounds",
            f"{total / in_rounds:.1f}",
        ),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--serial", type=int, nargs="*", default=[200, 20_000], metavar="OBJECTS")
    parser.add_argument("--objects", type=int, nargs="*", default=[5_000, 50_000], help="for memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        rows = on_plates(folder := Path(name))
        for part, counts in (serial_share, options.serial), (at_scale, options.objects):
            rows += [row for objects in counts for row in part(folder, objects)]
    finish(rows)


if __name__ == "__main__":
    main()
