"""Show results: as one HTML page, or as one picture."""

from collections.abc import Iterator
from dataclasses import dataclass

from gabormark.commands.options import ReportOptions
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.catalog.catalog import Location
from gabormark.data.results.results import open_results
from gabormark.report.found import FoundReader, pictures_root
from gabormark.report.pictures import captioned, encode, sheet
from gabormark.report.results import gallery_figures, results_page
from gabormark.report.survey import Survey, survey
from gabormark.report.text import counted, table

_PAGE_PICTURES, _SHEET_COLUMNS = 12, 4
_SHEET_PARTS = 8
_BEST_FRAMES, _BEST_LANDMARKS = 5, 4


@dataclass(frozen=True)
class Report:
    """`without_picture` counts the galleries' frames that could not be read from the archive."""

    location: str
    frames: int
    failed: int
    with_objects: int
    objects: int
    without_picture: int
    best: tuple[tuple[str, ...], ...]  # a header, then the first few frames of the best gallery

    def lines(self) -> list[str]:
        found = f" {counted(self.objects, 'object')} in {counted(self.with_objects, 'frame')}."
        absent = f"Frames with no picture: {self.without_picture}. If the archive has moved, give --archive."
        return [
            f"{counted(self.frames, 'frame')}, {self.failed:,} failed." + found * bool(self.objects),
            *(["", "The best finds:", *table(self.best[0], self.best[1:]), ""] if self.best[1:] else []),
            *[absent] * bool(self.without_picture),
            f"Report: {self.location}",
        ]


@command(ReportOptions)
def report(options: ReportOptions) -> Report:
    reader = FoundReader(open_results(options.results))
    surveyed = survey(reader, reader.results.parts, _PAGE_PICTURES)
    figures = gallery_figures(reader, surveyed, pictures_root(reader.results, options.archive))
    location = storage.absolute(options.out)
    storage.write_bytes(location, results_page(reader, surveyed, figures))
    absent = sum(figure.pixels is None for shown in figures.values() for figure in shown)
    return Report(location, **surveyed.totals, without_picture=absent, best=tuple(_best(reader, surveyed)))


def gallery(results: Location) -> bytes | None:
    """A JPEG with a row for each of the report's galleries, or None if there is nothing to show.

    It looks only at the latest days' parts, so that its cost after each run does not grow with the results.
    """
    reader = FoundReader(open_results(results))
    surveyed = survey(reader, reader.results.parts[-_SHEET_PARTS:], _SHEET_COLUMNS)
    figures = gallery_figures(reader, surveyed, pictures_root(reader.results, None))
    tiles = [
        captioned(figure.pixels, f"{figure.title} ({name})")
        for name, shown in figures.items()
        for figure in shown
        if figure.pixels is not None
    ]
    return encode(sheet(tiles, _SHEET_COLUMNS), quality=75) if tiles else None


def _best(reader: FoundReader, surveyed: Survey) -> Iterator[tuple[str, ...]]:
    yield "source", "frame", "probability", *reader.results.landmarks[:_BEST_LANDMARKS]
    chosen = surveyed.chosen["best"] or surveyed.chosen["strongest"]
    for frame in reader.with_points(chosen[:_BEST_FRAMES]):
        if not len(frame.points):
            continue
        probability = f"{frame.probabilities[0]:.3f}" if frame.probabilities else ""
        places = (f"{x:.1f}, {y:.1f}" for x, y in frame.points[0, :_BEST_LANDMARKS])
        yield frame.source, str(frame.frame), probability, *places
