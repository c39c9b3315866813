"""Whether correcting the frames that `export` offers teaches more than correcting random ones.

A model of plates_mixed scores the first half of each traffic clip. Some of those frames are corrected
from the labelled paths and added to its labels, and the new model is judged on the second halves.
These models have seen the traffic cameras, so they serve no other figure.
"""

import argparse
import csv
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from statistics import mean, median

import av
import pyarrow.parquet as pq

from benchmarks.common import Row, data_folder, finish, print_table
from benchmarks.traffic_runs import copy_packets
from gabormark.commands.convert_labels import convert_labels
from gabormark.commands.export import export
from gabormark.commands.score import score
from gabormark.commands.train import train
from gabormark.data.labels.records import CORNERS
from gabormark.report.copies import copy_name
from tests.servers import dask_cluster

NEAR = 0.6  # plate widths from a labelled path
KEPT_WITHIN = 1.4  # A person leaves a prediction alone if its width is right to this factor.
PROPORTIONS = {"1": 4.4, "2": 1.2}  # by lines of text: the medians of plates_mixed's training labels
# In pixels of width. The smallest plates are not all labelled, so they are neither missed nor false.
DRAWN_FROM, FALSE_FROM, MISSED_FROM = 30, 35, 40
COLUMNS = ("missed", "false", "passes missed", "false tracks")

Frame = tuple[str, int]  # a clip, and a frame's number in it


@cache
def labelled(name: str) -> list[dict]:
    with (data_folder("traffic") / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def plates() -> dict[Frame, list[dict]]:
    passes, by_frame = {(row["clip"], row["pass"]): row for row in labelled("passes.csv")}, defaultdict(list)
    for row in labelled("paths.csv"):
        place = {name: float(row[name]) for name in ("x", "y", "width")}
        by_frame[row["clip"], int(row["frame"])].append(passes[row["clip"], row["pass"]] | place)
    return by_frame


def cut_in_halves(clip: Path, folder: Path) -> tuple[int, int]:
    """The second file starts at the keyframe before the middle. Returns those two frames' numbers."""
    with av.open(clip) as reader:
        packets = [(packet.pts, packet.is_keyframe) for packet in reader.demux(video=0) if packet.size]
    times = sorted(time for time, _ in packets)
    # Frames are stored out of order. The first half ends where none before the cut is shown after it.
    middle = next(n for n in range(len(times) // 2, 0, -1) if max(packets[:n])[0] == times[n - 1])
    start = max(at for at, (time, is_key) in enumerate(packets) if is_key and time <= times[middle])
    for half, chosen in (("first", slice(middle)), ("second", slice(start, None))):
        (folder / half).mkdir(exist_ok=True)
        copy_packets(clip, folder / half / clip.name, chosen)
    return times.index(packets[start][0]), middle


@dataclass(frozen=True)
class Scored:
    """The frames of one half, with the objects in them, by the whole clips' numbers."""

    sizes: dict[Frame, tuple[int, int]]
    objects: dict[Frame, list[dict]]

    @classmethod
    def read(cls, results: Path, cuts: dict[str, tuple[int, int]] | None = None) -> Scored:
        def rows(dataset: str) -> Iterator[tuple[Frame, dict]]:
            for row in pq.read_table(results / dataset).to_pylist():
                start, first = cuts[row["source"]] if cuts else (0, 0)
                if start + row["frame"] >= first and row.get("status", "ok") == "ok":
                    yield (row["source"], start + row["frame"]), row

        objects = defaultdict(list)
        for frame, row in rows("objects"):
            objects[frame].append(row | {"width": row["x_max"] - row["x_min"]})
        return cls({frame: (row["width"], row["height"]) for frame, row in rows("frames")}, objects)

    def whole_plates(self, frame: Frame, least: float) -> Iterator[tuple[dict, list[float]]]:
        """Those at least so wide and wholly in view, each with its box."""
        for plate in plates()[frame]:
            across, down = plate["width"] / 2, plate["width"] / 2 / PROPORTIONS[plate["lines"]]
            box = [plate["x"] - across, plate["y"] - down, plate["x"] + across, plate["y"] + down]
            width, height = self.sizes[frame]
            if plate["width"] >= least and min(box) >= 0 and box[2] < width and box[3] < height:
                yield plate, box


def is_on(found: dict, plate: dict) -> bool:
    centre = complex(found["x_min"] + found["x_max"], found["y_min"] + found["y_max"]) / 2
    return abs(centre - complex(plate["x"], plate["y"])) < NEAR * plate["width"]


def corrected(frames: Iterable[Frame], scored: Scored) -> Iterator[list]:
    """Rows of labels. Right predictions stay, false ones go, and other plates are drawn from their paths."""
    for frame in frames:
        image = [f"first/{frame[0]}", frame[1]]
        yield image
        for number, (plate, box) in enumerate(scored.whole_plates(frame, DRAWN_FROM)):
            for found in scored.objects[frame]:
                if is_on(found, plate) and 1 / KEPT_WITHIN < found["width"] / plate["width"] < KEPT_WITHIN:
                    box = [found[name] for name in ("x_min", "y_min", "x_max", "y_max")]
            for corner, (x, y) in zip(CORNERS, ((0, 1), (2, 1), (2, 3), (0, 3)), strict=True):
                yield [*image, corner, box[x], box[y], number]


def mistakes(scored: Scored) -> Counter:
    """Plates missed and objects false, frame by frame. Then the same by passes and by tracks."""
    tally, seen, met, tracks = Counter(), Counter(), set(), defaultdict(list)
    for frame in scored.sizes:
        for plate, _ in scored.whole_plates(frame, MISSED_FROM):
            tally["missed"] += not any(is_on(found, plate) for found in scored.objects[frame])
            seen[frame[0], plate["pass"]] += plate["counted"] == "yes"
        for found in scored.objects[frame]:
            on = {(frame[0], plate["pass"]) for plate in plates()[frame] if is_on(found, plate)}
            tally["false"] += not on and found["width"] >= FALSE_FROM
            if found["track"] is not None:
                met |= on
                tracks[found["track"]].append((bool(on), found["width"]))
    tally["passes missed"] = sum(count >= 5 and key not in met for key, count in seen.items())
    for views in tracks.values():
        on_a_path, widths = zip(*views, strict=True)
        tally["false tracks"] += not any(on_a_path) and median(widths) >= FALSE_FROM
    return tally


def compare(options: argparse.Namespace, folder: Path, scheduler: str) -> dict[str, Counter]:
    clips = sorted((data_folder("traffic") / "clips").iterdir())
    cuts = {
        clip.name: cut_in_halves(clip, folder)
        for clip in clips
        if clip.stem in (options.clips or [clip.stem])
    }
    plain = data_folder("plates_mixed") / "train.csv"
    effort = {"objects": {"effort": options.effort}} if options.effort else {}

    def judged(name: str, labels: Path, seed: int, model: Path | None = None) -> Counter:
        model = model or folder / f"{name}.model"
        if not model.exists():
            train(labels, model, settings=effort | {"seed": seed}, scheduler=scheduler)
        score(model, folder / "second", folder / f"{name}-second", scheduler=scheduler)
        tally = mistakes(Scored.read(folder / f"{name}-second", cuts))
        print(name, dict(tally), flush=True)
        return tally

    tallies = {"none": judged("none", plain, 0, options.model)}
    score(
        options.model or folder / "none.model", folder / "first", folder / "none-first", scheduler=scheduler
    )
    first = Scored.read(folder / "none-first")
    offered = json.loads(
        Path(export(folder / "none-first", folder / "next.json", limit=options.frames).location).read_text()
    )
    by_name = {copy_name(*frame): frame for frame in sorted(first.sizes)}
    exported = [by_name[image["file_name"]] for image in offered["images"]]
    # One still lookalike is a hundred false objects, and training's seed can decide it, so both get each.
    for kind, seed in product(("exported", "random"), range(options.draws)):
        drawn, name = random.Random(seed).sample(sorted(first.sizes), options.frames), f"{kind} {seed + 1}"
        frames = exported if kind == "exported" else drawn
        with (folder / "corrections.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [["image", "frame", "landmark", "x", "y", "object"], *corrected(frames, first)]
            )
        convert_labels([plain, folder / "corrections.csv"], folder / f"{name}.csv", replace=True)
        tallies[name] = judged(name, folder / f"{name}.csv", seed)
    return tallies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="this code's model of plates_mixed; default: train one")
    parser.add_argument("--frames", type=int, default=30, help="to correct (default 30)")
    parser.add_argument("--draws", type=int, default=3, help="trainings of each kind (default 3)")
    parser.add_argument("--effort", type=float, help="objects.effort, to try the benchmark quickly")
    parser.add_argument("--clips", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse the models that it holds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, dask_cluster(options.workers) as scheduler:
        (folder := (options.keep or Path(name)).absolute()).mkdir(exist_ok=True)
        tallies = compare(options, folder, scheduler)
    print_table(
        ["corrections", *COLUMNS], [(name, *(own[key] for key in COLUMNS)) for name, own in tallies.items()]
    )
    before, *after = (tally["missed"] + tally["false"] for tally in tallies.values())
    exported, randoms = after[: options.draws], after[options.draws :]
    what = f"missed and false objects in the second halves ({before} before), after {options.frames} frames"
    finish(
        [
            Row(f"{what} at random", f"{mean(randoms):.0f} ({min(randoms)} to {max(randoms)})"),
            Row(
                f"{what} from `export`",
                f"{mean(exported):.0f} ({min(exported)} to {max(exported)})",
                "fewer than both",
                mean(exported) < min(before, mean(randoms)),
            ),
        ]
    )


if __name__ == "__main__":
    main()
