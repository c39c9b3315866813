"""LabelMe: one JSON file an image."""

from typing import Any

from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import Drawing, Keypoint
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.documents import Parsed, at_place, validated
from gabormark.data.labels.grouping import grouped
from gabormark.data.labels.records import folded


class _Shape(Parsed):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None


class _LabelMeFile(Parsed):
    imagePath: str | None = None
    imageWidth: Any = None
    imageHeight: Any = None
    shapes: list[_Shape]


def read_labelme(draft: Draft, document: Any, location: str) -> None:
    """The file may lie deeper than the draft's folder."""
    file = validated(_LabelMeFile, document, location)
    draft.usual_folders = (".", "images", "../images")
    with at_place(location):
        annotations = grouped((_drawing(shape), shape.group_id) for shape in file.shapes)
    image = draft.image_of(location.removeprefix(draft.folder).lstrip("/"), file.imagePath or "")
    draft.add(image, annotations, stated(file.imageWidth, file.imageHeight))


def _drawing(shape: _Shape) -> Drawing:
    tool = folded(shape.shape_type or "polygon")
    points = [draw.from_corner(*position) for position in shape.points]
    match tool, points:
        case "point", [position]:
            return Keypoint(shape.label, position)
        case "points", _:
            return draw.numbered(shape.label, points)
        case "rectangle", [first, last]:
            return draw.box(shape.label, first, last)
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation", _:
            return draw.polygon(shape.label, points)
    return draw.unusable(shape.label, tool, points if tool == "mask" else ())
