"""Reading labels in any of the formats, which is told from the file's content."""

import posixpath
from os import PathLike

from gabormark.data import storage
from gabormark.data.archive.listing import files_in
from gabormark.data.labels.assemble import assemble
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.coco import read_coco
from gabormark.data.labels.formats.cvat import read_cvat
from gabormark.data.labels.formats.dlib import read_dlib
from gabormark.data.labels.formats.documents import read_json, read_xml
from gabormark.data.labels.formats.label_studio import read_label_studio
from gabormark.data.labels.formats.labelme import read_labelme
from gabormark.data.labels.formats.pts import read_pts
from gabormark.data.labels.formats.table import read_table
from gabormark.data.labels.formats.yolo import read_yolo
from gabormark.data.labels.records import LabelSet
from gabormark.errors import GabormarkError

_FORMATS = "CSV, COCO, CVAT, Label Studio, LabelMe, YOLO, dlib, .pts and DeepLabCut"
_DOCUMENTS = (".json", ".xml", ".csv", ".tsv")
_YOLO_FILES = ("data.yaml", "dataset.yaml", "data.yml")
_UNREAD = {
    ".zip": "Unzip it first",
    ".h5": "Use the CSV file beside it",
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "Save it as CSV"),
}


def read_labels(
    location: str | PathLike[str],
    *,
    images: str | None = None,
    kind: str | None = None,
    held_out: bool = False,
    strict: bool = True,
) -> LabelSet:
    """Read a label file, or a folder of them.

    `images` is the folder that the images' names start from. `kind` picks one of several kinds of
    object. `held_out` picks the validation split where a data set declares its splits. Unless
    `strict`, faults in single rows and objects are returned with the labels instead of raised.
    """
    location = storage.absolute(location)
    is_file = _is_file(location)
    draft = Draft(storage.parent(location) if is_file else location, images and storage.absolute(images))
    read = _read_file if is_file else _read_folder
    read(draft, location, held_out)
    labels = assemble(draft, location, kind)
    if strict and labels.faults:
        first, *others = labels.faults
        more = f" `gabormark labels check` lists {len(others)} more." if others else ""
        raise GabormarkError(f"{location}, {first}.{more}")
    return labels


def _is_file(location: str) -> bool:
    try:
        storage.describe(location)
    except storage.NotFound:
        return False
    return True


def _read_file(draft: Draft, location: str, held_out: bool) -> None:
    match posixpath.splitext(location)[1].lower():
        case suffix if suffix in _UNREAD:
            raise GabormarkError(f"{location} cannot be read as it is. {_UNREAD[suffix]}.")
        case ".yaml" | ".yml":
            read_yolo(draft, location, held_out=held_out)
        case ".pts":
            read_pts(draft, [posixpath.basename(location)])
        case ".xml":
            _read_xml(draft, location)
        case ".json":
            _read_json(draft, location)
        case _:
            read_table(draft, location)


def _read_xml(draft: Draft, location: str) -> None:
    root = read_xml(location)
    read = {"annotations": read_cvat, "dataset": read_dlib}.get(root.tag)
    if not read:
        raise GabormarkError(f"{location} is XML, but neither CVAT's nor dlib's. The formats are {_FORMATS}.")
    read(draft, root, location)


def _read_json(draft: Draft, location: str) -> None:
    match document := read_json(location):
        case {"shapes": _}:
            read_labelme(draft, document, location)
        case {"data": _} | [*_]:
            read_label_studio(draft, document, location)
        case {"images": _} | {"categories": _}:
            read_coco(draft, document, location)
        case _:
            raise GabormarkError(f"{location} is JSON, but not COCO's, Label Studio's or LabelMe's.")


def _read_folder(draft: Draft, folder: str, held_out: bool) -> None:
    files = files_in(folder, ".pts", ".txt", *_DOCUMENTS)
    documents = [storage.join(folder, file) for file in files if file.lower().endswith(_DOCUMENTS)]
    if points := [file for file in files if file.lower().endswith(".pts")]:
        read_pts(draft, points)
    elif any(file.endswith(".txt") for file in files) and (yolo := _yolo_file(folder)):
        read_yolo(draft, yolo, held_out=held_out, within=folder.removeprefix(storage.parent(yolo)).strip("/"))
    elif len(documents) == 1:
        draft.folder = storage.parent(documents[0])
        _read_file(draft, documents[0], held_out)
    elif documents:
        _read_together(draft, documents)
    else:
        raise GabormarkError(f"No labels were found at {folder}. Check the path. The formats are {_FORMATS}.")


def _yolo_file(folder: str) -> str | None:
    """A data set's data.yaml, from its own folder or from one as deep as labels/train."""
    nearby = (folder, storage.parent(folder), storage.parent(storage.parent(folder)))
    candidates = (storage.join(at, name) for at in nearby for name in _YOLO_FILES)
    return next(filter(storage.exists, candidates), None)


def _read_together(draft: Draft, documents: list[str]) -> None:
    """LabelMe has a file an image, and DeepLabCut one a video. Other files may be splits, and stay apart."""
    collected = [location for location in documents if "/CollectedData" in location]
    for location in collected:
        draft.folder = storage.parent(location)
        read_table(draft, location)
    for location in documents:
        if not collected and location.lower().endswith(".json"):
            match read_json(location):
                case {"shapes": _} as document:
                    read_labelme(draft, document, location)
    if not draft.annotations:
        names = ", ".join(location.removeprefix(f"{draft.folder}/") for location in documents[:10])
        raise GabormarkError(f"{draft.folder} holds several label files: {names}. Name one.")
