"""LabelMe: one JSON file an image."""

from typing import Any

from gabormark.data.labels.annotations import Drawing, Keypoint, box, numbered, point, polygon, unusable
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import Record, at_place, validated
from gabormark.data.labels.grouping import grouped
from gabormark.data.labels.images import relative_to


class _Shape(Record):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None


class _File(Record):
    imagePath: str
    shapes: list[_Shape]


def read_labelme(draft: Draft, document: Any, location: str) -> None:
    """The file may lie deeper than the draft's folder."""
    file = validated(_File, document, location)
    draft.usual_folders = (".", "images", "../images")
    with at_place(location):
        annotations = grouped((_drawing(shape), shape.group_id) for shape in file.shapes)
    draft.add(relative_to(draft.folder, location, file.imagePath), annotations)


def _drawing(shape: _Shape) -> Drawing:
    tool, points = shape.shape_type or "polygon", [point(*position) for position in shape.points]
    match tool, points:
        case "point", [position]:
            return Keypoint(shape.label, position)
        case "points", _:
            return numbered(shape.label, points)
        case "rectangle", [first, last]:
            return box(shape.label, first, last)
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation", _:
            return polygon(shape.label, points)
    return unusable(shape.label, tool)
