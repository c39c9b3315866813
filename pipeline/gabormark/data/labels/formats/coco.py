"""COCO JSON: keypoints, or else four-cornered polygons, or else boxes."""

import posixpath
from collections import Counter
from typing import Any

from gabormark.data import storage
from gabormark.data.labels.draft import Draft, Point, Shape, box, numbered, outline, point
from gabormark.data.labels.formats.documents import Record, reading, validated
from gabormark.data.labels.formats.loose import Sketch
from gabormark.errors import GabormarkError


class _Category(Record):
    id: str
    name: str
    keypoints: list[str] | None = None


class _Image(Record):
    id: str
    file_name: str


class _Annotation(Record):
    image_id: str
    category_id: str
    keypoints: list[float | None] | None = None
    segmentation: Any = None
    bbox: list[float] | None = None
    iscrowd: bool | None = False
    attributes: Any = None


class _Dataset(Record):
    info: Any = None
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(document: Any, location: str) -> Draft:
    dataset = validated(_Dataset, document, location)
    categories = {category.id: category for category in dataset.categories}
    names = {image.id: image.file_name for image in dataset.images}
    if any(names[image.id] != image.file_name for image in dataset.images):
        raise GabormarkError(
            f"{location} gives two images the same id, so their labels cannot be told apart."
        )
    sketches = {name: Sketch() for name in names.values()}
    outlined = _drawn_as_polygons(dataset.annotations)
    for index, annotation in enumerate(dataset.annotations):
        place = f"{location}, at annotations/{index}"
        if annotation.image_id not in names or annotation.category_id not in categories:
            raise GabormarkError(f"{place}: its image_id or category_id is not one that the file lists.")
        category = categories[annotation.category_id]
        with reading(place):
            sketch = sketches[names[annotation.image_id]]
            _draw(sketch, annotation, category, category.id in outlined, len(categories) == 1)
    shapes = {name: sketch.shapes() for name, sketch in sketches.items()}
    return Draft(storage.parent(location), _image_folders(dataset, location), shapes)


def _draw(
    sketch: Sketch, annotation: _Annotation, category: _Category, as_polygon: bool, is_only: bool
) -> None:
    points = _keypoints(annotation.keypoints or [])
    if annotation.iscrowd:
        sketch.add_shape(Shape(category.name, {}))
    elif len(points) == 1 and is_only:
        sketch.add_shape(numbered(category.name, points, category.keypoints or [category.name]))
    elif len(points) == 1:  # some tools make each point an annotation, and each landmark a category
        sketch.add_point(category.name, points[0])
    elif any(points):
        sketch.add_shape(numbered(category.name, points, category.keypoints or ()))
    elif as_polygon:
        sketch.add_shape(outline(category.name, _polygon(annotation)))
    elif annotation.bbox:
        x, y, width, height = annotation.bbox
        turn = annotation.attributes.get("rotation", 0) if isinstance(annotation.attributes, dict) else 0
        sketch.add_shape(box(category.name, point(x, y), point(x + width, y + height), float(turn)))
    else:
        sketch.add_shape(Shape(category.name, {}))


def _keypoints(values: list[float | None]) -> list[Point | None]:
    """A visibility of 0 gives no position. 1 is covered, but has one."""
    if len(values) % 3:
        raise ValueError(f"{len(values)} values do not make x, y, visibility triples")
    triples = zip(values[::3], values[1::3], values[2::3], strict=True)
    return [point(x, y) if visibility else None for x, y, visibility in triples]


def _polygon(annotation: _Annotation) -> list[tuple[Any, Any]]:
    match annotation.segmentation:
        case [[*values]]:
            return list(zip(values[::2], values[1::2], strict=False))
    return []


def _drawn_as_polygons(annotations: list[_Annotation]) -> set[str]:
    """Decided for a whole category, so that a box's corners never pass for a polygon's."""
    votes: Counter[str] = Counter()
    for annotation in annotations:
        votes[annotation.category_id] += 1 if len(set(map(str, _polygon(annotation)))) == 4 else -1
    return {category for category, vote in votes.items() if vote >= 0}


def _image_folders(dataset: _Dataset, location: str) -> list[str]:
    """`person_keypoints_train.json` has its images in a folder such as ../images/train."""
    subset = posixpath.splitext(posixpath.basename(location))[0].rpartition("_")[2]
    usual = [
        ".",
        subset,
        f"images/{subset}",
        f"../images/{subset}",
        f"../{subset}",
        "images",
        "../images",
        "..",
    ]
    match dataset.info:
        case {"image_folder": str(exported_from)}:
            return [exported_from, *usual]
    return usual
