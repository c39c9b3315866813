"""The `paper` preset on faces_studio: its accuracy and speed, beside the every-pixel oracle's."""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.common import Row, at_least, at_most, data_folder, finish, use_one_core
from gabormark.commands.training import read_grey
from gabormark.data.archive.stills import decode_still
from gabormark.data.labels.read import read_labels
from gabormark.method.models.findings import Findings
from gabormark.method.models.measure import measure
from gabormark.method.models.model import Model
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model
from tests import oracle

TARGETS = {0.05: 6.0, 0.10: 9.0}
REPEATS = 10  # of the fast path for each frame of the oracle


def by_oracle(model: Model, encoded: bytes) -> Findings:
    return oracle.find(model, decode_still(encoded))


def time_both(model: Model, files: list[bytes], frames: int) -> tuple[float, float]:
    """The fast path's and the oracle's seconds a frame, taken in turns, each with its filters ready."""
    model.find(decode_still(files[0]))
    by_oracle(model, files[0])
    fast = plain = 0.0
    for number in range(frames):
        started = time.perf_counter()
        for other in range(REPEATS):
            model.find(decode_still(files[(number * REPEATS + other) % len(files)]))
        between = time.perf_counter()
        by_oracle(model, files[number % len(files)])
        fast, plain = fast + between - started, plain + time.perf_counter() - between
    return fast / frames / REPEATS, plain / frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, help="test images; all by default")
    parser.add_argument("--timed", type=int, default=8, help="frames on which to time the oracle")
    options = parser.parse_args()
    use_one_core()
    train, test = (read_labels(data_folder("faces_studio") / f"{name}.csv") for name in ("train", "test"))
    model, _ = fit_model(
        train.images, train.landmarks, Settings(preset="paper", folds=0), LocalWorkspace(read_grey)
    )
    images = test.images[: options.images]
    files = [Path(image.location).read_bytes() for image in images]
    fast_seconds, oracle_seconds = time_both(model, files, options.timed)

    if hasattr(os, "sched_setaffinity"):  # the timing is over, so the oracle may have a second core
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
    with ProcessPoolExecutor(2) as pool:
        by_plain = list(pool.map(by_oracle, [model] * len(files), files))
    unit = test.landmarks.index("left_eye_center"), test.landmarks.index("right_eye_center")
    fast, plain = (
        measure([image.points for image in images], found, unit)
        for found in ([model.find(decode_still(file)) for file in files], by_plain)
    )
    rows = []
    for tolerance, target in TARGETS.items():
        ours, theirs = (len(test.landmarks) * measures.within(tolerance) for measures in (fast, plain))
        rows += [
            at_least(f"landmarks of 10 within {tolerance:.2f} at rank 1", ours, target),
            Row("the oracle's", f"{theirs:.2f}"),
            at_most("the difference", abs(ours - theirs), 0.1),
        ]
    rows += [
        Row("ms a frame, decoding included", f"{1000 * fast_seconds:.1f}"),
        Row("the oracle's", f"{1000 * oracle_seconds:.0f}"),
        at_least("times faster", oracle_seconds / fast_seconds, 150, "{:.0f}"),
    ]
    finish(rows)


if __name__ == "__main__":
    main()
