"""Folders of .pts files: an object a file, beside an image of the same name, counted from 1."""

import math
import posixpath
import re

from gabormark.data import storage
from gabormark.data.labels.annotations import PLAIN_KIND, Point, numbered, point
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.documents import at_place, read_text
from gabormark.errors import GabormarkError


def read_pts(draft: Draft, files: list[str]) -> None:
    """`files` start from the draft's folder. A second object in a.jpg goes in a file such as a_2.pts."""
    for file in files:
        stem, points = posixpath.splitext(file)[0], _points(storage.join(draft.folder, file))
        image = next(filter(draft.has_image, (stem, re.sub(r"_\d+$", "", stem))), f"{stem}.jpg")
        draft.add(image, [numbered(PLAIN_KIND, points)] if points else [])


def _points(location: str) -> list[Point | None]:
    layout = re.search(r"n_points:\s*(\d+)\s*\{([^}]*)\}", read_text(location))
    if not layout:
        raise GabormarkError(f"{location} is not a .pts file: it needs 'n_points:', then points in braces.")
    with at_place(location):
        pairs = [tuple(map(float, line.split())) for line in layout[2].splitlines() if line.strip()]
        points = [None if math.isnan(x) or (x, y) == (-1, -1) else point(x - 1, y - 1) for x, y in pairs]
    if len(points) != int(layout[1]):
        raise GabormarkError(f"{location} says that it has {layout[1]} points, but has {len(points)}.")
    return points
