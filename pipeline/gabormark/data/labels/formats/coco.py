"""COCO JSON: keypoints, or else four-cornered polygons, or else boxes."""

import posixpath
from collections import Counter
from typing import Any

from gabormark.data.labels.annotations import Annotation, Drawing, Keypoint, box, numbered, point, polygon
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import Record, at_place, validated
from gabormark.data.labels.grouping import grouped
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


def read_coco(draft: Draft, document: Any, location: str) -> None:
    dataset = validated(_Dataset, document, location)
    categories = {category.id: category for category in dataset.categories}
    names = {image.id: image.file_name for image in dataset.images}
    if any(names[image.id] != image.file_name for image in dataset.images):
        raise GabormarkError(f"{location} gives two images one id, so their labels cannot be told apart.")
    drawings: dict[str, list[Drawing]] = {name: [] for name in names.values()}
    as_polygons = _drawn_as_polygons(dataset.annotations)
    for index, entry in enumerate(dataset.annotations):
        place = f"{location}, at annotations/{index}"
        if entry.image_id not in names or entry.category_id not in categories:
            raise GabormarkError(f"{place}: its image_id or category_id is not one that the file lists.")
        category = categories[entry.category_id]
        with at_place(place):
            drawing = _drawing(entry, category, category.id in as_polygons, len(categories) == 1)
        drawings[names[entry.image_id]].append(drawing)
    for name, drawn in drawings.items():
        draft.add(name, grouped((drawing, None) for drawing in drawn))
    draft.usual_folders = _usual_folders(dataset, location)


def _drawing(entry: _Annotation, category: _Category, as_polygon: bool, is_only_category: bool) -> Drawing:
    kind, values = category.name, entry.keypoints or []
    if len(values) % 3:
        raise ValueError(f"{len(values)} values do not make x, y, visibility triples")
    # A visibility of 0 gives no position. 1 is occluded, but has one.
    points = [point(*values[at : at + 2]) if values[at + 2] else None for at in range(0, len(values), 3)]
    if entry.iscrowd:
        return Annotation(kind)
    if len(points) == 1 and is_only_category:
        return numbered(kind, points, category.keypoints or [kind])
    if len(points) == 1:  # Some tools make each point an annotation, and each landmark a category.
        return Keypoint(kind, points[0])
    if any(points):
        return numbered(kind, points, category.keypoints or ())
    if as_polygon:
        return polygon(kind, _vertices(entry))
    if not entry.bbox:
        return Annotation(kind)
    x, y, width, height = entry.bbox
    turn = entry.attributes.get("rotation", 0) if isinstance(entry.attributes, dict) else 0
    return box(kind, point(x, y), point(x + width, y + height), float(turn))


def _vertices(annotation: _Annotation) -> list[tuple[Any, Any]]:
    match annotation.segmentation:
        case [[*values]]:
            return list(zip(values[::2], values[1::2], strict=False))
    return []


def _drawn_as_polygons(annotations: list[_Annotation]) -> set[str]:
    """Decided for a whole category, so that a box's corners never pass for a polygon's."""
    votes: Counter[str] = Counter()
    for annotation in annotations:
        votes[annotation.category_id] += 1 if len(set(map(str, _vertices(annotation)))) == 4 else -1
    return {category for category, vote in votes.items() if vote >= 0}


def _usual_folders(dataset: _Dataset, location: str) -> list[str]:
    """`person_keypoints_train.json` has its images in a folder such as ../images/train."""
    subset = posixpath.splitext(posixpath.basename(location))[0].rpartition("_")[2]
    of_subset = [f"{folder}/{subset}" for folder in (".", "images", "../images", "..")]
    usual = [".", *of_subset, "images", "../images", ".."]
    match dataset.info:
        case {"image_folder": str(exported_from)}:
            return [exported_from, *usual]
    return usual
