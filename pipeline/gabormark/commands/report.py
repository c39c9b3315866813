"""Show results: as one HTML page, or as one picture."""

from collections.abc import Iterator
from dataclasses import dataclass

from gabormark.commands.options import ReportOptions
from gabormark.commands.outputs import page_file
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.results.results import open_results
from gabormark.data.storage import Location
from gabormark.report.found import FoundReader, pictures_root
from gabormark.report.health.check import check_health
from gabormark.report.overview import Overview
from gabormark.report.passes import CameraPasses, Passes, draw_passes
from gabormark.report.pictures import captioned, encode, sheet
from gabormark.report.results import draw_galleries, results_page
from gabormark.report.text import counted, table

_PAGE_PICTURES, _SHEET_COLUMNS = 12, 4
_SHEET_PARTS = 8
_BEST_FRAMES, _BEST_LANDMARKS = 5, 4


@dataclass(frozen=True)
class ReportSummary:
    """`without_picture` counts the galleries' frames that could not be read from the archive."""

    location: str
    frames: int
    failed: int
    with_objects: int
    objects: int
    without_picture: int
    best: tuple[tuple[str, ...], ...]  # a header, then the first few frames of the best gallery
    passes: dict[str, CameraPasses]  # of the busiest cameras

    def lines(self) -> list[str]:
        lines = [f"{counted(self.frames, 'frame')}, {self.failed:,} failed."]
        if self.objects:
            lines[0] += f" {counted(self.objects, 'object')} in {counted(self.with_objects, 'frame')}."
        if self.best[1:]:
            lines += ["", "The best finds:", *table(self.best[0], self.best[1:]), ""]
        if self.passes:
            rows = [(name, f"{each.passes:,}", f"{each.standing:,}") for name, each in self.passes.items()]
            lines += [*table(("camera", "passes", "standing"), rows), ""]
        if self.without_picture:
            lines.append(
                f"Frames with no picture: {self.without_picture}. If the archive has moved, give --archive."
            )
        return [*lines, f"Report: {self.location}"]


@command(ReportOptions)
def report(options: ReportOptions) -> ReportSummary:
    location, reader = page_file(options.out, "--out"), FoundReader(open_results(options.results))
    overview = Overview(reader, reader.results.parts, _PAGE_PICTURES)
    root, passes = pictures_root(reader.results, options.archive), Passes(reader.results, _PAGE_PICTURES)
    galleries, paths = draw_galleries(reader, overview, root), draw_passes(reader, passes.latest, root)
    page = results_page(reader, overview, galleries, passes, paths, check_health(reader.results))
    storage.write_bytes(location, page)
    return ReportSummary(
        location,
        **overview.totals,
        without_picture=sum(item.pixels is None for shown in (*galleries.values(), paths) for item in shown),
        best=tuple(_best(reader, overview)),
        passes=dict(passes.busiest()),
    )


def gallery(results: Location) -> bytes | None:
    """A JPEG with a row for each of the report's galleries, or None if there is nothing to show.

    It looks only at the latest days' parts, so that its cost after each run does not grow with the results.
    """
    reader = FoundReader(open_results(results))
    overview = Overview(reader, reader.results.parts[-_SHEET_PARTS:], _SHEET_COLUMNS)
    galleries = draw_galleries(reader, overview, pictures_root(reader.results, None))
    tiles = [
        captioned(item.pixels, f"{item.title} ({name})")
        for name, shown in galleries.items()
        for item in shown
        if item.pixels is not None
    ]
    return encode(sheet(tiles, _SHEET_COLUMNS), quality=75) if tiles else None


def _best(reader: FoundReader, overview: Overview) -> Iterator[tuple[str, ...]]:
    yield "source", "frame", "probability", *reader.results.landmarks[:_BEST_LANDMARKS]
    chosen = overview.chosen["best"] or overview.chosen["strongest"]
    for frame in reader.with_points(chosen[:_BEST_FRAMES]):
        if not len(frame.points):
            continue
        probability = f"{frame.probabilities[0]:.3f}" if frame.probabilities else ""
        places = (f"{x:.1f}, {y:.1f}" for x, y in frame.points[0, :_BEST_LANDMARKS])
        yield frame.source, str(frame.frame), probability, *places
