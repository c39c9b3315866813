"""TPS, as tpsDig writes it: points in order, in pixels from the image's bottom-left corner."""

import re

from gabormark.data.labels.annotations import PLAIN_KIND, Point, from_corner, numbered
from gabormark.data.labels.draft import Canvas, Draft
from gabormark.data.labels.formats.documents import at_place, read_text
from gabormark.errors import GabormarkError

_SPECIMEN = re.compile(r"^[ \t]*LM(3?)[ \t]*=", re.IGNORECASE | re.MULTILINE)


def read_tps(draft: Draft, location: str) -> None:
    """SCALE only says how long a pixel is, so it is not applied."""
    _, *pieces = _SPECIMEN.split("\n".join(read_text(location).splitlines()))
    if not pieces or any(pieces[::2]):
        raise GabormarkError(f"{location} is not a TPS file of 2D landmarks, where specimens start with LM=.")
    draft.usual_folders = (".", "images")
    for number, specimen in enumerate(pieces[1::2], 1):
        place = f"{location}, specimen {number}"
        count, *lines = filter(None, map(str.strip, f"{specimen}\n=".splitlines()))
        fields = {
            name.strip().upper(): value.strip() for name, _, value in (one.partition("=") for one in lines)
        }
        if not (image := fields.get("IMAGE") or fields.get("ID")):
            raise GabormarkError(f"{place} names no image. Give it a line such as IMAGE=a.jpg.")
        with at_place(place):
            points = [_point(line) for line in lines[: ["=" in line for line in lines].index(True)]]
            if len(points) != int(count):
                raise ValueError(f"LM={count} is followed by {len(points)} points")
        image = draft.add(image, [numbered(PLAIN_KIND, points)], Canvas(y_upward=True))
        if "POINTS" in fields:
            draft.note("curves and outlines are not read; tpsUtil can append curves to the landmarks", image)


def _point(line: str) -> Point | None:
    """tpsDig marks a missing landmark with negative coordinates, and writes the system's decimal mark."""
    x, y = (float(value.replace(",", ".").replace("NA", "-1")) for value in line.split())
    return None if x < 0 and y < 0 else from_corner(x, y)
