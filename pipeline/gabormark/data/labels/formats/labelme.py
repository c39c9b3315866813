"""LabelMe: one JSON file an image."""

from typing import Any

from gabormark.data.labels.draft import Draft, box, numbered, outline, point, unusable
from gabormark.data.labels.formats.documents import Record, reading, validated
from gabormark.data.labels.formats.loose import Sketch
from gabormark.data.labels.images import relative_to


class _Shape(Record):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: str | None = None


class _File(Record):
    imagePath: str
    shapes: list[_Shape]


def read_labelme(document: Any, location: str, folder: str) -> Draft:
    """`folder` is the one that the user named; the file may lie deeper."""
    file = validated(_File, document, location)
    sketch = Sketch()
    with reading(location):
        for shape in file.shapes:
            _draw(sketch, shape)
    return Draft(
        folder, (".", "images", "../images"), {relative_to(folder, location, file.imagePath): sketch.shapes()}
    )


def _draw(sketch: Sketch, shape: _Shape) -> None:
    points = [point(*place) for place in shape.points]
    match shape.shape_type or "polygon", points:
        case "point", [place]:
            sketch.add_point(shape.label, place, shape.group_id)
        case "points", _:
            sketch.add_shape(numbered(shape.label, points))
        case "rectangle", [first, opposite]:
            sketch.add_shape(box(shape.label, first, opposite), shape.group_id)
        case "polygon" | "rectangle" | "oriented_rectangle" | "rotation", _:
            sketch.add_shape(outline(shape.label, points), shape.group_id)
        case tool, _:
            sketch.add_shape(unusable(shape.label, tool), shape.group_id)
