"""CSVs of points or of boxes, and DeepLabCut's, as any spreadsheet may have saved them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import dropwhile

from gabormark.data.archive.source import is_video
from gabormark.data.labels.annotations import PLAIN_KIND, Annotation, Point, box, from_corner
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.columns import Row, TableLayout, find_header
from gabormark.data.labels.formats.documents import read_text
from gabormark.data.labels.formats.numbers import NumberReader
from gabormark.data.labels.formats.via import read_via_rows
from gabormark.data.labels.images import tidy
from gabormark.data.labels.records import frame_name
from gabormark.errors import GabormarkError

_DELIMITERS = ",;\t|"
_FALSE = re.compile(r"0([.,]0+)?|false|no", re.IGNORECASE)
_GUARD = re.compile(r"'+[=+@\s-]")


def read_table(draft: Draft, location: str) -> None:
    text = read_text(location)
    for delimiter in _DELIMITERS:
        if layout := find_header(_rows(text, delimiter, location, strict=False), location):
            rows = list(_data_rows(_rows(text, delimiter, location, strict=True), layout, location))
            if layout.tool == "via":
                return read_via_rows(draft, rows, layout.header, location)
            # DeepLabCut's paths start at the project, two folders above the file.
            draft.usual_folders = (".", "../..") if layout.tool == "deeplabcut" else (".",)
            return _read_rows(rows, layout, delimiter, draft)
    first = next(filter(str.strip, text[:2000].splitlines()), "")[:80]
    raise GabormarkError(
        f"{location} has no header row of labels; it starts with {first!r}. Name the columns "
        "image,landmark,x,y, or image and then NAME_x,NAME_y for each landmark, or image,xmin,ymin,xmax,ymax."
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
    """Without the apostrophe that keeps a leading space, or keeps a spreadsheet from running a formula."""
    return cell[1:] if _GUARD.match(cell) else cell


def _data_rows(rows: Iterator[Row], layout: TableLayout, location: str) -> Iterator[Row]:
    width = max(at for at, cell in enumerate(layout.header) if cell) + 1
    for line, cells in dropwhile(lambda row: row[0] <= layout.line, rows):
        if any(cells[len(layout.header) :]):
            raise GabormarkError(
                f"{location}, line {line}: {len(cells)} cells under a header of {width}. If the numbers "
                "have decimal commas, save the file with semicolons between cells."
            )
        if cells != layout.header:  # Files that were joined end to end repeat it.
            yield line, cells + [""] * (len(layout.header) - len(cells))


def _read_rows(rows: list[Row], layout: TableLayout, delimiter: str, draft: Draft) -> None:
    axes = [at for point in layout.points for at in (point.x, point.y)] + layout.box
    if [point.landmark for point in layout.points] == ["p01", "p02"]:
        draft.note("x1,y1,x2,y2 are read as two points. If they are a box, name them xmin,ymin,xmax,ymax")
    number = NumberReader((cells[at] for _, cells in rows for at in axes), delimiter)
    objects: dict[tuple[str, str], dict[str, Point]] = {}
    for line, cells in rows:
        try:
            image = _image(cells, layout, draft)
            size = [number(layout.cell(cells, side)) for side in ("width", "height")]
            boxes = list(_boxes(cells, layout, number))
            if boxes and _is_own_size(size, boxes[0]):
                size = [None, None]
            draft.add(image, boxes, stated(*size))
            for key, landmark, position in _points(cells, line, layout, number):
                if (image, key) not in objects:
                    objects[image, key] = {}
                    # DeepLabCut keeps points that belong to no animal under the individual 'single'.
                    kind = key if layout.tool == "deeplabcut" and key == "single" else PLAIN_KIND
                    draft.add(image, [Annotation(kind, objects[image, key])])
                points = objects[image, key]
                if position == (0, 0):
                    draft.note(
                        "0,0 is read as a position. If the point is hidden, leave x and y empty", image
                    )
                if position and points.get(landmark) == position:
                    draft.note(f"line {line} repeats '{landmark}' of {image}; it counts once")
                if position and points.setdefault(landmark, position) != position:
                    raise ValueError(
                        f"{image} already has '{landmark}' at another place. Remove one, or number the "
                        "image's objects in an 'object' column"
                    )
        except ValueError as error:
            draft.faults.append(f"line {line}: {error}")


def _image(cells: list[str], layout: TableLayout, draft: Draft) -> str:
    if not cells[layout.image[-1]]:
        raise ValueError("the row names no image. Give the image on every row")
    image = "/".join(filter(None, (cells[at] for at in layout.image)))
    if "." not in tidy(image).rpartition("/")[2] and not draft.has_image(tidy(image)):
        raise ValueError(f"'{image}' is not an image's file name. Remove the row")
    if is_video(image):
        if not (frame := re.fullmatch(r"([0-9]{1,12})([.,]0{1,2})?", layout.cell(cells, "frame"))):
            raise ValueError(
                f"{image} is a video. Give the frame's number, from 0, as digits in a 'frame' column"
            )
        image = frame_name(image, int(frame[1]))
    image = draft.add(image)
    if (group := layout.cell(cells, "group")) and draft.groups.setdefault(image, group) != group:
        raise ValueError(f"{image} is in the groups '{draft.groups[image]}' and '{group}'. Choose one")
    return image


def _boxes(cells: list[str], layout: TableLayout, number: NumberReader) -> Iterator[Annotation]:
    """The row's box, if it has one. Tools that write boxes count from the image's corner."""
    sides = [side for at in layout.box if (side := number(cells[at])) is not None]
    if len(sides) != len(layout.box) and sides:
        raise ValueError("the box lacks a side. Give all four, or none if the image is empty")
    if sides:
        left, top, right, bottom = sides
        last = from_corner(left + right, top + bottom) if layout.box_has_size else from_corner(right, bottom)
        yield box(layout.cell(cells, "kind") or PLAIN_KIND, from_corner(left, top), last)


def _is_own_size(size: list[float | None], drawn: Annotation) -> bool:
    """Beside a box's corners, `width` and `height` are the image's in most files, and the box's in some."""
    if not drawn.around:
        return True
    (left, top), _, (right, bottom), _ = drawn.around
    return abs((size[0] or 0) - (right - left)) <= 1 and abs((size[1] or 0) - (bottom - top)) <= 1


def _points(
    cells: list[str], line: int, layout: TableLayout, number: NumberReader
) -> Iterator[tuple[str, str, Point | None]]:
    """Each point of a row: which of the image's objects it belongs to, its landmark and its position."""
    key = re.sub(r"^(\d+)[.,]0+$", r"\1", layout.cell(cells, "object"))  # Pandas writes 1 as 1.0.
    # Programs give a hidden point the place -1,-1 or, as COCO does, 0,0 with a visibility of 0.
    hides_any = any(_FALSE.fullmatch(cells[at]) for at in layout.visibility)
    placeholders = [(-1, -1), (0, 0)] if hides_any else [(-1, -1)]
    for columns in layout.points:
        landmark = columns.landmark or layout.cell(cells, "landmark")
        x, y = number(cells[columns.x]), number(cells[columns.y])
        if (x is None) != (y is None):
            raise ValueError(f"'{landmark}' has only one of x and y. Give both, or neither if it is hidden")
        position = None if x is None or y is None or (x, y) in placeholders else (x, y)
        if position and not landmark:
            raise ValueError("the point has no landmark. Give its name")
        if layout.tool == "deeplabcut":  # Its rows start out blank, so a blank one is not labelled as empty.
            yield columns.individual, landmark, position
        elif columns.landmark is None and landmark:
            yield key, landmark, position
        elif position:
            yield key or f"line {line}", landmark, position
