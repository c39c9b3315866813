"""Tracks on real traffic video, through `score` on one core: passes, lost rows, best views, speed and memory.

Name the parts to run, or none for all of them. `speed` needs a checkout of the first release.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks import traffic_cost, traffic_passes
from benchmarks.common import data_folder, finish, use_one_core
from benchmarks.traffic_runs import Runs
from gabormark.commands.train import train

PARTS = {
    "passes": traffic_passes.passes,
    "rows": traffic_passes.lost_rows,
    "bytetrack": traffic_passes.beside_bytetrack,
    "ocr": traffic_passes.best_views,
    "files": traffic_passes.cut_into_files,
    "speed": traffic_cost.speed,
    "empty": traffic_cost.empty_scene,
    "scenes": traffic_cost.hard_scenes,
    "memory": traffic_cost.memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--model", type=Path, help="default: train one on plates_mixed")
    parser.add_argument("--release", type=Path, help="a checkout of 9bf1f0a")
    parser.add_argument("--release-model", type=Path, help="default: let it train one, with --scale 0.22,2.5")
    parser.add_argument("--clips", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--minutes", type=float, default=4, help="of the empty scene (default 4)")
    parser.add_argument("--hours", type=float, default=10, help="of video for `memory` (default 10)")
    parser.add_argument("--keep", type=Path, help="work in this folder, and reuse the results that it holds")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    use_one_core()
    with tempfile.TemporaryDirectory() as name:
        folder = (options.keep or Path(name)).absolute()
        folder.mkdir(exist_ok=True)
        if not options.model and not (folder / "plates.model").exists():
            train(str(data_folder("plates_mixed") / "train.csv"), str(folder / "plates.model"))
        runs = Runs(folder, (options.model or folder / "plates.model").absolute(), options)
        rows = [row for part in options.parts or PARTS for row in PARTS[part](runs)]
    finish(rows)


if __name__ == "__main__":
    main()
