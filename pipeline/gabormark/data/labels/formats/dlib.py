"""dlib's XML, as imglab writes it."""

from xml.etree.ElementTree import Element

from gabormark.data import storage
from gabormark.data.labels.draft import PLAIN_KIND, Draft, Shape, box, named, point
from gabormark.data.labels.formats.documents import reading


def read_dlib(root: Element, location: str) -> Draft:
    draft = Draft(storage.parent(location))
    for image in root.iterfind("images/image"):
        with reading(f"{location}, image {image.get('file')}"):
            draft.add(image.attrib["file"], map(_shape, image.iterfind("box")))
    return draft


def _shape(element: Element) -> Shape:
    kind = element.findtext("label", "").strip() or PLAIN_KIND
    if element.get("ignore") == "1":
        return Shape(kind, {})
    if parts := [part.attrib for part in element.iterfind("part")]:
        return named(kind, [(part["name"], point(part["x"], part["y"])) for part in parts])
    left, top, width, height = (float(element.attrib[name]) for name in ("left", "top", "width", "height"))
    # The width counts both the first and the last pixel.
    return box(kind, point(left, top), point(left + width - 1, top + height - 1))
