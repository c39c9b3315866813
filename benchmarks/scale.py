"""A million small frames, reruns on large results, the cost of coordination, and ten hours of video."""

import argparse
import io
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from unittest.mock import patch

import av
import cv2
import numpy as np
import psutil

from benchmarks.common import Row, at_least, at_most, finish
from benchmarks.pipeline import GABORMARK, link_archive, measure, own_s3, sample_model
from benchmarks.slow_link import slow_link
from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.archive.listing import Archive, Listing
from gabormark.data.archive.pattern import PathPattern
from gabormark.data.results.journal import in_threads
from gabormark.data.results.results import open_results
from gabormark.engine.runner import batches
from gabormark.sample import render_frame
from gabormark.sample.video import RATE, encoded, planned_passes, render_video
from tests import servers

PATTERN = "{camera}/%Y-%m-%d/%H%M%S"
CAMERAS, DAYS, NEW_FILES = 4, 50, 100
SMALL = (64, 48)
PAGE_SECONDS = 0.1


def small_pictures() -> list[bytes]:
    frames = (np.frombuffer(render_frame((5, 0, number), (128, 96)).jpeg(), np.uint8) for number in range(32))
    greys = (cv2.imdecode(frame, cv2.IMREAD_GRAYSCALE) for frame in frames)
    return [cv2.imencode(".jpg", cv2.resize(grey, SMALL))[1].tobytes() for grey in greys]


def names(frames: int, days: float, prefix: str = "camera") -> Iterator[str]:
    """Cameras taking turns, from now backward."""
    now, step = datetime.now(UTC), max(timedelta(days) * CAMERAS / frames, timedelta(seconds=1))
    return (f"{prefix}{n % CAMERAS}/{now - n // CAMERAS * step:%Y-%m-%d/%H%M%S}.jpg" for n in range(frames))


def score_catalogued(model: Path, archive: object, out: object, folder: Path, **keys: str):
    catalog = folder / "catalog.yaml"
    catalog.write_text(str({"archives": {"all": {"path": str(archive), "pattern": PATTERN, **keys}}}))
    environment = os.environ | {"GABORMARK_CATALOG": str(catalog)}
    return measure(*GABORMARK, "score", model, "@all", "--out", out, env=environment)


def check_count(out: object, frames: int) -> None:
    held = sum(len(part) for part in open_results(str(out)).stream("frames", ["frame"]))
    assert held == frames, f"{out} holds {held} frames, not {frames}"


def on_disk(model: Path, folder: Path, pictures: list[bytes], frames: int) -> list[Row]:
    runs = []
    for size in 100, frames // 10, frames:
        archive = link_archive(folder / f"archive{size}", names(size, DAYS * size / frames), pictures)
        runs.append(score_catalogued(model, archive, out := folder / f"results{size}", folder))
    start, tenth, whole = runs
    costs = (
        (tenth.seconds - start.seconds) / (frames // 10 - 100),
        (whole.seconds - start.seconds) / (frames - 100),
    )
    link_archive(archive, names(NEW_FILES, 0.1, "new"), pictures)
    rerun = score_catalogued(model, archive, out, folder)
    check_count(out, frames + NEW_FILES)
    parts = open_results(str(out)).parts
    written = f"{sum(part.rows.get('candidates', 0) for part in parts):,} candidates in {len(parts)} parts"
    return [
        Row(f"{frames:,} frames of {SMALL[0]}×{SMALL[1]}", f"{whole.seconds:.0f} s, {written}"),
        at_most("the client's memory", max(whole.client_memory, rerun.client_memory), 1000, "{:.0f} MB"),
        at_most("a worker's memory", whole.worker_memory, 1000, "{:.0f} MB"),
        at_most(f"cost a frame against that at {frames // 10:,}", costs[1] / costs[0], 1.15, "{:.2f}×"),
        at_most(f"a rerun with {NEW_FILES} new files, on disk", rerun.seconds, 30, "{:.1f} s"),
    ]


def on_s3(model: Path, folder: Path, pictures: list[bytes], frames: int, stored_days: int) -> list[Row]:
    """The archive has the same files a day as the one on disk, but only its latest days are uploaded."""
    with own_s3(folder) as bucket:

        def upload(paths: Iterator[str]) -> None:
            in_threads(lambda path: storage.write_bytes(f"{bucket}/archive/{path}", pictures[0]), paths)

        upload(islice(names(frames, DAYS), stored := frames * stored_days // DAYS))
        score_catalogued(model, f"{bucket}/archive", f"{bucket}/results", folder)
        upload(names(NEW_FILES, 0.1, "new"))
        rerun = score_catalogued(model, f"{bucket}/archive", f"{bucket}/results", folder, lookback="1d")
        check_count(f"{bucket}/results", stored + NEW_FILES)
        plain, patterned = (listing_rate(f"{bucket}/archive", each) for each in (None, PathPattern(PATTERN)))
    what = f"the same on S3 with a one-day lookback ({stored:,} files, {frames // DAYS:,} a day)"
    return [
        at_most(what, rerun.seconds, 30, "{:.1f} s"),
        Row(
            f"files listed a second at {PAGE_SECONDS} s a request, with no pattern and with one",
            f"{plain:,.0f} and {patterned:,.0f}",
        ),
    ]


def listing_rate(root: str, pattern: PathPattern | None) -> float:
    with (
        slow_link(os.environ["AWS_ENDPOINT_URL"], PAGE_SECONDS) as endpoint,
        patch.dict(os.environ, AWS_ENDPOINT_URL=endpoint),
    ):
        started = time.perf_counter()
        return sum(1 for _ in Listing(Archive(root, root, pattern=pattern))) / (time.perf_counter() - started)


def coordination(model: Path, folder: Path, pictures: list[bytes], count: int, frame_ms: float) -> list[Row]:
    """CPU time in three runs gives the costs of a batch and of a file.

    The files of the large run are empty, so that they fail at once. They are listed, looked up, handed out
    and committed like any others, in batches of the size that real stills would have.
    """
    stills, port = round(batches.BATCH_SECONDS * 1000 / frame_ms), servers.free_port()
    address, files = f"tcp://127.0.0.1:{port}", 200 * count
    small = link_archive(folder / "batches", names(2 * count, 1), pictures)
    (large := folder / "flat").mkdir()
    for number in range(files):
        os.close(os.open(f"{large}/{number}.jpg", os.O_CREAT))
    with ExitStack() as stack:
        scheduler = psutil.Process(stack.enter_context(servers.dask_scheduler(port)).pid)
        for _ in range(2):
            stack.enter_context(servers.dask_worker(address))

        def cpu_seconds(source: Path, most: int, out: str) -> np.ndarray:
            before = np.array([sum(scheduler.cpu_times()[:2]), time.process_time()])
            with patch.multiple(batches, MOST_FRAMES=most, FIRST_FRAMES=most, FEWEST_FRAMES=most):
                score(model, source, folder / out, scheduler=address)
            return np.array([sum(scheduler.cpu_times()[:2]), time.process_time()]) - before

        cpu_seconds(small, count, "warm")
        few, many = cpu_seconds(small, count, "few"), cpu_seconds(small, 2, "many")
        a_batch, a_file = (many - few) / (count - 2), (cpu_seconds(large, stills, "large") - few) / files
    check_count(folder / "large", files)
    rows = []
    for who, batch, file in zip(("scheduler", "client"), a_batch, a_file, strict=True):
        rows += [
            Row(f"the {who}'s cost a batch of {batches.BATCH_SECONDS:.0f} s", f"{batch * 1e3:.1f} ms"),
            Row(f"the {who}'s cost a file, with its listing, batch and commit", f"{file * 1e6:.1f} µs"),
            at_least(
                f"workers that the {who} can feed with stills of {frame_ms:g} ms",
                frame_ms / 1e3 / file,
                1000,
                "{:,.0f}",
            ),
        ]
    return rows


def repeated(clip: bytes, times: int, path: Path) -> Path:
    """One long video, made without encoding it again."""
    with av.open(path, "w") as out:
        stream, offset = None, 0
        for _ in range(times):
            with av.open(io.BytesIO(clip)) as source:
                stream = stream or out.add_stream_from_template(source.streams.video[0])
                for packet in filter(lambda packet: packet.size, source.demux(video=0)):
                    packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                    out.mux(packet)
                offset += source.streams.video[0].duration
    return path


def long_video(model: Path, folder: Path, hours: float) -> list[Row]:
    """Steady traffic in one file, for a tenth of the hours and for all of them."""
    passes, seconds = planned_passes(5, size := (320, 240), (5,))
    clip = encoded(frame.pixels for frame in render_video(passes, range(seconds * RATE), size))
    runs = []
    for times in max(round(hours * 360 / seconds), 1), round(hours * 3600 / seconds):
        video, out = repeated(clip, times, folder / f"{times}.mp4"), folder / f"tracks{times}"
        runs.append(measure(*GABORMARK, "score", model, video, "--out", out))
        check_count(out, times * seconds * RATE)
    tracks = sum(map(len, open_results(str(out)).stream("tracks", ["track"])))
    rows = [
        Row(
            f"{hours:g} hours of video", f"{runs[1].seconds:.0f} s, {tracks:,} tracks of {5 * times:,} passes"
        )
    ]
    for who in "client", "worker":
        tenth, whole = (getattr(run, f"{who}_memory") for run in runs)
        rows.append(
            at_most(
                f"a {who}'s memory, against {tenth:.0f} MB for a tenth of it",
                whole,
                1.25 * tenth,
                "{:.0f} MB",
            )
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1_000_000)
    parser.add_argument("--s3-days", type=int, default=3, help=f"how many of the {DAYS} days to put on S3")
    parser.add_argument("--batches", type=int, default=1000)
    parser.add_argument("--frame-ms", type=float, default=5, help="what a real frame costs a worker")
    parser.add_argument("--hours", type=float, default=10, help="of video")
    parser.add_argument("--model", type=Path, help="by default, one trained on the sample")
    parser.add_argument("--only", choices=["disk", "s3", "batches", "video"], action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        given = options.model or sample_model(folder), folder, small_pictures()
        parts = {
            "disk": lambda: on_disk(*given, options.frames),
            "s3": lambda: on_s3(*given, options.frames, options.s3_days),
            "batches": lambda: coordination(*given, options.batches, options.frame_ms),
            "video": lambda: long_video(given[0], folder, options.hours),
        }
        rows = [row for part in options.only or parts for row in parts[part]()]
    finish(rows)


if __name__ == "__main__":
    main()
