"""CVAT's XML for images, version 1.1."""

from xml.etree.ElementTree import Element

from gabormark.data import storage
from gabormark.data.labels.draft import Draft, Point, box, named, numbered, outline, point, unusable
from gabormark.data.labels.formats.documents import reading
from gabormark.data.labels.formats.loose import Sketch
from gabormark.errors import GabormarkError


def read_cvat(root: Element, location: str) -> Draft:
    if root.find("track") is not None:
        raise GabormarkError(
            f"{location} holds video tracks. Export as 'CVAT for images 1.1', with the images."
        )
    images = root.findall("image")
    subsets = sorted({image.get("subset", "") for image in images})
    draft = Draft(storage.parent(location), (".", "images"))
    # A label that ever holds several points in one element is an object; otherwise it is a landmark.
    objects = {item.get("label") for item in root.iterfind("image/points") if ";" in item.get("points", "")}
    for image in images:
        with reading(f"{location}, image {image.get('name', image.get('id'))}"):
            sketch = Sketch()
            for element in image:
                _draw(sketch, element, element.get("label") in objects)
            name = image.attrib["name"]
            draft.add(f"{image.get('subset')}/{name}" if any(subsets) else name, sketch.shapes())
    return draft


def _draw(sketch: Sketch, element: Element, is_object: bool) -> None:
    label, group = element.get("label", ""), element.get("group_id")
    group = None if group == "0" else group
    match element.tag:
        case "skeleton":
            sketch.add_shape(
                named(label, [(part.attrib["label"], _place(part)) for part in element.findall("points")])
            )
        case "points" if is_object:
            sketch.add_shape(numbered(label, _vertices(element)))
        case "points":
            sketch.add_point(label, _place(element), group)
        case "polygon":
            sketch.add_shape(outline(label, _vertices(element)), group)
        case "box":
            first, opposite = (
                point(element.attrib[f"x{end}"], element.attrib[f"y{end}"]) for end in ("tl", "br")
            )
            sketch.add_shape(box(label, first, opposite, float(element.get("rotation", 0))), group)
        case tool if tool != "tag":
            sketch.add_shape(unusable(label, tool), group)


def _place(element: Element) -> Point | None:
    return None if element.get("outside") == "1" else _vertices(element)[0]


def _vertices(element: Element) -> list[Point]:
    return [point(*pair.split(",")) for pair in element.attrib["points"].split(";")]
