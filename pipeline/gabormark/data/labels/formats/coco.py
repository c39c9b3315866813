"""COCO JSON: keypoints, or else four-cornered polygons, or else boxes.

Boxes and polygons count from the image's corner. Keypoints are the indices of pixels, except from
the editors that write them as they write their boxes.
"""

import posixpath
from collections.abc import Callable
from typing import Any

from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import Annotation, Drawing, Keypoint, Point, from_corner
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.documents import Parsed, at_place, validated
from gabormark.data.labels.grouping import grouped
from gabormark.errors import GabormarkError


class _Category(Parsed):
    id: str
    name: str
    keypoints: list[str] | None = None


class _Image(Parsed):
    id: str
    file_name: str
    width: Any = None
    height: Any = None


class _Annotation(Parsed):
    image_id: str
    category_id: str
    keypoints: list[float | None] | None = None
    segmentation: Any = None
    bbox: list[float] | None = None
    iscrowd: bool | None = False
    attributes: Any = None


class _Dataset(Parsed):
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
    draft.usual_folders = _usual_folders(dataset, location)
    drawings: dict[str, list[Drawing]] = {image.id: [] for image in dataset.images}
    keypoint = from_corner if _counts_from_corner(dataset) else draw.point
    has_one_category = len({entry.category_id for entry in dataset.annotations}) == 1
    for index, entry in enumerate(dataset.annotations):
        place = f"{location}, at annotations/{index}"
        if entry.image_id not in names or entry.category_id not in categories:
            raise GabormarkError(f"{place}: its image_id or category_id is not one that the file lists.")
        with at_place(place):
            drawing = _drawing(entry, categories[entry.category_id], keypoint, has_one_category)
        drawings[entry.image_id].append(drawing)
    for image in dataset.images:
        annotations = grouped((drawing, None) for drawing in drawings.pop(image.id, ()))
        draft.add(image.file_name, annotations, stated(image.width, image.height))


def _counts_from_corner(dataset: _Dataset) -> bool:
    """CVAT gives itself away by an attribute, and the others by their names."""
    attributes = (entry.attributes for entry in dataset.annotations if isinstance(entry.attributes, dict))
    is_named = any(editor in str(dataset.info).lower() for editor in ("roboflow", "label studio"))
    return is_named or any("occluded" in each for each in attributes)


def _drawing(
    entry: _Annotation, category: _Category, keypoint: Callable[..., Point], is_only_category: bool
) -> Drawing:
    kind, values = category.name, entry.keypoints or []
    if len(values) % 3:
        raise ValueError(f"{len(values)} values do not make x, y, visibility triples")
    # A visibility of 0 gives no position. 1 is occluded, but has one.
    points = [keypoint(*values[at : at + 2]) if values[at + 2] else None for at in range(0, len(values), 3)]
    if entry.iscrowd:
        return draw.without_points(kind)
    if len(points) == 1 and is_only_category:
        return draw.numbered(kind, points, category.keypoints or [kind])
    if len(points) == 1:  # Some tools make each point an annotation, and each landmark a category.
        return Keypoint(kind, points[0])
    if any(points):
        return draw.numbered(kind, points, category.keypoints or ())
    return draw.without_points(kind) if points else _outline(entry, kind)


def _outline(entry: _Annotation, kind: str) -> Annotation:
    """Only an object with no segmentation is its box."""
    corners = []
    if entry.bbox:
        if len(entry.bbox) != 4:
            raise ValueError(f"a bbox has {len(entry.bbox)} values, not x, y, width and height")
        x, y, width, height = entry.bbox
        corners = [from_corner(x, y), from_corner(x + width, y + height)]
    match entry.segmentation:
        case None | [] | [[]] | "":
            turn = entry.attributes.get("rotation", 0) if isinstance(entry.attributes, dict) else 0
            return (
                draw.box(kind, corners[0], corners[1], float(turn)) if corners else draw.without_points(kind)
            )
        case [[[_, _], *_] as pairs] | ([[_, _], *_] as pairs):
            return draw.polygon(kind, [from_corner(*pair) for pair in pairs])
        case [[*values]] | ([int() | float(), *_] as values):
            pairs = zip(values[::2], values[1::2], strict=True)
            return draw.polygon(kind, [from_corner(*pair) for pair in pairs])
    return draw.unusable(
        kind, "mask" if isinstance(entry.segmentation, dict) else "several polygons", corners
    )


def _usual_folders(dataset: _Dataset, location: str) -> list[str]:
    """`person_keypoints_train.json` has its images in a folder such as ../images/train."""
    subset = posixpath.splitext(posixpath.basename(location))[0].rpartition("_")[2]
    of_subset = [f"{folder}/{subset}" for folder in (".", "images", "../images", "..")]
    usual = [".", *of_subset, "images", "../images", ".."]
    match dataset.info:
        case {"image_folder": str(exported_from)}:
            return [exported_from, *usual]
    return usual
