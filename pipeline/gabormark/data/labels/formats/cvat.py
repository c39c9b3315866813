"""CVAT's XML for images, version 1.1."""

import posixpath
from xml.etree.ElementTree import Element

from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import Drawing, Keypoint, Point, point
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import at_place
from gabormark.data.labels.grouping import grouped
from gabormark.errors import GabormarkError


def read_cvat(draft: Draft, root: Element, location: str) -> None:
    if root.find("track") is not None:
        raise GabormarkError(f"{location} holds video tracks. Export as 'CVAT for images 1.1', with images.")
    draft.usual_folders = (".", "images")
    # A label that ever holds several points in one element is a kind; otherwise it is a landmark.
    kinds = {item.get("label") for item in root.iterfind("image/points") if ";" in item.get("points", "")}
    for image in root.iterfind("image"):
        with at_place(f"{location}, image {image.get('name', image.get('id'))}"):
            name = posixpath.join(image.get("subset", ""), image.attrib["name"])
            drawn = [element for element in image if element.tag != "tag"]
            draft.add(name, grouped((_drawing(one, one.get("label") in kinds), _tie(one)) for one in drawn))


def _tie(element: Element) -> str | None:
    return None if element.get("group_id") == "0" else element.get("group_id")


def _drawing(element: Element, is_kind: bool) -> Drawing:
    label = element.get("label", "")
    match element.tag:
        case "skeleton":
            return draw.named(
                label, [(one.attrib["label"], _position(one)) for one in element.iter("points")]
            )
        case "points":
            return (
                draw.numbered(label, _vertices(element)) if is_kind else Keypoint(label, _position(element))
            )
        case "polygon":
            return draw.polygon(label, _vertices(element))
        case "box":
            first, last = (point(element.attrib[f"x{at}"], element.attrib[f"y{at}"]) for at in ("tl", "br"))
            return draw.box(label, first, last, float(element.get("rotation", 0)))
    return draw.unusable(label, element.tag)


def _position(element: Element) -> Point | None:
    return None if element.get("outside") == "1" else _vertices(element)[0]


def _vertices(element: Element) -> list[Point]:
    return [point(*pair.split(",")) for pair in element.attrib["points"].split(";")]
