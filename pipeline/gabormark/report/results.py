"""The page of `report`, and its galleries."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from gabormark.data.archive.source import is_video
from gabormark.report.found import FoundFrame, FoundReader, with_pixels
from gabormark.report.page import Figure, render_page
from gabormark.report.pictures import View
from gabormark.report.survey import GALLERIES, Survey
from gabormark.report.tallies import MOST_FOLDERS, PERIODS, Tally

_RUNS = 10
_READERS = 2  # each holds a whole frame


def results_page(reader: FoundReader, survey: Survey, figures: dict[str, list[Figure]]) -> bytes:
    from gabormark.report import (
        charts,
    )  # matplotlib is slow to import, and a flow's gallery has no use for it

    manifest = reader.results.manifest
    runs = [run for run in manifest.runs if run.frames]
    seconds = sum(run.seconds for run in runs)
    dated, in_videos = survey.tallies["time"], survey.tallies["offset"]
    periods = dated if len(dated.table) else in_videos
    step = timedelta(seconds=PERIODS[periods.level])
    starts, frames, hits = (periods.table[name].to_numpy() for name in ("key", "frames", "with_objects"))
    return render_page(
        "results.html",
        manifest.landmarks,
        location=reader.results.location,
        manifest=manifest,
        has_objects=reader.has_objects,
        totals=survey.totals,
        runs=runs[-_RUNS:][::-1],
        speed=sum(run.frames for run in runs) / seconds if seconds else None,
        timeline=charts.timeline(starts, frames, hits, step, dated=periods is dated)
        if len(periods.table)
        else None,
        step=step,
        undated=survey.totals["frames"] - int(periods.table["frames"].to_numpy().sum()),
        histogram=charts.probability_histogram(survey.probabilities) if survey.probabilities.any() else None,
        **{name: _largest(survey.tallies[name]) for name in ("folder", "camera", "error")},
        failures=survey.failures.to_pylist(),
        galleries=[(name, GALLERIES[name], shown) for name, shown in figures.items()],
    )


def _largest(tally: Tally) -> dict[str, Any]:
    rows = tally.table.sort_by([("frames", "descending"), ("key", "ascending")])[:MOST_FOLDERS]
    return {"rows": rows.sort_by("key").to_pylist(), "more": len(tally.table) - len(rows)}


def gallery_figures(reader: FoundReader, survey: Survey, root: str | None) -> dict[str, list[Figure]]:
    """The galleries that have any frames. `root` is where the sources are, if anywhere."""
    chosen = pa.concat_tables(survey.chosen.values())
    names = [name for name, rows in survey.chosen.items() for _ in range(len(rows))]
    shown = list(zip(names, reader.with_points(chosen), strict=True))
    by_source = defaultdict(list)
    for name, frame in shown:
        by_source[frame.source].append((name, frame))
    drawn: dict[tuple[str, str, int], Figure] = {}
    with ThreadPoolExecutor(_READERS) as threads:
        for figures in threads.map(lambda wanted: _draw_source(wanted, root), by_source.values()):
            drawn |= figures
    galleries = defaultdict(list)
    for name, frame in shown:
        galleries[name].append(drawn[name, frame.source, frame.frame])
    return galleries


def _draw_source(
    wanted: list[tuple[str, FoundFrame]], root: str | None
) -> dict[tuple[str, str, int], Figure]:
    frames = [frame for _, frame in wanted]
    read = with_pixels(root, frames) if root else ((frame, "cubes hold no pictures") for frame in frames)
    return {
        (name, frame.source, frame.frame): _figure(name, frame, pixels)
        for frame, pixels in read
        for name, other in wanted
        if other.frame == frame.frame
    }


def _figure(gallery: str, frame: FoundFrame, pixels: np.ndarray | str) -> Figure:
    title = f"{frame.source}, frame {frame.frame}" if is_video(frame.source) else frame.source
    if isinstance(pixels, str):
        return Figure(title, pixels, None)
    if frame.probabilities and len(frame.points):
        closest = -1 if gallery == "borderline" else 0
        view = View.around(pixels, frame.points[closest])
        others = f", one of {len(frame.points)} objects" if len(frame.points) > 1 else ""
        detail = f"probability {frame.probabilities[closest]:.3f}{others}"
    else:
        view, detail = View.whole(pixels), f"{frame.time:%Y-%m-%d %H:%M:%S} UTC" if frame.time else ""
    for points, visible in zip(frame.points, frame.visible, strict=True):
        view.dots(points, visible)
    return Figure(title, detail, view.pixels)
