"""Label Studio's JSON export, and the pre-annotations that `export` writes for it."""

import re
from collections import defaultdict
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from gabormark.data.archive.source import STILL_EXTENSIONS
from gabormark.data.labels import annotations as draw
from gabormark.data.labels.annotations import PLAIN_KIND, Annotation, Drawing, Keypoint, Point
from gabormark.data.labels.draft import Draft, stated
from gabormark.data.labels.formats.documents import Parsed, at_place, validated
from gabormark.data.labels.grouping import grouped
from gabormark.errors import GabormarkError

_IMAGE_FILE = re.compile(rf"\.({'|'.join(STILL_EXTENSIONS)})($|\?)", re.IGNORECASE)
_OTHER_REGIONS = ("ellipse", "brush", "bitmask", "magicwand", "vector")


class _Result(Parsed):
    type: str
    id: str | None = None
    value: dict[str, Any] | None = None
    original_width: float | None = None
    original_height: float | None = None
    to_name: str | None = None
    parentID: str | None = None
    from_id: str | None = None
    to_id: str | None = None


class _Version(Parsed):
    result: list[_Result]
    was_cancelled: bool | None = False
    ground_truth: bool | None = False
    updated_at: str | None = None


class _StudioTask(Parsed):
    data: dict[str, Any]
    meta: Any = None
    annotations: list[_Version] = []  # noqa: RUF012
    predictions: list[_Version | int] = []  # noqa: RUF012


def read_label_studio(draft: Draft, document: Any, location: str) -> None:
    """A task that nobody annotated is left out. Predictions count only in a file with no annotations."""
    tasks = validated(list[_StudioTask], document if isinstance(document, list) else [document], location)
    is_annotated = any(task.annotations for task in tasks)
    metas = [task.meta for task in tasks if isinstance(task.meta, dict)]
    exported_from = dict.fromkeys(str(meta["image_folder"]) for meta in metas if "image_folder" in meta)
    draft.usual_folders = (*exported_from, ".", "images")
    for number, task in enumerate(tasks, 1):
        versions = task.annotations if is_annotated else task.predictions
        if kept := [one for one in versions if isinstance(one, _Version) and not one.was_cancelled]:
            best = max(reversed(kept), key=lambda one: (bool(one.ground_truth), one.updated_at or ""))
            if any(result.type.startswith("video") for result in best.result):
                raise GabormarkError(
                    f"{location} has Label Studio's video regions, whose frames follow its player's rate and "
                    "not the file's. Label stills, such as those of `gabormark labels pick`."
                )
            if len({result.to_name for result in best.result if result.original_width} - {None}) > 1:
                raise GabormarkError(
                    f"{location}, task {number} has regions on several images. Give each task one image."
                )
            image = _image(task, f"{location}, task {number}")
            sizes = (stated(result.original_width, result.original_height) for result in best.result)
            with at_place(f"{location}, {image}"):
                draft.add(image, _annotations(best.result), next(filter(None, sizes), None))
    if not is_annotated:
        draft.note("the file has no annotations, so its predictions are read as labels")


def _image(task: _StudioTask, place: str) -> str:
    addresses = [value for value in task.data.values() if isinstance(value, str)]
    address = task.data.get("image") or next(filter(_IMAGE_FILE.search, addresses), None)
    if not isinstance(address, str):
        raise GabormarkError(f"{place}: its data names no image.")
    if "/data/local-files/" in address:  # The path starts at its document root, which the file does not name.
        return "/" + parse_qs(urlsplit(address).query).get("d", [""])[0].lstrip("/")
    return unquote(urlsplit(address).path) if address.startswith(("http:", "https:", "/data/")) else address


def _annotations(results: list[_Result]) -> list[Annotation]:
    regions = defaultdict(list)  # A region's position and its label may be two results with one id.
    for index, result in enumerate(results):
        if result.value:
            regions[result.id or str(index)].append(result)
    drawings = {key: drawing for key, parts in regions.items() if (drawing := _drawing(parts))}
    keypoints = {key for key, drawing in drawings.items() if isinstance(drawing, Keypoint)}
    relations = [(result.from_id, result.to_id) for result in results if result.type == "relation"]
    both_ways = relations + [pair[::-1] for pair in relations]
    parents = {one: other for one, other in both_ways if one in keypoints and other not in keypoints}
    parents |= {key: parts[0].parentID for key, parts in regions.items() if parts[0].parentID}
    own_ties = {key: key for key in drawings if key not in keypoints or key in parents.values()}
    ties = own_ties | {key: parents[key] for key in keypoints if key in parents}
    return grouped((drawing, ties.get(key)) for key, drawing in drawings.items())


def _drawing(parts: list[_Result]) -> Drawing | None:
    """None for a result that is no region, such as a choice."""
    value = {name: item for part in parts for name, item in (part.value or {}).items()}
    labels = [label for name, item in value.items() if name.endswith("labels") for label in item]
    label = str(labels[0]) if labels else PLAIN_KIND
    drawn = next((part for part in parts if part.type != "labels" and part.original_width), parts[0])

    def pixel(x: float, y: float) -> Point:
        if not (drawn.original_width and drawn.original_height):
            raise KeyError("original_width or original_height")
        return draw.from_corner(float(x) / 100 * drawn.original_width, float(y) / 100 * drawn.original_height)

    match tool := drawn.type.removesuffix("labels"):
        case "keypoint":
            return Keypoint(label, pixel(value["x"], value["y"]))
        case "polygon":
            return draw.polygon(label, [pixel(*vertex) for vertex in value["points"]])
        case "rectangle":
            x, y, width, height = (float(value[name]) for name in ("x", "y", "width", "height"))
            first, last = pixel(x, y), pixel(x + width, y + height)
            return draw.box(label, first, last, float(value.get("rotation") or 0), pivot=first)
    return draw.unusable(label, tool) if labels or tool in _OTHER_REGIONS else None
