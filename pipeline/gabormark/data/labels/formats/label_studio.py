"""Label Studio's JSON export, and the pre-annotations that `export` writes for it."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from gabormark.data import storage
from gabormark.data.labels.draft import PLAIN_KIND, Draft, Shape, box, from_fractions, outline, unusable
from gabormark.data.labels.formats.documents import Record, reading, validated
from gabormark.data.labels.formats.loose import Sketch
from gabormark.errors import GabormarkError

_IMAGE_FILE = re.compile(r"\.(jpe?g|png|tiff?|webp|bmp|pgm)($|\?)", re.IGNORECASE)


class _Result(Record):
    type: str
    id: str | None = None
    value: dict[str, Any] | None = None
    original_width: float | None = None
    original_height: float | None = None
    parentID: str | None = None
    from_id: str | None = None
    to_id: str | None = None


class _Annotation(Record):
    result: list[_Result]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _Task(Record):
    data: dict[str, Any]
    annotations: list[_Annotation] = []  # noqa: RUF012
    predictions: list[_Annotation | int] = []  # noqa: RUF012


def read_label_studio(document: list[Any], location: str) -> Draft:
    """A task that nobody annotated is left out. Predictions count only in a file with no annotations."""
    if document and isinstance(document[0], dict) and "annotation_id" in document[0]:
        raise GabormarkError(f"{location} is Label Studio's JSON-MIN, which loses groups. Export as JSON.")
    tasks = validated(list[_Task], document, location)
    annotated = any(task.annotations for task in tasks)
    draft = Draft(storage.parent(location), (".", "images"))
    for index, task in enumerate(tasks):
        versions = task.annotations if annotated else task.predictions
        kept = [
            version for version in versions if isinstance(version, _Annotation) and not version.was_cancelled
        ]
        if kept:
            best = max(
                reversed(kept), key=lambda version: (bool(version.ground_truth), version.updated_at or "")
            )
            image = _image(task, f"{location}, task {index + 1}")
            with reading(f"{location}, {image}"):
                draft.add(image, _shapes(best.result))
    if not annotated:
        draft.notes.append("the file has no annotations, so its predictions are read as labels")
    return draft


def _image(task: _Task, place: str) -> str:
    addresses = [value for value in task.data.values() if isinstance(value, str)]
    address = task.data.get("image") or next(filter(_IMAGE_FILE.search, addresses), None)
    if not isinstance(address, str):
        raise GabormarkError(f"{place}: its data names no image.")
    if "/data/local-files/" in address:
        return "/" + parse_qs(urlsplit(address).query).get("d", [""])[0].lstrip("/")
    return unquote(urlsplit(address).path) if address.startswith(("http:", "https:", "/data/")) else address


def _shapes(results: list[_Result]) -> list[Shape]:
    regions = defaultdict(list)  # a region's place and its label may be two results with one id
    for index, result in enumerate(results):
        if result.value:
            regions[result.id or str(index)].append(result)
    points = {
        key for key, parts in regions.items() if any(part.type.startswith("keypoint") for part in parts)
    }
    parents = _related_outlines(results, points)
    parents |= {key: parts[0].parentID for key, parts in regions.items() if parts[0].parentID}
    sketch = Sketch()
    for key, parts in regions.items():
        parent = parents.get(key, key if key in parents.values() else None)
        _draw(sketch, parts, parent if key in points else key)
    return sketch.shapes()


def _related_outlines(results: list[_Result], points: set[str]) -> dict[str, str | None]:
    """For each point with a relation to a box or polygon, that region."""
    ends = [(result.from_id, result.to_id) for result in results if result.type == "relation"]
    both_ways = ends + [pair[::-1] for pair in ends]
    return {one: other for one, other in both_ways if one and one in points and other not in points}


def _draw(sketch: Sketch, parts: list[_Result], group: str | None) -> None:
    value = {name: item for part in parts for name, item in (part.value or {}).items()}
    labels = [label for name, item in value.items() if name.endswith("labels") for label in item]
    label = str(labels[0]) if labels else PLAIN_KIND
    drawn = next((part for part in parts if part.type != "labels" and part.original_width), parts[0])
    tool = drawn.type.removesuffix("labels")
    if tool in ("keypoint", "polygon", "rectangle") and not (drawn.original_width and drawn.original_height):
        raise KeyError("original_width or original_height")

    def pixel(x: float, y: float) -> tuple[float, float]:
        return from_fractions(
            float(x) / 100, float(y) / 100, (drawn.original_width or 0, drawn.original_height or 0)
        )

    if tool == "keypoint":
        sketch.add_point(label, pixel(value["x"], value["y"]), group)
    elif tool == "polygon":
        sketch.add_shape(outline(label, [pixel(*vertex) for vertex in value["points"]]), group)
    elif tool == "rectangle":
        x, y, width, height = (float(value[name]) for name in ("x", "y", "width", "height"))
        first, opposite = pixel(x, y), pixel(x + width, y + height)
        sketch.add_shape(box(label, first, opposite, float(value.get("rotation") or 0), pivot=first), group)
    elif labels:
        sketch.add_shape(unusable(label, tool), group)
