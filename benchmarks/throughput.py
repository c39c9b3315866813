"""How much of the method's speed reaches the user: through `score`, the flow, S3, large frames and video.

Every figure of `score` is a whole command's time, less that of the same command on a few frames.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.common import Row, at_least, at_most, data_folder, finish
from benchmarks.pipeline import GABORMARK, Measured, link_archive, measure, own_s3, released
from benchmarks.slow_link import slow_link
from gabormark.commands.train import train
from gabormark.data import storage
from gabormark.data.results.journal import in_threads
from gabormark.engine.runner.batches import FIRST_FRAMES
from gabormark.engine.task import ONE_THREAD

FLOW = (sys.executable, "-c", "from gabormark_flows.cli import main; main()", "run")
FEW = 2 * FIRST_FRAMES  # enough to start two workers
TURNS = 5
SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}

LOCATE_LOOP = """
import sys, time, gabormark
from pathlib import Path
locator = gabormark.load(sys.argv[1])
paths = sorted(map(str, Path(sys.argv[2]).iterdir()))[: int(sys.argv[3])]
locator.locate(paths[0])
started = time.perf_counter()
for path in paths:
    locator.locate(path)
print((time.perf_counter() - started) / len(paths))
"""
FIRST_LOCATE = "import sys, gabormark; gabormark.load(sys.argv[1]).locate(sys.argv[2]).findings"


class Bench:
    """Makes archives of the plates' test photos, and scores them."""

    def __init__(self, folder: Path, model: Path) -> None:
        self.folder, self.model, self._numbers = folder, model, count()
        self.photos = sorted((data_folder("plates") / "test").iterdir())
        self.jpegs = [path.read_bytes() for path in self.photos]

    def archive(self, frames: int, pictures: list[bytes] | None = None) -> Path:
        names = (f"{number:07}.jpg" for number in range(frames))
        return link_archive(self.folder / f"archive{next(self._numbers)}", names, pictures or self.jpegs)

    def score(
        self, archive, *options, workers=1, program=GABORMARK, place=None, model=None, **process
    ) -> Measured:
        out = f"{place or self.folder}/results{next(self._numbers)}"
        line = *program, "score", model or self.model, archive, "--out", out, "--workers", workers, *options
        return measure(*line, **process)

    def locate(self, archive: Path, frames: int) -> float:
        line = [sys.executable, "-c", LOCATE_LOOP, str(self.model), str(archive), str(frames)]
        return float(subprocess.check_output(line, env=os.environ | ONE_THREAD))

    def mosaics(self, size: tuple[int, int]) -> list[np.ndarray]:
        """Photos side by side, so that every size has as much going on in a pixel."""
        photos = iter(cv2.imread(str(path)) for path in self.photos)
        height, width = next(photos).shape[:2]
        rows, columns = -(-size[1] // height), -(-size[0] // width)
        return [
            np.vstack([np.hstack([next(photos) for _ in range(columns)]) for _ in range(rows)])[
                : size[1], : size[0]
            ]
            for _ in range(16)
        ]


def _a_frame(score, many, few, frames: int) -> float:
    return (score(many).seconds - score(few).seconds) / frames


def start_up(bench: Bench) -> list[Row]:
    ten = bench.archive(10)
    timed = {
        "`gabormark --help`": (partial(measure, *GABORMARK, "--help"), 0.3),
        "`load` and a first `locate`": (
            partial(measure, sys.executable, "-c", FIRST_LOCATE, bench.model, bench.photos[0]),
            1.5,
        ),
        "`score` of 10 images": (partial(bench.score, ten, workers=os.cpu_count()), 5),
    }
    return [
        at_most(what, float(np.median([run().seconds for _ in range(3)])), limit, "{:.2f} s")
        for what, (run, limit) in timed.items()
    ]


def interfaces(bench: Bench, frames: int) -> list[Row]:
    many, few = bench.archive(frames + FEW), bench.archive(FEW)
    before = bench.locate(many, frames // 8)
    one = _a_frame(bench.score, many, few, frames)
    loop = (before + bench.locate(many, frames // 8)) / 2
    two = _a_frame(partial(bench.score, workers=2), many, few, frames)
    environment = os.environ | {"PREFECT_HOME": str(bench.folder / "prefect")}
    by_flow = partial(bench.score, workers=2, program=FLOW, env=environment)
    by_flow(few)  # the first flow makes Prefect's database
    flow = _a_frame(by_flow, many, few, frames)
    return [
        Row("the `locate` loop", f"{1 / loop:.0f} frames/s"),
        Row(f"`score`, {frames:,} frames, one worker", f"{1 / one:.0f} frames/s"),
        Row("core-hours for a million frames", f"{one * 1e6 / 3600:.2f}"),
        at_least("`score` against the loop", loop / one, 0.9, "{:.0%}"),
        at_least("two workers against one", one / two, 1.8, "{:.2f}×"),
        at_most("the flow's time against the command's", flow / two, 1.05, "{:.2f}×"),
    ]


def against_release(bench: Bench, release: Path | None, frames: int) -> list[Row]:
    """Both score the same stills with the release's model, in turns, so only the checks and rows differ."""
    what = "a sound still's cost in `score`, in the first release's"
    if not release:
        return [Row(what, "needs --release")]
    theirs = [released(release)]
    model, labels = bench.folder / "release.model", data_folder("plates") / "train.csv"
    measure(*theirs, "train", labels, "--out", model)
    many, few = bench.archive(frames + FEW), bench.archive(FEW)
    turns = [
        [
            _a_frame(partial(bench.score, model=model, program=own), many, few, frames)
            for own in (GABORMARK, theirs)
        ]
        for _ in range(TURNS)
    ]
    ratios = np.divide(*np.transpose(turns))
    return [
        at_most(what, float(np.median(ratios)), 1, "{:.2f}×"),
        Row(f"its range over {TURNS} turns", f"{ratios.min():.2f} to {ratios.max():.2f}"),
    ]


def from_s3(bench: Bench, frames: int) -> list[Row]:
    many, few = bench.archive(frames + FEW), bench.archive(FEW)
    local = _a_frame(bench.score, many, few, frames)
    with own_s3(bench.folder) as bucket, slow_link(os.environ["AWS_ENDPOINT_URL"], seconds=0.03) as endpoint:
        paths = [*many.iterdir(), *few.iterdir()]
        in_threads(lambda p: storage.write_bytes(f"{bucket}/{p.parent.name}/{p.name}", p.read_bytes()), paths)
        score = partial(bench.score, place=bucket, env=os.environ | {"AWS_ENDPOINT_URL": endpoint})
        remote = _a_frame(score, f"{bucket}/{many.name}", f"{bucket}/{few.name}", frames)
    return [at_least("S3 with 30 ms added to each request, against disk", local / remote, 0.8, "{:.0%}")]


def _write_video(path: Path, pictures: list[np.ndarray], frames: int) -> Path:
    """As a fixed camera's: scenes that drift, with a keyframe every two seconds."""
    path.parent.mkdir()
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=25, options={"g": "50", "preset": "veryfast"})
        stream.cctx.height, stream.cctx.width = pictures[0].shape[:2]
        for index in range(frames):
            pixels = np.roll(pictures[index // 50 % len(pictures)], index % 50, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="bgr24")))
        container.mux(stream.encode(None))
    return path.parent


def large_frames(bench: Bench, frames: int) -> list[Row]:
    """Each kind gets as many pixels as `frames` frames of 720p."""
    costs, memory = {}, {}
    for name, size in SIZES.items():
        pictures, pixels = bench.mosaics(size), size[0] * size[1]
        jpegs = [
            cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes() for picture in pictures
        ]
        many = max(frames * 1280 * 720 // pixels, 4)
        measured = bench.score(bench.archive(many + 2, jpegs))
        costs[f"{name} stills"] = (
            (measured.seconds - bench.score(bench.archive(2, jpegs)).seconds) / many / pixels
        )
        memory[name] = measured.worker_memory
        if name == "1080p":
            clip = min(many, 400)
            few = _write_video(bench.folder / "short" / "0.mp4", pictures, 2)
            data = (_write_video(bench.folder / "long" / "0.mp4", pictures, clip) / "0.mp4").read_bytes()
            clips = link_archive(bench.folder / "clips", [f"{n}.mp4" for n in range(many // clip)], [data])
            costs["1080p H.264 video"] = _a_frame(bench.score, clips, few, many // clip * clip - 2) / pixels
    base = costs.pop("720p stills")
    return [
        Row("720p stills", f"{base * 1e9:.2f} ms a megapixel"),
        *(
            at_most(f"{what}: time a pixel against 720p", cost / base, 1, "{:.2f}×")
            for what, cost in costs.items()
        ),
        at_most("a worker's memory at 4K", memory["4K"], 500, "{:.0f} MB"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=20_000)
    parser.add_argument("--model", type=Path, help="by default, one trained on the plates")
    parser.add_argument(
        "--only", choices=["start-up", "interfaces", "release", "s3", "sizes"], action="append"
    )
    parser.add_argument("--release", type=Path, help="a checkout of 9bf1f0a")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = options.model or Path(folder, "plates.model")
        if not options.model:
            train(str(data_folder("plates") / "train.csv"), str(model))
        bench = Bench(Path(folder), model)
        bench.score(bench.archive(1))  # compiles, once
        parts = {
            "start-up": partial(start_up, bench),
            "interfaces": partial(interfaces, bench, options.frames),
            "release": partial(against_release, bench, options.release, options.frames // 10),
            "s3": partial(from_s3, bench, options.frames // 5),
            "sizes": partial(large_frames, bench, options.frames // 10),
        }
        rows = [row for name in options.only or parts for row in parts[name]()]
    finish(rows)


if __name__ == "__main__":
    main()
