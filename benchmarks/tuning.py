"""What `tune` gains on faces_studio under the `paper` preset, starting from the papers' "old" bank."""

import argparse
import tempfile
import time

from benchmarks.common import Row, at_least, at_most, data_folder, finish
from benchmarks.experiments.curves import OLD
from benchmarks.experiments.data import load
from gabormark import evaluate, train, tune
from gabormark.method.shapes.alignment import shape_size

EYES = "left_eye_center", "right_eye_center"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=4, help="the budget to give `tune`")
    minutes = parser.parse_args().minutes
    folder, data = data_folder("faces_studio"), load("faces_studio")
    wavelength = OLD["finest_wavelength"] * data.unit_length / shape_size(data.shape)
    start = {"preset": "paper", "settings": {"bank": OLD | {"finest_wavelength": wavelength}}, "workers": 2}
    with tempfile.TemporaryDirectory() as scratch:
        old = train(folder / "train.csv", f"{scratch}/old.model", **start)
        started = time.monotonic()
        tuned = tune(folder / "train.csv", f"{scratch}/tuned.model", minutes=minutes, **start)
        spent = (time.monotonic() - started) / 60
        before, after = (
            10 * evaluate(made.location, folder / "test.csv", unit=EYES, workers=2).measures.within(0.05)
            for made in (old, tuned)
        )
    print("```", *tuned.lines()[:-1], "```", "", sep="\n")
    finish(
        [
            Row("old bank: test landmarks of 10 within 0.05 at rank 1", f"{before:.2f}"),
            Row("after tune", f"{after:.2f}"),
            at_least("gain", after - before, 1.5),
            at_most("minutes, on two workers", spent, 10, "{:.1f}"),
        ]
    )


if __name__ == "__main__":
    main()
