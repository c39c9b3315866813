"""dlib's XML, as imglab writes it."""

from xml.etree.ElementTree import Element

from gabormark.data.labels.annotations import (
    PLAIN_KIND,
    Annotation,
    box,
    from_corner,
    named,
    point,
    without_points,
)
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import at_place


def read_dlib(draft: Draft, root: Element, location: str) -> None:
    for image in root.iterfind("images/image"):
        with at_place(f"{location}, image {image.get('file')}"):
            draft.add(image.attrib["file"], map(_annotation, image.iterfind("box")))


def _annotation(element: Element) -> Annotation:
    kind = element.findtext("label", "").strip() or PLAIN_KIND
    if element.get("ignore") == "1":
        return without_points(kind)
    if parts := [part.attrib for part in element.iterfind("part")]:
        return named(kind, [(part["name"], point(part["x"], part["y"])) for part in parts])
    left, top, width, height = (float(element.attrib[name]) for name in ("left", "top", "width", "height"))
    # Parts are the indices of pixels. A box covers whole pixels, so its edges run between them.
    return box(kind, from_corner(left, top), from_corner(left + width, top + height))
