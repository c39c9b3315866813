"""The default model beside dlib: accuracy, and speed from bytes to landmarks, in turns on one core."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import Row, at_least, at_most, finish, print_table, use_one_core
from benchmarks.dlib_peer import as_findings, train_dlib
from benchmarks.real_sets import HOLD_OUT_HELP, real_sets
from gabormark.data.archive.stills import decode_still
from gabormark.locator import Locator
from gabormark.method.auto.screen import Screens
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.models.measure import Measures

WITHIN_005 = {"plates": 96, "plates_20": 85, "faces_studio": 87, "faces_office": 86}
WITHIN_010 = {"plates": 98.5, "faces_studio": 98.5}
MEDIAN_ERROR = {"wings": 0.004}
TIMED = {"plates": 4, "faces_studio": 3, "faces_office": 3}  # times as fast as dlib
BLOCK = 10  # frames that each runs in its turn


def timed(function: Callable, *arguments: object) -> tuple[object, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def in_turns(runners: list[Callable[[bytes], object]], files: list[bytes], passes: int) -> np.ndarray:
    """Each runner's mean milliseconds a frame, in its median pass."""
    seconds = np.zeros((passes, len(runners)))
    for number in range(passes):
        for start in range(0, len(files), BLOCK):
            for column, runner in enumerate(runners):
                seconds[number, column] += timed(list, map(runner, files[start : start + BLOCK]))[1]
    return np.median(seconds, axis=0) * 1000 / len(files)


def by_stage(locator: Locator, files: list[bytes], passes: int) -> list[str]:
    """Milliseconds in each stage: the differences between runs that each go one stage further."""
    model = locator.model
    screens = Screens(tuple(look.detector.screen for look in model.looks))
    runners = [
        decode_still,
        lambda file: Pyramid.of(decode_still(file)),
        lambda file: screens(Pyramid.of(decode_still(file))),
        lambda file: model.search(model.prepare(decode_still(file))),
        locator.locate,
    ]
    return [f"{own:.2f}" for own in np.diff(in_turns(runners, files, passes), prepend=0)]


def figures(measures: Measures) -> list[str]:
    return [
        f"{100 * measures.within(0.05):.1f}",
        f"{100 * measures.within(0.1):.1f}",
        f"{measures.median_error():.5f}",
    ]


def accuracy_targets(name: str, ours: Measures) -> list[Row]:
    rows = [
        at_least(
            f"{name}: percent within {tolerance:.2f}", 100 * ours.within(tolerance), targets[name], "{:.1f}"
        )
        for tolerance, targets in ((0.05, WITHIN_005), (0.1, WITHIN_010))
        if name in targets
    ]
    if name in MEDIAN_ERROR:
        rows.append(at_most(f"{name}: median error", ours.median_error(), MEDIAN_ERROR[name], "{:.5f}"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", help="all by default")
    parser.add_argument("--hold-out", action="store_true", help=HOLD_OUT_HELP)
    parser.add_argument("--passes", type=int, default=5, help="timed passes over the frames")
    options = parser.parse_args()
    use_one_core()
    sets, accuracy, speed, stages, rows = real_sets(options.hold_out), [], [], [], []
    for name in options.sets or sets:
        data = sets[name]
        model, our_training = timed(data.fit)
        peer, their_training = timed(train_dlib, data.folder, data.train)
        locator, files = Locator(model), [Path(image.location).read_bytes() for image in data.test]
        ours = data.measure(locator.locate(file).findings for file in files)
        theirs = data.measure(as_findings(peer.locate(decode_still(file))) for file in files)
        accuracy.append([data, *figures(theirs), *figures(ours)])
        rows += accuracy_targets(name, ours)
        if name in TIMED:
            runners = [decode_still, lambda file, peer=peer: peer.locate(decode_still(file)), locator.locate]
            floor, slow, fast = in_turns(runners, files, options.passes)
            times = [f"{value:.2f}" for value in (floor, slow, fast)]
            speed.append([data, *times, f"{fast / 3.6:.2f}", f"{their_training:.0f}", f"{our_training:.0f}"])
            stages.append([data, *by_stage(locator, files, options.passes)])
            rows.append(at_least(f"{name}: frames a second, in dlib's", slow / fast, TIMED[name]))
    names = "within 0.05", "within 0.10", "median"
    print_table(["set", *(f"{who} {name}" for who in ("dlib", "gabormark") for name in names)], accuracy)
    costs = (
        "decoding, ms",
        "dlib, ms",
        "gabormark, ms",
        "core-hours a million",
        "dlib trains, s",
        "gabormark trains, s",
    )
    print_table(["set", *costs], speed)
    print_table(["set", "decode", "pyramid", "screen", "refine and verify", "candidates"], stages)
    finish(rows)


if __name__ == "__main__":
    main()
