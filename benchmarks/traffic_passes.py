"""The parts of traffic.py that hold tracks against the labelled passes."""

import csv
import json
import random
import runpy
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from benchmarks.common import DATA, Row, at_least, at_most, data_folder, print_table
from benchmarks.pipeline import GABORMARK, measure
from benchmarks.traffic_runs import Run, Runs, copy_packets, cut_at_keyframes
from gabormark.data.archive.frames import read_frames

PASSES_MISSED, EXTRA_TRACKS = 4, 3
NEAR = 0.6  # plate widths from a labelled path, as the judge has it
STILL_WITHIN = 0.3  # plate widths, for ByteTrack, which does not say what moves
CROP_MARGIN = 0.04  # of a plate's width
FILE_SECONDS, START = 2, datetime(2026, 3, 2)

Pass = tuple[str, str]  # a clip, and a number in it


@cache
def judge() -> dict:
    return runpy.run_path(str(DATA.parent / "judge_passes.py"))


@cache
def labelled(name: str) -> list[dict]:
    with (data_folder("traffic") / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def tallied(runs: Runs, tracks: list) -> dict[str, Counter]:
    tally = judge()["judge"](data_folder("traffic"), tracks)
    return {path.name: tally[path.name] for path in sorted(runs.clips.iterdir())}


def total(tally: dict[str, Counter]) -> Counter:
    return sum(tally.values(), Counter())


def described(tally: Counter) -> str:
    return f"{tally['found']} of {tally['passes']} passes, {tally['split'] + tally['false']} extra tracks"


def passes(runs: Runs) -> list[Row]:
    tally = tallied(runs, judge()["read_tracks"](runs.tracked.results))
    columns, whole = ("passes", "found", "split", "false", "still"), total(tally)
    print_table(["clip", *columns], [(clip, *(own[name] for name in columns)) for clip, own in tally.items()])
    return [
        at_least(
            f"passes found, of {whole['passes']}", whole["found"], whole["passes"] - PASSES_MISSED, "{}"
        ),
        at_most("extra tracks", whole["split"] + whole["false"], EXTRA_TRACKS, "{}"),
    ]


def true_objects(run: Run) -> dict[Pass, dict[int, dict]]:
    """The rows that lie on each pass's path, by frame."""
    places, found = defaultdict(list), defaultdict(dict)
    for place in labelled("paths.csv"):
        places[place["clip"], int(place["frame"])].append(place)
    for row in run.rows("objects"):
        centre = complex(row["x_min"] + row["x_max"], row["y_min"] + row["y_max"]) / 2
        for place in places[row["source"], row["frame"]]:
            if abs(centre - complex(float(place["x"]), float(place["y"]))) < NEAR * float(place["width"]):
                found[place["clip"], place["pass"]].setdefault(row["frame"], row)
    return found


def lost_rows(runs: Runs) -> list[Row]:
    ours, theirs = true_objects(runs.tracked), true_objects(runs.each_frame)
    counted = [(row["clip"], row["pass"]) for row in labelled("passes.csv") if row["counted"] == "yes"]
    lost = sum(len(frames.keys() - ours[key].keys()) for key, frames in theirs.items())
    rows = [sum(map(len, each.values())) for each in (ours, theirs)]
    our_passes, their_passes = (
        {key for key in counted if any(row["track"] is not None for row in each[key].values())}
        for each in (ours, theirs)
    )
    tally = total(tallied(runs, judge()["read_tracks"](runs.each_frame.results)))
    return [
        Row("with --each-frame", described(tally)),
        Row("true rows, and those of --each-frame", "{:,} and {:,}".format(*rows)),
        at_most("share of its true rows that are lost", lost / max(rows[1], 1), 0.01, "{:.2%}"),
        at_most("passes with a track from --each-frame alone", len(their_passes - our_passes), 0, "{}"),
    ]


def peer(task: str, given: object) -> list:
    line = [
        sys.executable,
        "-m",
        "uv",
        "run",
        "--quiet",
        "--script",
        Path(__file__).with_name("traffic_peers.py"),
    ]
    done = subprocess.run(
        [*line, task], input=json.dumps(given), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(done.stdout)


def beside_bytetrack(runs: Runs) -> list[Row]:
    """Its settings are chosen on these same clips, by passes less extra tracks."""
    clips: dict[str, dict] = {}
    for row in sorted(runs.each_frame.rows("frames"), key=lambda row: row["frame"]):
        clip = clips.setdefault(row["source"], {"frames": []})
        clip["frames"].append([])
        clip["rate"] = row["frame"] / (row["offset_seconds"] or 1)
    for row in runs.each_frame.rows("objects"):
        box = [row[name] for name in ("x_min", "y_min", "x_max", "y_max", "probability")]
        clips[row["source"]]["frames"][row["frame"]].append(box)
    outcomes = []
    for outcome in peer("bytetrack", clips):
        tracks = [(clip, _moves(dict(path)), dict(path)) for clip, path in outcome["tracks"]]
        outcomes.append((total(tallied(runs, tracks)), outcome["settings"]))
    tally, settings = max(outcomes, key=lambda each: each[0]["found"] - each[0]["split"] - each[0]["false"])
    print(f"ByteTrack's best of {len(outcomes)} settings: {settings}\n")
    return [Row("ByteTrack on the objects of --each-frame", described(tally))]


def _moves(path: dict[int, list[float]]) -> bool:
    first, last = path[min(path)], path[max(path)]
    return bool(
        np.linalg.norm(np.subtract(first, last)) > STILL_WITHIN * median(place[2] for place in path.values())
    )


def best_views(runs: Runs) -> list[Row]:
    """A pass's views are all its rows, and the best is that of its longest track."""
    tracks, found = {row["track"]: row for row in runs.tracked.rows("tracks")}, true_objects(runs.tracked)
    objects = {(row["source"], row["frame"], row["object"]): row for row in runs.tracked.rows("objects")}
    asked = []
    for label in labelled("passes.csv"):
        rows = list(found[label["clip"], label["pass"]].values())
        own = Counter(row["track"] for row in rows if row["track"] is not None)
        if label["text"] and own:
            track = tracks[own.most_common(1)[0][0]]
            best = objects[track["source"], track["frame"], track["object"]]
            others = sorted(
                (row for row in rows if row["frame"] != best["frame"]), key=lambda row: -row["quality"]
            )
            crops = _cropped(runs, label["pass"], [best, *others])
            asked.append({"crops": crops, "text": label["text"]})
    firsts = [first for first in peer("ocr", asked) if first is not None]
    return [
        Row("passes that RapidOCR reads in some frame", f"{len(firsts)} of {len(asked)}"),
        at_least("share of them read in the best view", firsts.count(0) / max(len(firsts), 1), 0.9, "{:.0%}"),
        Row(
            "and in one of the best three", f"{sum(first < 3 for first in firsts) / max(len(firsts), 1):.0%}"
        ),
    ]


def _cropped(runs: Runs, name: str, rows: list[dict]) -> list[str]:
    (folder := runs.folder / "crops" / rows[0]["source"] / name).mkdir(parents=True, exist_ok=True)
    by_frame = {row["frame"]: row for row in rows}
    for frame, pixels in read_frames(str(runs.clips / rows[0]["source"]), list(by_frame)):
        low, high = (np.array([by_frame[frame][f"{axis}_{end}"] for axis in "xy"]) for end in ("min", "max"))
        size = (high - low + 2 * CROP_MARGIN * (high - low)[0]).round().astype(int)
        cv2.imwrite(str(folder / f"{frame}.png"), cv2.getRectSubPix(pixels, size, (low + high) / 2))
    return [str(folder / f"{frame}.png") for frame in by_frame]


def cut_into_files(runs: Runs) -> list[Row]:
    """Each clip is a camera, whose files come at once, or shuffled over three runs with other workers."""
    pieces, origins = runs.folder / "pieces", {}
    for clip in sorted(runs.clips.iterdir()):
        (pieces / clip.name).mkdir(parents=True, exist_ok=True)
        for seconds, packets in cut_at_keyframes(clip, FILE_SECONDS):
            name = f"{clip.name}/{START + timedelta(seconds=seconds):%Y%m%d%H%M%S}.mp4"
            copy_packets(clip, pieces / name, packets)
            origins[name] = clip.name, packets.start
    at_once = _scored_as_they_come(runs, "at_once", [list(origins)])
    names = random.Random(0).sample(list(origins), len(origins))
    shuffled = _scored_as_they_come(runs, "shuffled", [names[turn::3] for turn in range(3)])
    differing = sum(
        len(
            {tuple(row.items()) for row in at_once.rows(name)}
            ^ {tuple(row.items()) for row in shuffled.rows(name)}
        )
        for name in ("tracks", "objects")
    )
    moving, paths = {row["track"]: row["moving"] for row in at_once.rows("tracks")}, defaultdict(dict)
    for row in at_once.rows("objects"):
        if row["track"] is not None:
            clip, first = origins[row["source"]]
            centre = (row["x_min"] + row["x_max"]) / 2, (row["y_min"] + row["y_max"]) / 2
            paths[clip, row["track"]][first + row["frame"]] = *centre, row["x_max"] - row["x_min"]
    tally = total(tallied(runs, [(clip, moving[track], path) for (clip, track), path in paths.items()]))
    return [
        Row(f"cut into {len(origins)} files", described(tally)),
        at_most("rows that differ with the order of arrival and the workers", differing, 0, "{}"),
    ]


def _scored_as_they_come(runs: Runs, name: str, arrivals: list[list[str]]) -> Run:
    shutil.rmtree(folder := runs.folder / name, ignore_errors=True)
    folder.mkdir()
    catalog = {"archives": {"cameras": {"path": "archive", "pattern": "{camera}/%Y%m%d%H%M%S"}}}
    (folder / "data_catalog.yaml").write_text(json.dumps(catalog))
    for turn, files in enumerate(arrivals):
        for file in files:
            (folder / "archive" / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(runs.folder / "pieces" / file, folder / "archive" / file)
        line = *GABORMARK, "score", runs.model, "@cameras", "--out", "results", "--workers", 1 + turn % 2
        measured = measure(*line, cwd=folder)
    return Run(folder / "results", measured)
