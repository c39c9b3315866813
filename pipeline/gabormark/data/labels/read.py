"""Reading labels in any of the formats, which is told from the file's content."""

import posixpath
from dataclasses import dataclass
from os import PathLike, fspath

from gabormark.data import storage
from gabormark.data.labels.assemble import assemble
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.coco import read_coco
from gabormark.data.labels.formats.cvat import read_cvat
from gabormark.data.labels.formats.dlib import read_dlib
from gabormark.data.labels.formats.documents import as_json, as_text, as_xml, read_limited
from gabormark.data.labels.formats.label_studio import read_label_studio
from gabormark.data.labels.formats.labelme import read_labelme
from gabormark.data.labels.formats.pts import read_pts
from gabormark.data.labels.formats.table import read_table
from gabormark.data.labels.formats.yolo import read_yolo
from gabormark.data.labels.images import files_in
from gabormark.data.labels.records import LabelSet
from gabormark.errors import GabormarkError

_FORMATS = "CSV, COCO, CVAT, Label Studio, LabelMe, YOLO, dlib, .pts and DeepLabCut"
_YAML, _TABLE = (".yaml", ".yml"), (".csv", ".tsv")
_YOLO_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_PACKED = {
    ".zip": "Unzip it first",
    ".xlsx": "Save it as CSV",
    ".xls": "Save it as CSV",
    ".ods": "Save it as CSV",
    ".h5": "Use the CSV file beside it",
}


@dataclass(frozen=True)
class Reading:
    """Labels, what stands in the way of using them, and what is merely worth knowing."""

    labels: LabelSet
    faults: tuple[str, ...]
    notes: tuple[str, ...]


def read_labels(
    location: str | PathLike[str],
    *,
    images: str | None = None,
    kind: str | None = None,
    held_out: bool = False,
) -> LabelSet:
    """Read a label file, or a folder of them.

    `images` is the folder that the images' names start from. `kind` picks one of several kinds of
    object. `held_out` picks the validation split where a data set declares its splits.
    """
    reading = read_leniently(location, images=images, kind=kind, held_out=held_out)
    if reading.faults:
        others = len(reading.faults) - 1
        more = f" `gabormark labels check` lists {others} more." if others else ""
        raise GabormarkError(f"{fspath(location)}, {reading.faults[0]}.{more}")
    return reading.labels


def read_leniently(
    location: str | PathLike[str],
    *,
    images: str | None = None,
    kind: str | None = None,
    held_out: bool = False,
) -> Reading:
    """As `read_labels`, but faults in single rows and objects are collected instead of raised."""
    location = storage.absolute(fspath(location))
    images = storage.absolute(fspath(images)) if images else None
    if _is_file(location):
        draft = _read_file(location, storage.parent(location), images, held_out)
    else:
        draft = _read_folder(location, images, held_out)
    labels = assemble(draft, location, images=images, kind=kind)
    return Reading(labels, tuple(draft.faults), tuple(draft.notes))


def _is_file(location: str) -> bool:
    try:
        storage.describe(location)
    except storage.NotFound:
        return False
    return True


def _read_file(location: str, folder: str, images: str | None, held_out: bool) -> Draft:
    suffix = posixpath.splitext(location)[1].lower()
    if suffix in _PACKED:
        raise GabormarkError(f"{location} cannot be read as it is. {_PACKED[suffix]}.")
    if suffix in _YAML:
        return read_yolo(location, images, held_out=held_out)
    if suffix == ".pts":
        return read_pts(folder, [posixpath.basename(location)], images)
    data = read_limited(location)
    if suffix == ".xml":
        return _read_xml(data, location)
    if suffix == ".json":
        return _read_json(data, location, folder)
    return read_table(as_text(data, location), location, storage.parent(location))


def _read_xml(data: bytes, location: str) -> Draft:
    root = as_xml(data, location)
    if root.tag == "annotations":
        return read_cvat(root, location)
    if root.tag == "dataset":
        return read_dlib(root, location)
    raise GabormarkError(f"{location} is XML, but neither CVAT's nor dlib's. The formats are {_FORMATS}.")


def _read_json(data: bytes, location: str, folder: str) -> Draft:
    match document := as_json(data, location):
        case {"shapes": _}:
            return read_labelme(document, location, folder)
        case {"data": _}:
            return read_label_studio([document], location)
        case {"images": _} | {"categories": _}:
            return read_coco(document, location)
        case [*_]:
            return read_label_studio(document, location)
    raise GabormarkError(f"{location} is JSON, but not COCO's, Label Studio's or LabelMe's.")


def _read_folder(folder: str, images: str | None, held_out: bool) -> Draft:
    files = files_in(folder, ".pts", ".json", ".xml", ".txt", *_YAML, *_TABLE)
    if points := [file for file in files if file.lower().endswith(".pts")]:
        return read_pts(folder, points, images)
    if any(file.endswith(".txt") for file in files) and (yolo := _yolo_file(folder)):
        within = folder.removeprefix(storage.parent(yolo)).strip("/")
        return read_yolo(yolo, images, held_out=held_out, within=within)
    documents = [file for file in files if file.lower().endswith((".json", ".xml", *_TABLE))]
    if not documents:
        raise GabormarkError(f"No labels were found at {folder}. Check the path. The formats are {_FORMATS}.")
    if len(documents) == 1:
        return _read_file(storage.join(folder, documents[0]), folder, images, held_out)
    return _read_together(folder, documents)


def _yolo_file(folder: str) -> str | None:
    """A data set's data.yaml, from its own folder or from one as deep as labels/train."""
    nearby = (folder, storage.parent(folder), storage.parent(storage.parent(folder)))
    return next(
        filter(storage.exists, (storage.join(at, name) for at in nearby for name in _YOLO_FILES)), None
    )


def _read_together(folder: str, files: list[str]) -> Draft:
    """LabelMe has a file an image, and DeepLabCut one a video. Other files may be splits, and stay apart."""
    collected = [file for file in files if posixpath.basename(file).startswith("CollectedData")]
    drafts = [_read_file(storage.join(folder, file), folder, None, False) for file in collected]
    for file in [] if drafts else [file for file in files if file.lower().endswith(".json")]:
        location = storage.join(folder, file)
        match as_json(read_limited(location), location):
            case {"shapes": _} as document:
                drafts.append(read_labelme(document, location, folder))
    if not drafts:
        raise GabormarkError(f"{folder} holds several label files: {', '.join(files[:10])}. Name one.")
    whole = Draft(drafts[0].folder, ("../..",) if collected else drafts[0].folders)
    for draft in drafts:
        for image, shapes in draft.shapes.items():
            whole.add(image, shapes)
        whole.faults += draft.faults
    return whole
