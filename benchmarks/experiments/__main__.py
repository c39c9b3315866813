"""Rerun the experiments of both papers. Prints Markdown tables, and draws the figures."""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import data_folder, print_table
from benchmarks.experiments import earlier_paper, plots
from benchmarks.experiments.curves import eye_corner_responses
from benchmarks.experiments.plan import EXPERIMENTS
from gabormark.engine.task import ONE_THREAD
from gabormark.method.models.measure import TOLERANCES

EARLIER_PAPER = "earlier-paper"


def report_curves(name: str, curves: dict[str, np.ndarray], out: Path) -> None:
    print(f"### {name}: correct landmarks at rank 1 / by rank 10\n")
    rows = [[run, *(f"{line[0]:.2f} / {line[-1]:.2f}" for line in curve)] for run, curve in curves.items()]
    print_table(["", *(f"within {tolerance:.2f}" for tolerance in TOLERANCES)], rows)
    plots.plot_curves(curves, 4 if name == "plates" else 10, out / f"{name}.svg")


def report_earlier_paper(table: dict[str, list[float]], needed: dict[str, np.ndarray], out: Path) -> None:
    print("### Table 1: labelled points put in the right class\n")
    print_table(
        ["", *earlier_paper.COLUMNS], [[name, *(f"{v:.0%}" for v in row)] for name, row in table.items()]
    )
    print("### Images with three correct evidences\n")
    sets = (1, 10, earlier_paper.POINT_SETS)
    rows = [
        [name, *(f"{(counts <= n).sum()} of {len(counts)}" for n in sets)] for name, counts in needed.items()
    ]
    print_table(["", *(f"point sets: {n}" for n in sets)], rows)
    plots.plot_point_sets(needed, earlier_paper.POINT_SETS, out / "point_sets.svg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, help="of each split; all by default")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[2] / "docs" / "papers")
    parser.add_argument("--only", nargs="+", choices=[*EXPERIMENTS, EARLIER_PAPER])
    options = parser.parse_args()
    data_folder("faces_studio")
    options.out.mkdir(parents=True, exist_ok=True)
    os.environ.update(ONE_THREAD)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        started: dict[str, Future[Any]] = {}

        def start(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
            """Several experiments share a run."""
            if (key := repr((function, arguments))) not in started:
                started[key] = pool.submit(function, *arguments, options.images)
            return started[key]

        wanted = options.only or [*EXPERIMENTS, EARLIER_PAPER]
        curves = {
            name: {run: start(*call) for run, call in runs.items()}
            for name, runs in EXPERIMENTS.items()
            if name in wanted
        }
        if EARLIER_PAPER in wanted:
            needed = {kind: start(earlier_paper.point_sets_needed, kind) for kind in ("magnitude", "complex")}
            table = start(earlier_paper.classification_table)
        for name, runs in curves.items():
            report_curves(name, {run: future.result() for run, future in runs.items()}, options.out)
        if "magnitude" in wanted:
            plots.plot_responses(start(eye_corner_responses).result(), options.out / "eye_corners.svg")
        if EARLIER_PAPER in wanted:
            report_earlier_paper(
                table.result(), {kind: f.result() for kind, f in needed.items()}, options.out
            )
    print(f"The figures are in {options.out}")


if __name__ == "__main__":
    main()
