"""The page of `report`, and its galleries."""

import numpy as np
import pyarrow as pa

from gabormark.report import charts
from gabormark.report.found import FoundFrame, FoundReader, with_pixels
from gabormark.report.health.check import Health
from gabormark.report.overview import GALLERIES, Overview
from gabormark.report.page import GalleryItem, render_page
from gabormark.report.passes import Passes
from gabormark.report.pictures import Thumbnail

_RUNS = 10


def results_page(
    reader: FoundReader,
    overview: Overview,
    galleries: dict[str, list[GalleryItem]],
    passes: Passes,
    paths: list[GalleryItem],
    health: Health | None,
) -> bytes:
    manifest, tallies = reader.results.manifest, overview.tallies
    runs = [run for run in manifest.runs if run.frames]
    seconds = sum(run.seconds for run in runs)
    dated = len(tallies["time"].table) > 0
    periods = tallies["time" if dated else "offset_seconds"]
    counts = overview.probabilities
    return render_page(
        "results.html",
        manifest.landmarks,
        location=reader.results.location,
        manifest=manifest,
        has_objects=reader.has_objects,
        overview=overview,
        passes=passes,
        paths=paths,
        health=health,
        runs=runs[-_RUNS:][::-1],
        speed=sum(run.frames for run in runs) / seconds if seconds else None,
        timeline=charts.timeline(periods, dated=dated) if len(periods.table) else None,
        step=periods.step,
        undated=overview.totals["frames"] - int(periods.table["frames"].to_numpy().sum()),
        histogram=charts.probability_histogram(counts) if counts.any() else None,
        galleries=[(name, GALLERIES[name], items) for name, items in galleries.items()],
    )


def draw_galleries(reader: FoundReader, overview: Overview, root: str | None) -> dict[str, list[GalleryItem]]:
    """The galleries that have any frames. `root` is where the sources are, if anywhere."""
    names = [name for name, rows in overview.chosen.items() for _ in range(len(rows))]
    frames = reader.with_points(pa.concat_tables(overview.chosen.values()))
    items = {}
    for frame, pixels in with_pixels(root, frames):
        for at, other in enumerate(frames):  # A frame may be in several galleries.
            if (other.source, other.frame) == (frame.source, frame.frame):
                items[at] = _item(names[at], frame, pixels)
    return {name: [items[at] for at, other in enumerate(names) if other == name] for name in names}


def _item(gallery: str, frame: FoundFrame, pixels: np.ndarray | str) -> GalleryItem:
    if isinstance(pixels, str):
        return GalleryItem(frame.title, pixels, None)
    if frame.probabilities and len(frame.points):
        closest = -1 if gallery == "borderline" else 0
        thumbnail = Thumbnail.around(pixels, frame.points[closest])
        others = f", one of {len(frame.points)} objects" if len(frame.points) > 1 else ""
        detail = f"probability {frame.probabilities[closest]:.3f}{others}"
    else:
        thumbnail = Thumbnail.whole(pixels)
        detail = f"{frame.time:%Y-%m-%d %H:%M:%S} UTC" if frame.time else ""
    for points, visible in zip(frame.points, frame.visible, strict=True):
        thumbnail.dots(points, visible)
    return GalleryItem(frame.title, detail, thumbnail.pixels)
