"""Writing labels as our CSV."""

import csv
import re
from collections.abc import Iterator
from types import SimpleNamespace

import numpy as np

from gabormark.data.labels.records import LabelledImage, LabelSet, default_group, split_frame


def labels_csv(labels: LabelSet) -> bytes:
    """The long form, under the images' names. Optional columns appear only where they say something."""
    columns = ["image", "landmark", "x", "y"]
    if any(split_frame(image.name)[1] is not None for image in labels.images):
        columns.insert(1, "frame")
    if any(len(image.points) > 1 for image in labels.images):
        columns.append("object")
    if any(image.group != default_group(image.name) for image in labels.images):
        columns.append("group")
    lines: list[str] = []
    # A cell with a carriage return is quoted only while that is part of the line's end.
    writer = csv.DictWriter(SimpleNamespace(write=lines.append), columns, extrasaction="ignore")
    writer.writeheader()
    for image in labels.images:
        writer.writerows(_rows(image, labels.landmarks))
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines).encode()


def _rows(image: LabelledImage, landmarks: tuple[str, ...]) -> Iterator[dict[str, object]]:
    file, frame = split_frame(image.name)
    row: dict[str, object] = {"image": _guarded(file), "frame": frame, "group": _guarded(image.group)}
    if not len(image.points):
        yield row
    for number, points in enumerate(image.points, 1):
        for landmark, place in zip(landmarks, points, strict=True):
            x, y = ("" if np.isnan(value) else np.format_float_positional(value, trim="-") for value in place)
            yield {**row, "landmark": _guarded(landmark), "x": x, "y": y, "object": number}


def _guarded(name: str) -> str:
    """An apostrophe keeps a leading space, and keeps a spreadsheet from running a name as a formula."""
    return f"'{name}" if re.match(r"'*[=+@\s-]", name) else name
