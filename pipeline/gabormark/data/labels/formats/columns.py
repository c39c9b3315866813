"""Finding a table's header, and telling which columns hold what."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from gabormark.data.labels.formats.unread import not_read
from gabormark.data.labels.records import folded
from gabormark.errors import GabormarkError

type Row = tuple[int, list[str]]  # The line's number, and its cells.

_HEADER_WITHIN = 50
# Each column's names, without spaces, hyphens and underscores. The first that a header has counts.
_NAMES = {
    "image": "image filename file imagefile imagefilename imagename imagepath filepath path img imgname "
    "imgpath photo picture video source imageid id name",
    "frame": "frame frameidx frameindex framenumber frameid",
    "landmark": "landmark landmarkname landmarkid keypoint keypointname bodypart node point part label name",
    "x": "x",
    "y": "y",
    "object": "object objectid instance instanceid individual",
    "group": "group",
    "width": "imagewidth imgwidth",
    "height": "imageheight imgheight",
}
_NAMES_WITH_BOXES = {
    "kind": "class classname label labelname category kind name",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
}
_CORNER_BOXES = ("xmin ymin xmax ymax", "minx miny maxx maxy", "left top right bottom", "xtl ytl xbr ybr")
_SIZED_BOXES = ("bboxx bboxy bboxwidth bboxheight", "bboxx bboxy bboxw bboxh", "left top width height")
_VISIBILITY = re.compile(r"(^|[_.])(v|vis|visible|visibility)([_.\d]|$)")
_AXIS_COLUMNS = (
    re.compile(r"(?P<name>.+?)[\s_.-]+(?P<axis>[xyXY])"),
    re.compile(r"(?P<axis>[xyXY])(?:[\s_.-]+|(?=\d))(?P<name>.+)"),
    re.compile(r"(?P<name>.*[a-z\d])(?P<axis>[XY])"),
)


@dataclass(frozen=True)
class PointColumns:
    """`landmark` is None where a column names it. `individual` tells apart objects that share a row."""

    landmark: str | None
    x: int
    y: int
    individual: str = ""


@dataclass(frozen=True)
class TableLayout:
    """The header, its line, and which columns hold what.

    `box` is the columns of the left, the top, and then the right and the bottom or, if `box_has_size`,
    the width and the height.
    """

    line: int
    header: list[str]
    image: list[int]
    points: list[PointColumns] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    box: list[int] = field(default_factory=list)
    box_has_size: bool = False
    tool: str = ""  # "deeplabcut" or "via", where the table is that tool's own

    @cached_property
    def visibility(self) -> list[int]:
        """The columns that say whether a point is shown."""
        return [at for at, cell in enumerate(self.header) if _VISIBILITY.search(folded(cell))]

    def cell(self, cells: list[str], column: str) -> str:
        return cells[self.columns[column]] if column in self.columns else ""


def find_header(rows: Iterator[Row], location: str) -> TableLayout | None:
    above: dict[str, list[str]] = {}
    for line, cells in islice(rows, _HEADER_WITHIN):
        place, names = f"{location}, line {line}", [folded(cell).lstrip("#") for cell in cells]
        if names[0] == "coords" and "bodyparts" in above:
            return _deeplabcut_layout(line, cells, above, place)
        if {"filename", "region_shape_attributes"} <= set(names):
            return TableLayout(line, names, [], tool="via")
        if {"annotation_id", "annotator"} <= set(names):
            raise not_read(location, "Label Studio's CSV", "It loses groups, so export as JSON")
        if layout := _layout(line, cells, place):
            return layout
        above[names[0]] = cells
    return None


def _layout(line: int, header: list[str], place: str) -> TableLayout | None:
    names = [re.sub(r"[\s_-]", "", cell.lower()) for cell in header]
    columns = _known_columns(names, _NAMES)
    box = next((box for box in (*_CORNER_BOXES, *_SIZED_BOXES) if set(box.split()) <= set(names)), "")
    axes = [
        (at, match)
        for at, cell in enumerate(header)
        if names[at] not in box.split() and (match := _axis(cell))
    ]
    is_long = {"x", "y"} <= columns.keys() or "landmark" in names
    if "image" not in columns or not (axes or box or is_long or columns.keys() & {"x", "y"}):
        return None
    if repeated := [names[at] for at in columns.values() if names.count(names[at]) > 1]:
        raise GabormarkError(f"{place}: two columns are named '{repeated[0]}'. Remove one.")
    image = [columns["image"]]
    has_size = {"width", "height"} <= set(names) or {"w", "h"} <= set(names)
    middles = [
        match for _, match in axes if folded(match["name"]) in ("center", "centre", "min", "bbox", "box")
    ]
    if has_size and not box and "landmark" not in names and len(middles) == len(axes):
        raise GabormarkError(
            f"{place}: a place with a width and a height may be a box's corner, its middle or a point. "
            "Name the columns left,top,width,height or xmin,ymin,xmax,ymax, or name a 'landmark' column."
        )
    if "landmark" in names or (is_long and "landmark" in columns) or not (axes or box):
        if missing := [name for name in ("landmark", "x", "y") if name not in columns]:
            raise GabormarkError(f"{place}: the header has no '{missing[0]}'. It needs image,landmark,x,y.")
        return TableLayout(line, header, image, [PointColumns(None, columns["x"], columns["y"])], columns)
    if not axes:
        others = [
            name if name not in box.split() and at not in image else "" for at, name in enumerate(names)
        ]
        columns |= _known_columns(others, _NAMES_WITH_BOXES)
        sides = [names.index(name) for name in box.split()]
        return TableLayout(line, header, image, [], columns, sides, box in _SIZED_BOXES)
    # A header written for show, as in "Image, Left Eye X", still names left_eye.
    as_typed = header[image[0]].islower() and all(match[0].endswith(("_x", "_y")) for _, match in axes)
    named = [(at, "", _landmark(match, as_typed), match["axis"].lower()) for at, match in axes]
    return TableLayout(line, header, image, _pair_up(named, place), columns)


def _known_columns(names: list[str], known: dict[str, str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, spellings in known.items():
        places = (names.index(name) for name in spellings.split() if name in names)
        if (at := next((at for at in places if at not in columns.values()), None)) is not None:
            columns[column] = at
    return columns


def _axis(cell: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.fullmatch(cell) for pattern in _AXIS_COLUMNS)), None)


def _landmark(match: re.Match[str], as_typed: bool) -> str:
    """X1 and Y1 are p01, like other points that have only an order."""
    if match.start("axis") == 0 and re.fullmatch("[0-9]{1,9}", match["name"]):
        return f"p{int(match['name']):02d}"
    return match["name"] if as_typed else folded(match["name"])


def _deeplabcut_layout(line: int, coords: list[str], above: dict[str, list[str]], place: str) -> TableLayout:
    """Its header is a row each of scorers, individuals (optional), body parts and coordinates."""
    parts, individuals = (above.get(row, []) + [""] * len(coords) for row in ("bodyparts", "individuals"))
    axes = [(at, individuals[at], parts[at], axis.lower()) for at, axis in enumerate(coords)]
    points = _pair_up([axis for axis in axes if axis[3] in ("x", "y")], place)
    image = list(range(min((point.x for point in points), default=1)))  # Newer versions split the path.
    return TableLayout(line, coords, image, points, tool="deeplabcut")


def _pair_up(axes: list[tuple[int, str, str, str]], place: str) -> list[PointColumns]:
    """From columns as (position, individual, landmark, axis)."""
    pairs: dict[tuple[str, str], dict[str, int]] = {}
    for at, individual, landmark, axis in axes:
        if pairs.setdefault((individual, landmark), {}).setdefault(axis, at) != at:
            raise GabormarkError(f"{place}: two columns hold the {axis} of '{landmark}'. Remove one.")
    for (_, landmark), pair in pairs.items():
        if len(pair) == 1:
            raise GabormarkError(f"{place}: '{landmark}' needs both an x column and a y column.")
    return [PointColumns(name, individual=individual, **pair) for (individual, name), pair in pairs.items()]
