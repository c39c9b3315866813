"""YOLO: a text file of fractions for each image, with boxes, oriented boxes, polygons or keypoints."""

import posixpath
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from gabormark.data import storage
from gabormark.data.labels.annotations import Annotation, box, from_corner, numbered, polygon, without_points
from gabormark.data.labels.draft import Canvas, Draft
from gabormark.data.labels.formats.documents import at_place, read_text
from gabormark.data.labels.formats.yolo_layout import DataYaml, YoloSplit, swap_folder
from gabormark.data.labels.images import READERS, stem_of

_PLAUSIBLE_FRACTION = 2.0


def read_yolo(draft: Draft, split: YoloSplit) -> None:
    draft.folder = split.root
    with ThreadPoolExecutor(READERS) as threads:
        texts = dict(zip(split.files, threads.map(read_text, split.files), strict=True))
        folders = {posixpath.dirname(file) for file in split.files}
        apart = {folder: swap_folder(folder, "labels", "images") for folder in folders}
        has_images = dict(zip(apart, threads.map(storage.exists, apart.values()), strict=True))
    labelled = set()
    for file, text in texts.items():
        folder, stem = posixpath.split(posixpath.splitext(file)[0])
        image = storage.join(apart[folder] if has_images[folder] or draft.images else folder, stem)
        labelled.add(image.casefold())
        annotations = _annotations(text, file, split.dataset)
        draft.add(image.removeprefix(f"{split.root}/"), annotations, Canvas(in_fractions=True))
    for still in split.stills:
        if storage.join(posixpath.dirname(still), stem_of(still)).casefold() not in labelled:
            draft.note(
                "an image with no .txt file is left out. If it is a background, give it an empty one",
                still.removeprefix(f"{split.root}/"),
            )


def _annotations(text: str, location: str, dataset: DataYaml) -> Iterator[Annotation]:
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip():
            with at_place(f"{location}, line {number}"):
                # A comma between digits is the decimal mark of the system that wrote it.
                yield _annotation(
                    [float(value) for value in re.sub(r"(?<=\d),(?=\d)", ".", line).split()], dataset
                )


def _annotation(row: list[float], dataset: DataYaml) -> Annotation:
    kind, values = dataset.kind(row[0]), row[1:]
    if max(values[:4], default=0) > _PLAUSIBLE_FRACTION:
        raise ValueError("they must be fractions of the image's size, not pixels")
    if len(values) == 4:
        x, y, width, height = values
        first, last = (from_corner(x + side * width / 2, y + side * height / 2) for side in (-1, 1))
        # In a data set of keypoints, a box alone is an object that lacks them.
        return without_points(kind) if dataset.kpt_shape else box(kind, first, last)
    shape = dataset.kpt_shape or _evident_shape(values)
    if not shape and (len(values) % 2 or len(values) < 6):
        raise ValueError(
            f"{len(row)} values are no box and no polygon. Keypoints need kpt_shape in data.yaml"
        )
    if not shape:
        return polygon(kind, map(from_corner, values[::2], values[1::2], strict=True))
    count, depth = shape
    if len(values) != 4 + count * depth or depth not in (2, 3):
        raise ValueError(f"{len(row)} values do not fit a class, a box and kpt_shape {count}, {depth}")
    keypoints = [values[at : at + depth] for at in range(4, len(values), depth)]
    points = [from_corner(x, y) if _is_placed(x, y, *flag) else None for x, y, *flag in keypoints]
    return numbered(kind, points, dataset.kpt_names.get(str(int(row[0]))) or dataset.kpt_names.get(kind, ()))


def _evident_shape(values: list[float]) -> tuple[int, int] | None:
    """Keypoints that no data.yaml declares show by their flags of visibility, as Label Studio writes them."""
    flags = values[6::3]
    is_evident = len(values) % 3 == 1 and set(flags) <= {0, 1, 2} and (2 in flags or len(flags) > 2)
    return (len(flags), 3) if is_evident else None


def _is_placed(x: float, y: float, visibility: float | None = None) -> bool:
    return min(x, y) >= 0 and (x, y) != (0, 0) if visibility is None else visibility > 0
