"""Our CSV, long or wide, and DeepLabCut's, as any spreadsheet may have saved them."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile, islice

from gabormark.data.labels.annotations import PLAIN_KIND, Annotation, Point
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import read_text
from gabormark.data.labels.formats.numbers import NumberReader
from gabormark.data.labels.images import tidy
from gabormark.data.labels.records import folded
from gabormark.errors import GabormarkError

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
_AXIS_COLUMN = re.compile(r"(.+?)[\s_.-]+([xy])", re.IGNORECASE)
_KNOWN_COLUMNS = ("image", "landmark", "x", "y", "object", "group")

Row = tuple[int, list[str]]  # The line's number, and its cells.


@dataclass(frozen=True)
class _PointColumns:
    """`landmark` is None where a column names it. `individual` tells apart objects that share a row."""

    landmark: str | None
    x: int
    y: int
    individual: str = ""


@dataclass(frozen=True)
class _Layout:
    """The header, its line, and which columns hold what."""

    line: int
    header: list[str]
    image: list[int]
    points: list[_PointColumns]
    columns: dict[str, int]
    is_deeplabcut: bool = False

    def cell(self, cells: list[str], column: str) -> str:
        return cells[self.columns[column]] if column in self.columns else ""


def read_table(draft: Draft, location: str) -> None:
    text = read_text(location)
    for delimiter in _DELIMITERS:
        if layout := _find_header(_rows(text, delimiter, location, strict=False), location):
            # DeepLabCut's paths start at the project, two folders above the file.
            draft.usual_folders = (".", "../..") if layout.is_deeplabcut else (".",)
            rows = _data_rows(_rows(text, delimiter, location, strict=True), layout, location)
            _read_rows(list(rows), layout, delimiter, draft)
            return
    first = next(filter(str.strip, text[:2000].splitlines()), "")[:80]
    raise GabormarkError(
        f"{location} has no header row of labels; it starts with {first!r}. "
        "Name the columns image,landmark,x,y, or image and then NAME_x,NAME_y for each landmark."
    )


def _rows(text: str, delimiter: str, location: str, *, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for row in reader:
            cells = [_unguarded(cell.strip()) for cell in row]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise GabormarkError(f"{location}, line {line}: {error}. Check the quotation marks.") from None


def _unguarded(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running a name as a formula."""
    return cell[1:] if re.match(r"'+[=+@-]", cell) else cell


def _find_header(rows: Iterator[Row], location: str) -> _Layout | None:
    above: dict[str, list[str]] = {}
    for line, cells in islice(rows, _HEADER_WITHIN):
        if cells[0].lower() == "coords" and "bodyparts" in above:
            return _deeplabcut_layout(line, cells, above, f"{location}, line {line}")
        if layout := _our_layout(line, cells, f"{location}, line {line}"):
            return layout
        above[cells[0].lower()] = cells
    return None


def _our_layout(line: int, header: list[str], place: str) -> _Layout | None:
    names = [cell.lower() for cell in header]
    columns = {name: names.index(name) for name in _KNOWN_COLUMNS if name in names}
    axes = [(at, match) for at, cell in enumerate(header) if (match := _AXIS_COLUMN.fullmatch(cell))]
    if "image" not in columns or not (axes or columns.keys() & {"landmark", "x", "y"}):
        return None
    if repeated := [name for name in columns if names.count(name) > 1]:
        raise GabormarkError(f"{place}: two columns are named '{repeated[0]}'. Remove one.")
    if "landmark" in columns or not axes:
        if missing := [name for name in ("landmark", "x", "y") if name not in columns]:
            raise GabormarkError(f"{place}: the header has no '{missing[0]}'. It needs image,landmark,x,y.")
        points = [_PointColumns(None, columns["x"], columns["y"])]
    else:
        # A header written for show, as in "Image, Left Eye X", still names left_eye.
        as_typed = "image" in header and all(match[0].endswith(("_x", "_y")) for _, match in axes)
        spell = str if as_typed else folded
        points = _pair_up([(at, "", spell(match[1]), match[2].lower()) for at, match in axes], place)
    return _Layout(line, header, [columns["image"]], points, columns)


def _deeplabcut_layout(line: int, coords: list[str], above: dict[str, list[str]], place: str) -> _Layout:
    """Its header is a row each of scorers, individuals (optional), body parts and coordinates."""
    parts, individuals = (above.get(row, []) + [""] * len(coords) for row in ("bodyparts", "individuals"))
    axes = [(at, individuals[at], parts[at], axis.lower()) for at, axis in enumerate(coords)]
    points = _pair_up([axis for axis in axes if axis[3] in ("x", "y")], place)
    image = list(range(min((point.x for point in points), default=1)))  # Newer versions split the path.
    return _Layout(line, coords, image, points, {}, is_deeplabcut=True)


def _pair_up(axes: list[tuple[int, str, str, str]], place: str) -> list[_PointColumns]:
    """From columns as (position, individual, landmark, axis)."""
    pairs: dict[tuple[str, str], dict[str, int]] = {}
    for at, individual, landmark, axis in axes:
        if pairs.setdefault((individual, landmark), {}).setdefault(axis, at) != at:
            raise GabormarkError(f"{place}: two columns hold the {axis} of '{landmark}'. Remove one.")
    for (_, landmark), pair in pairs.items():
        if len(pair) == 1:
            raise GabormarkError(f"{place}: '{landmark}' needs both an x column and a y column.")
    return [_PointColumns(name, individual=individual, **pair) for (individual, name), pair in pairs.items()]


def _data_rows(rows: Iterator[Row], layout: _Layout, location: str) -> Iterator[Row]:
    width = max(at for at, cell in enumerate(layout.header) if cell) + 1
    for line, cells in dropwhile(lambda row: row[0] <= layout.line, rows):
        if any(cells[len(layout.header) :]):
            raise GabormarkError(
                f"{location}, line {line}: {len(cells)} cells under a header of {width}. If the numbers "
                "have decimal commas, save the file with semicolons between cells."
            )
        if cells != layout.header:  # Files that were joined end to end repeat it.
            yield line, cells + [""] * (len(layout.header) - len(cells))


def _read_rows(rows: list[Row], layout: _Layout, delimiter: str, draft: Draft) -> None:
    axes = [at for point in layout.points for at in (point.x, point.y)]
    number = NumberReader((cells[at] for _, cells in rows for at in axes), delimiter)
    objects: dict[tuple[str, str], dict[str, Point]] = {}
    for line, cells in rows:
        try:
            image = _image(cells, layout, draft)
            for key, landmark, position in _points(cells, line, layout, number):
                if (image, key) not in objects:
                    objects[image, key] = {}
                    # DeepLabCut keeps points that belong to no animal under the individual 'single'.
                    kind = key if layout.is_deeplabcut and key == "single" else PLAIN_KIND
                    draft.add(image, [Annotation(kind, objects[image, key])])
                points = objects[image, key]
                if position and points.get(landmark) == position:
                    draft.notes.append(f"line {line} repeats '{landmark}' of {image}; it counts once")
                if position and points.setdefault(landmark, position) != position:
                    raise ValueError(
                        f"{image} already has '{landmark}' at another place. Remove one, or number the "
                        "image's objects in an 'object' column"
                    )
        except ValueError as error:
            draft.faults.append(f"line {line}: {error}")


def _image(cells: list[str], layout: _Layout, draft: Draft) -> str:
    if not cells[layout.image[-1]]:
        raise ValueError("the row names no image. Give the image on every row")
    image = tidy("/".join(filter(None, (cells[at] for at in layout.image))))
    if "." not in image.rpartition("/")[2]:
        raise ValueError(f"'{image}' is not an image's file name. Remove the row")
    draft.add(image)
    if (group := layout.cell(cells, "group")) and draft.groups.setdefault(image, group) != group:
        raise ValueError(f"{image} is in the groups '{draft.groups[image]}' and '{group}'. Choose one")
    return image


def _points(
    cells: list[str], line: int, layout: _Layout, number: NumberReader
) -> Iterator[tuple[str, str, Point | None]]:
    """Each point of a row: which of the image's objects it belongs to, its landmark and its position."""
    key = re.sub(r"^(\d+)[.,]0+$", r"\1", layout.cell(cells, "object"))  # Pandas writes 1 as 1.0.
    for columns in layout.points:
        landmark = columns.landmark or layout.cell(cells, "landmark")
        x, y = number(cells[columns.x]), number(cells[columns.y])
        if (x is None) != (y is None):
            raise ValueError(f"'{landmark}' has only one of x and y. Give both, or neither if it is hidden")
        position = None if x is None or y is None else (x, y)
        if position and not landmark:
            raise ValueError("the point has no landmark. Give its name")
        if layout.is_deeplabcut:  # Its rows start out blank, so a blank one is not labelled as empty.
            yield columns.individual, landmark, position
        elif columns.landmark is None and landmark:
            yield key, landmark, position
        elif position:
            yield key or f"line {line}", landmark, position
