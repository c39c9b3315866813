"""Writing labels as our CSV."""

import csv
import io
import re
from collections.abc import Iterator

import numpy as np

from gabormark.data.labels.records import LabelledImage, LabelSet


def labels_csv(labels: LabelSet) -> bytes:
    """The long form, under the images' names. `object` and `group` appear only where they say something."""
    columns = ["image", "landmark", "x", "y"]
    if any(len(image.points) > 1 for image in labels.images):
        columns.append("object")
    if any(image.group != image.name for image in labels.images):
        columns.append("group")
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, extrasaction="ignore", lineterminator="\n")
    writer.writeheader()
    for image in labels.images:
        writer.writerows(_rows(image, labels.landmarks))
    return text.getvalue().encode()


def _rows(image: LabelledImage, landmarks: tuple[str, ...]) -> Iterator[dict[str, object]]:
    row: dict[str, object] = {"image": _guarded(image.name), "group": _guarded(image.group)}
    if not len(image.points):
        yield row
    for number, points in enumerate(image.points, 1):
        for landmark, place in zip(landmarks, points, strict=True):
            x, y = ("" if np.isnan(value) else np.format_float_positional(value, trim="-") for value in place)
            yield {**row, "landmark": _guarded(landmark), "x": x, "y": y, "object": number}


def _guarded(name: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula. The reader takes it off."""
    return f"'{name}" if re.match(r"'*[=+@-]", name) else name
