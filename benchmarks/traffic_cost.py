"""The parts of traffic.py that measure time and memory."""

import time
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import Row, at_least, at_most, data_folder
from benchmarks.pipeline import released
from benchmarks.traffic_runs import Runs, decoded
from gabormark.sample.video import Pass, encoded, render_video

RATE = 25
NOISE = 5.0  # grey levels
SCENE_FRAMES = 150
RELEASE_SCALE = "0.22,2.5"


def decoding_seconds(folder: Path) -> float:
    started = time.perf_counter()
    deque(decoded(sorted(folder.iterdir())), maxlen=0)
    return time.perf_counter() - started


def starting_seconds(runs: Runs) -> float:
    """What any run costs, with one frame to score. The first such run also compiles."""
    archive = runs.archive("one_frame", encoded(clip("toll", 1), RATE))
    return [runs.score(name, archive).measured.seconds for name in ("warming", "starting")][-1]


def clip(name: str, frames: int) -> Iterator[np.ndarray]:
    for frame in islice(decoded([data_folder("traffic") / "clips" / f"{name}.mp4"]), frames):
        yield frame.to_ndarray(format="gray")


def speed(runs: Runs) -> list[Row]:
    starting, decoding = starting_seconds(runs), decoding_seconds(runs.clips)
    ours = runs.score("timed", runs.clips).measured.seconds
    rows = [
        Row("seconds for the clips, of which starting", f"{ours:.1f}, {starting:.1f}"),
        Row("seconds to decode them", f"{decoding:.1f}"),
        Row("times the cost of decoding, without starting", f"{(ours - starting) / decoding:.2f}"),
    ]
    if not runs.options.release:
        return [*rows, Row("times as fast as the first release", "needs --release", "at least 4.00", False)]
    theirs = _release_seconds(runs)
    return [
        *rows,
        Row("seconds for the first release", f"{theirs:.1f}"),
        at_least("times as fast as the first release", theirs / ours, 4),
    ]


def _release_seconds(runs: Runs) -> float:
    program = released(runs.options.release)
    model = (runs.options.release_model or runs.folder / "release.model").absolute()
    if not runs.options.release_model:
        labels = data_folder("plates_mixed") / "train.csv"
        runs.once("release_train", program, "train", labels, "--out", model, "--scale", RELEASE_SCALE)
    for name, archive in ("release_warming", runs.folder / "one_frame"), ("release", runs.clips):
        out = runs.folder / "results" / name
        measured = runs.once(name, program, "score", model, archive, "--out", out, "--workers", 1)
    return measured.seconds


def empty_scene(runs: Runs) -> list[Row]:
    """A road with no traffic, at 720p, with new sensor noise in every frame."""
    random, road = np.random.default_rng(0), cv2.resize(next(clip("yard", 1)), (1280, 720))
    frames = (cv2.add(road, random.normal(0, NOISE, road.shape), dtype=cv2.CV_8U) for _ in range(4 * RATE))
    video = encoded(frames, RATE, g=str(2 * RATE), maxrate="4M", bufsize="4M")
    archive = runs.archive("empty", video, times=max(round(runs.options.minutes * 15), 1))
    starting, decoding = starting_seconds(runs), decoding_seconds(archive)
    seconds = runs.score("empty", archive).measured.seconds
    an_hour = starting + (seconds - starting) * 60 / runs.options.minutes
    return [
        Row(
            f"seconds for {runs.options.minutes:g} minutes of an empty scene, and to decode",
            f"{seconds:.1f}, {decoding:.1f}",
        ),
        at_most(
            "an hour of it at that pace, over its decoding",
            an_hour / (decoding * 60 / runs.options.minutes),
            1.25,
        ),
    ]


def hard_scenes(runs: Runs) -> list[Row]:
    scenes = {
        "1080p": (
            cv2.resize(frame, (1920, 1080), interpolation=cv2.INTER_CUBIC)
            for frame in clip("toll", SCENE_FRAMES)
        ),
        "busy": clip("avenue", SCENE_FRAMES),
        "moving": _from_a_moving_camera(clip("toll", SCENE_FRAMES)),
    }
    starting_seconds(runs)  # so that no run has to compile
    rows = []
    for name, frames in scenes.items():
        archive = runs.archive(name, encoded(frames, RATE), times=2)
        ours = runs.score(name, archive).measured.seconds
        theirs = runs.score(f"{name}_each_frame", archive, "--each-frame").measured.seconds
        rows.append(
            at_least(f"{name}: times as fast as --each-frame, which takes {theirs:.1f} s", theirs / ours, 1)
        )
    return rows


def _from_a_moving_camera(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """It pans to and fro, rolls and shakes."""
    random = np.random.default_rng(0)
    for index, frame in enumerate(frames):
        height, width = frame.shape
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 2 * np.sin(index / 9), 1.0)
        matrix[:, 2] += random.normal((120 * np.sin(index / 15), 0), 3)
        yield cv2.warpAffine(frame, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


def memory(runs: Runs) -> list[Row]:
    """One file, at two frames a second, in which a car is parked and another passes every minute."""
    frames = render_video([Pass((0,), 1.0, wait=2.0), Pass((2,), None)], range(120), (640, 360), rate=2)
    video, minutes = encoded((frame.pixels for frame in frames), 2), round(60 * runs.options.hours)
    short, long = (
        runs.score(f"minutes_{count}", runs.archive(f"minutes_{count}", video, count))
        for count in (max(minutes // 10, 1), minutes)
    )
    peaks = [run.measured.client_memory + run.measured.worker_memory for run in (short, long)]
    moving = [row["moving"] for row in long.rows("tracks")]
    return [
        Row(f"MB at the peak, for {minutes // 10} and {minutes} minutes", "{:.0f}, {:.0f}".format(*peaks)),
        at_most("growth of memory with ten times the video", peaks[1] / peaks[0], 1.15),
        Row(f"moving and still tracks, of {minutes} and 1", f"{moving.count(True)}, {moving.count(False)}"),
    ]
