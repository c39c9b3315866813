"""The VGG Image Annotator 1 and 2: its JSON, its projects and its CSV. It counts from the image's corner."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import pydantic_core

from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import PLAIN_KIND, Drawing, Keypoint, from_corner
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import Parsed, at_place, validated
from gabormark.data.labels.grouping import grouped

# Users name a region's attributes. The first of these that it has is its label, or else its first.
_LABEL_ATTRIBUTES = ("label", "landmark", "keypoint", "class", "kind", "category", "type", "name")


class _Region(Parsed):
    shape_attributes: dict[str, Any]
    region_attributes: dict[str, Any] = {}  # noqa: RUF012


class _ViaImage(Parsed):
    filename: str
    regions: list[_Region | None] | dict[str, _Region] = []  # noqa: RUF012


def is_via(document: Any) -> bool:
    first = next(iter(document.values() if isinstance(document, dict) else document), None)
    return "_via_img_metadata" in document or (
        isinstance(first, dict) and {"filename", "regions"} <= set(first)
    )


def read_via(draft: Draft, document: Any, location: str) -> None:
    images = document.get("_via_img_metadata", document) if isinstance(document, dict) else document
    listed = list(images.values()) if isinstance(images, dict) else images
    draft.usual_folders = (".", "images")
    for image in validated(list[_ViaImage], listed, location):
        regions = image.regions.values() if isinstance(image.regions, dict) else image.regions
        with at_place(f"{location}, {image.filename}"):
            draft.add(image.filename, grouped((_drawing(region), None) for region in regions if region))


def read_via_rows(
    draft: Draft, rows: Iterable[tuple[int, list[str]]], header: list[str], location: str
) -> None:
    """A row is a region, with JSON in two of its cells. An image with none has one row of empty objects."""
    regions = defaultdict(list)
    for line, cells in rows:
        row = dict(zip(header, cells, strict=False))
        if "." not in row["filename"]:
            draft.faults.append(
                f"line {line}: '{row['filename']}' is not an image's file name. Remove the row"
            )
            continue
        with at_place(f"{location}, line {line}"):
            shape, attributes = (
                pydantic_core.from_json(row[name] or "{}")
                for name in ("region_shape_attributes", "region_attributes")
            )
            region = {"shape_attributes": shape, "region_attributes": attributes}
            regions[row["filename"]].append(region if shape else None)
    read_via(draft, [{"filename": name, "regions": each} for name, each in regions.items()], location)


def _drawing(region: _Region) -> Drawing:
    shape, label = region.shape_attributes, _label(region.region_attributes)
    match shape["name"]:
        case "point":
            return Keypoint(label, from_corner(shape["cx"], shape["cy"]))
        case "rect":
            x, y, width, height = (float(shape[name]) for name in ("x", "y", "width", "height"))
            return draw.box(label, from_corner(x, y), from_corner(x + width, y + height))
        case "polygon" | "polyline":
            xs, ys = shape["all_points_x"], shape["all_points_y"]
            vertices = [from_corner(*vertex) for vertex in zip(xs, ys, strict=True)]
            if shape["name"] == "polygon" or vertices[:1] == vertices[-1:]:
                return draw.polygon(label, vertices)
    return draw.unusable(label, str(shape["name"]))


def _label(attributes: dict[str, Any]) -> str:
    """A checkbox's value is a mapping of the options that are ticked."""
    values = {
        name.lower(): " ".join(filter(value.get, value)) if isinstance(value, dict) else str(value).strip()
        for name, value in attributes.items()
        if value is not None
    }
    return next(filter(None, (*map(values.get, _LABEL_ATTRIBUTES), *values.values())), PLAIN_KIND)
