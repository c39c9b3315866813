"""Reading labels in any of the formats, which is told from the file's content."""

import logging
import posixpath
from collections.abc import Sequence

from gabormark.data import storage
from gabormark.data.archive.listing import files_in
from gabormark.data.archive.source import is_media
from gabormark.data.labels.assemble import assemble
from gabormark.data.labels.draft import Draft
from gabormark.data.labels.formats.coco import read_coco
from gabormark.data.labels.formats.cvat import read_cvat
from gabormark.data.labels.formats.dlib import read_dlib
from gabormark.data.labels.formats.documents import read_json, read_xml
from gabormark.data.labels.formats.label_studio import read_label_studio
from gabormark.data.labels.formats.labelme import read_labelme
from gabormark.data.labels.formats.pts import read_pts
from gabormark.data.labels.formats.sleap import read_sleap
from gabormark.data.labels.formats.table import read_table
from gabormark.data.labels.formats.tps import read_tps
from gabormark.data.labels.formats.unread import FORMATS, SUFFIXES, not_read, unread_json
from gabormark.data.labels.formats.via import is_via, read_via
from gabormark.data.labels.formats.voc import read_voc
from gabormark.data.labels.formats.yolo import read_yolo
from gabormark.data.labels.formats.yolo_layout import declared_split, folder_split, is_dataset, is_row
from gabormark.data.labels.records import LabelSet
from gabormark.data.labels.splits import of_split
from gabormark.data.yaml_file import read_yaml
from gabormark.errors import GabormarkError

_DOCUMENTS = (".json", ".xml", ".csv", ".tsv", ".tps", ".slp")
_OF_YOLO = ("classes.txt", "notes.json", ".names", "obj.data", "_darknet.labels")

_log = logging.getLogger(__name__)


def read_labels(
    location: storage.Location,
    *,
    images: str | None = None,
    kind: str | Sequence[str] | None = None,
    held_out: bool = False,
    boxes: bool = False,
    strict: bool = True,
) -> LabelSet:
    """Read a label file, or a folder of them.

    `images` is the folder that the images' names start from. `kind` picks the kinds that are the
    object. `held_out` picks the validation split where a data set has splits. With `boxes`, every
    outline is its upright box. Unless `strict`, faults in single rows and objects are only returned with
    the labels, and not raised, and so are notes, which are otherwise logged.
    """
    location = storage.absolute(location)
    is_file = storage.is_file(location)
    draft = Draft(storage.parent(location) if is_file else location, images and storage.absolute(images))
    read = _read_file if is_file else _read_folder
    read(draft, location, held_out)
    if boxes:
        draft.annotations = {
            image: [one.boxed() for one in each] for image, each in draft.annotations.items()
        }
    labels = assemble(draft, location, kind)
    if strict and labels.faults:
        first, *others = labels.faults
        more = f" `gabormark labels check` lists {len(others)} more." if others else ""
        raise GabormarkError(f"{location}, {first}.{more}")
    for note in labels.notes if strict else ():
        _log.warning("Note on %s: %s.", location, note)
    return labels


def _read_file(draft: Draft, location: str, held_out: bool) -> None:
    match posixpath.splitext(location)[1].lower():
        case suffix if suffix in SUFFIXES:
            raise not_read(location, *SUFFIXES[suffix])
        case _ if is_media(location):
            raise GabormarkError(f"{location} is an image or a video, not labels. The formats are {FORMATS}.")
        case _ if location.endswith(_OF_YOLO):
            _read_folder(draft, draft.folder, held_out)
        case ".txt" if is_row(location):
            raise GabormarkError(f"{location} is YOLO's file for one image. Give its folder, or data.yaml.")
        case ".yaml" | ".yml":
            _read_yaml(draft, location, held_out)
        case ".pts":
            read_pts(draft, [posixpath.basename(location)])
        case ".tps":
            read_tps(draft, location)
        case ".slp":
            read_sleap(draft, location)
        case ".xml":
            _read_xml(draft, location)
        case ".json":
            _read_json(draft, location)
        case _:
            read_table(draft, location)


def _read_yaml(draft: Draft, location: str, held_out: bool) -> None:
    match document := read_yaml(location):
        case _ if is_dataset(document):
            read_yolo(draft, declared_split(location, document, held_out=held_out))
        case {"bodyparts": _}:
            folder = storage.join(draft.folder, "labeled-data")
            if not _read_deeplabcut(draft, [storage.join(folder, file) for file in files_in(folder, ".csv")]):
                raise GabormarkError(
                    f"{location} is a DeepLabCut project. Its labels are the CollectedData_*.csv files in "
                    f"{folder}, where there are none. Copy that folder too, or give one of the files."
                )
        case _:
            raise GabormarkError(f"{location} is YAML, but neither YOLO's, with `names`, nor DeepLabCut's.")


def _read_xml(draft: Draft, location: str) -> None:
    root = read_xml(location)
    read = {"annotations": read_cvat, "annotation": read_voc, "dataset": read_dlib}.get(root.tag)
    if not read:
        raise GabormarkError(
            f"{location} is XML, but not CVAT's, VOC's or dlib's. The formats are {FORMATS}."
        )
    read(draft, root, location)


def _read_json(draft: Draft, location: str) -> None:
    match document := read_json(location):
        case _ if unread := unread_json(document):
            raise not_read(location, *unread)
        case {"shapes": _}:
            read_labelme(draft, document, location)
        case dict() | list() if is_via(document):
            read_via(draft, document, location)
        case {"data": _} | [*_]:
            read_label_studio(draft, document, location)
        case {"images": _} | {"categories": _}:
            read_coco(draft, document, location)
        case _:
            raise GabormarkError(f"{location} is JSON, but not COCO's, Label Studio's, LabelMe's or VIA's.")


def _read_folder(draft: Draft, folder: str, held_out: bool) -> None:
    files = files_in(folder, ".pts", *_DOCUMENTS, *SUFFIXES)
    names = [file for file in files if file.lower().endswith(_DOCUMENTS) and not file.endswith(_OF_YOLO)]
    documents = [storage.join(folder, name) for name in names]
    if points := [file for file in files if file.lower().endswith(".pts")]:
        read_pts(draft, points)
    elif (yolo := folder_split(folder, held_out=held_out)) and (yolo.dataset.names or not names):
        read_yolo(draft, yolo)
    elif names:
        if not _read_deeplabcut(draft, documents) and not _read_labelme_files(draft, documents):
            chosen = sorted(of_split(names, held_out=held_out))
            if len(chosen) < len(names):
                draft.note(f"only the folder's {'held-out' if held_out else 'training'} split is taken")
            _read_documents(draft, [storage.join(folder, name) for name in chosen], held_out)
    elif unread := [file for file in files if not file.endswith(_OF_YOLO)]:
        _read_file(draft, storage.join(folder, unread[0]), held_out)
    else:
        raise GabormarkError(f"No labels were found at {folder}. Check the path. The formats are {FORMATS}.")


def _read_deeplabcut(draft: Draft, documents: list[str]) -> bool:
    """It has a file for each video, and merged copies of them among its training data."""
    collected = [one for one in documents if "/CollectedData" in one and one.lower().endswith(".csv")]
    for location in [one for one in collected if "/labeled-data/" in one] or collected:
        draft.folder = storage.parent(location)
        read_table(draft, location)
    return bool(collected)


def _read_labelme_files(draft: Draft, documents: list[str]) -> bool:
    """It has a file for each image. A folder's only file is left to be read as if it had been named."""
    for location in documents:
        if len(documents) > 1 and location.lower().endswith(".json"):
            match read_json(location):
                case {"shapes": _} as document:
                    read_labelme(draft, document, location)
    return bool(draft.annotations)


def _read_documents(draft: Draft, documents: list[str], held_out: bool) -> None:
    """Pascal VOC has a file for each image. Other files may be splits, and stay apart."""
    for location in documents:
        if location.lower().endswith(".xml") and (root := read_xml(location)).tag == "annotation":
            read_voc(draft, root, location)
    if draft.annotations:
        return
    if len(documents) > 1:
        names = ", ".join(location.removeprefix(f"{draft.folder}/") for location in documents[:10])
        raise GabormarkError(f"{draft.folder} holds several label files: {names}. Name one.")
    draft.folder = storage.parent(documents[0])
    _read_file(draft, documents[0], held_out)
