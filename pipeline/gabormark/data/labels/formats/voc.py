"""Pascal VOC: one XML file an image, with the turned boxes and polygons that tools have added to it.

The challenge counted pixels from 1, but the tools that write it today count from the image's corner.
"""

import math
import posixpath
import re
from xml.etree.ElementTree import Element

from gabormark.data import storage
from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import PLAIN_KIND, Annotation, from_corner
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.documents import at_place
from gabormark.data.labels.images import tidy

_IMAGE_FOLDERS = ("JPEGImages", "images")
_LABELS_FOLDER = re.compile(r"(?<![^/])(annotations?|xmls?|labels)(?=/)", re.IGNORECASE)
_OTHER_SHAPES = ("keypoints", "keypoint", "points", "point", "line", "circle", "segm", "segmentation")


def read_voc(draft: Draft, root: Element, location: str) -> None:
    """The file may lie deeper than the draft's folder."""
    draft.usual_folders = (".", *_IMAGE_FOLDERS, *(f"../{folder}" for folder in _IMAGE_FOLDERS), "..")
    file = location.removeprefix(draft.folder).lstrip("/")
    for moved in {_LABELS_FOLDER.sub(folder, file) for folder in _IMAGE_FOLDERS} - {file}:
        if storage.exists(storage.parent(storage.join(draft.folder, moved))):
            file = moved
    written = root.findtext("filename", "").strip()
    with at_place(location):
        objects = [_annotation(one) for one in root.iterfind("object") if one.findtext("deleted") != "1"]
    canvas = stated(root.findtext("size/width"), root.findtext("size/height"))
    canvas = canvas or stated(root.findtext("imagesize/ncols"), root.findtext("imagesize/nrows"))
    draft.add(draft.image_of(file, written and posixpath.basename(tidy(written))), objects, canvas)


def _annotation(element: Element) -> Annotation:
    kind = element.findtext("name", "").strip() or PLAIN_KIND
    if (turned := element.find("robndbox")) is not None:
        x, y, width, height, angle = _numbers(turned, "cx", "cy", "w", "h", "angle")
        first, last = (from_corner(x + side * width / 2, y + side * height / 2) for side in (-1, 1))
        # Its angles run from 0 to a half turn, so a slight tilt anticlockwise would stand upside down.
        return draw.box(kind, first, last, (math.degrees(angle) + 90) % 180 - 90)
    for outline in (*element.iterfind("polygon"), *element.iterfind("bndbox")):
        xs, ys = (
            [one.text for one in outline.iter() if re.fullmatch(rf"{axis}\d*", one.tag)] for axis in "xy"
        )
        if len(xs) > 2 or outline.tag == "polygon":
            return draw.polygon(kind, [from_corner(*vertex) for vertex in zip(xs, ys, strict=True)])
    corners = []
    if (upright := element.find("bndbox")) is not None:
        corners = [from_corner(*_numbers(upright, f"x{end}", f"y{end}")) for end in ("min", "max")]
    other = next((one.tag for one in element if one.tag in _OTHER_SHAPES), None)
    if other or not corners:
        return draw.unusable(kind, other or "none", corners)
    turn = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT's
    return draw.box(kind, corners[0], corners[1], float(turn or 0))


def _numbers(element: Element, *names: str) -> list[float]:
    values = {child.tag: child.text or "" for child in element}
    return [float(values[name]) for name in names]
