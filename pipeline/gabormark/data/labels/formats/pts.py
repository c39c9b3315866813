"""Folders of .pts files: an object a file, beside an image of the same name, counted from 1."""

import math
import posixpath
import re

from gabormark.data import storage
from gabormark.data.labels.draft import PLAIN_KIND, Draft, Point, numbered, point
from gabormark.data.labels.formats.documents import as_text, read_limited, reading
from gabormark.data.labels.images import StillsByStem
from gabormark.errors import GabormarkError


def read_pts(folder: str, files: list[str], images: str | None) -> Draft:
    """`files` are relative to the folder. A second object in a.jpg goes in a file such as a_2.pts."""
    stills = StillsByStem(images or folder)
    draft = Draft(folder)
    for file in files:
        location = storage.join(folder, file)
        stem = posixpath.splitext(file)[0]
        image = stills.find(stem) or stills.find(re.sub(r"_\d+$", "", stem)) or f"{stem}.jpg"
        points = _points(as_text(read_limited(location), location), location)
        draft.add(image, [numbered(PLAIN_KIND, points)] if points else [])
    return draft


def _points(text: str, location: str) -> list[Point | None]:
    layout = re.search(r"n_points:\s*(\d+)\s*\{([^}]*)\}", text)
    if not layout:
        raise GabormarkError(
            f"{location} is not a .pts file: it needs 'n_points:', then the points in braces."
        )
    with reading(location):
        pairs = [tuple(map(float, line.split())) for line in layout[2].splitlines() if line.strip()]
        points = [None if math.isnan(x) or (x, y) == (-1, -1) else point(x - 1, y - 1) for x, y in pairs]
    if len(points) != int(layout[1]):
        raise GabormarkError(f"{location} says that it has {layout[1]} points, but has {len(points)}.")
    return points
