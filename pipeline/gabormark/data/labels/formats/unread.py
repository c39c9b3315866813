"""Formats that are known but not read, each with a way out."""

from typing import Any

from gabormark.errors import GabormarkError

FORMATS = (
    "CSV, COCO, CVAT, Label Studio, LabelMe, YOLO, Pascal VOC, VIA, dlib, .pts, TPS, DeepLabCut and SLEAP"
)

_AS_CSV = "Write its points as a CSV with the columns image,landmark,x,y"
_AS_COCO = "Export the labels as COCO or Pascal VOC"

SUFFIXES = {
    **dict.fromkeys((".zip", ".7z", ".rar", ".tar", ".gz", ".tgz"), ("an archive", "Unzip it first")),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers"), ("a spreadsheet", "Save it as CSV")),
    **dict.fromkeys((".h5", ".hdf5"), ("HDF5", "Use DeepLabCut's CSV file beside it, or SLEAP's .slp")),
    **dict.fromkeys((".tfrecord", ".record"), ("TensorFlow's records", _AS_COCO)),
    **dict.fromkeys((".mat", ".npy", ".npz", ".pkl", ".parquet"), ("a program's own data", _AS_CSV)),
    **dict.fromkeys((".roi", ".nts"), ("ImageJ's or NTSYS's", _AS_CSV)),
    **dict.fromkeys(
        (".ndjson", ".jsonl", ".manifest"),
        (
            "JSON lines, as from Labelbox, Ultralytics or SageMaker",
            "Convert it to COCO or YOLO with their tools",
        ),
    ),
    ".nwb": ("NWB", "Convert it to .slp with `sio convert`"),
}


def not_read(location: str, name: str, way_out: str) -> GabormarkError:
    return GabormarkError(f"{location} is {name}, which is not read. {way_out}.")


def unread_json(document: Any) -> tuple[str, str] | None:
    """The format's name and the way out, if it is a known one."""
    match document:
        case [{"annotation_id": _}, *_]:
            return "Label Studio's JSON-MIN", "It loses groups, so export as JSON"
        case {"task": _, "result": _}:
            return "one annotation from Label Studio's storage", "Export the project as JSON"
        case {"items": _, "categories": _}:
            return "Datumaro's JSON", "Export the labels as 'CVAT for images 1.1' or COCO"
        case {"objects": _, "size": _} | {"classes": _, "tags": _}:
            return "Supervisely's JSON", _AS_COCO
        case {"asset": _, "regions": _} | {"assets": _, "tags": _}:
            return "VoTT's JSON", "Export the labels as Pascal VOC or CSV"
        case {"item": _, "annotations": _}:
            return "V7's Darwin JSON", _AS_COCO
        case {"project": _, "file": _, "metadata": _}:
            return "a project of VIA 3", _AS_CSV
        case [{"image": _, "annotations": _}, *_] | [{"imagefilename": _}, *_]:
            return "Create ML's JSON", _AS_COCO
        case [{"data_row": _} | {"Labeled Data": _}, *_]:
            return "Labelbox's JSON", "Convert it to COCO with Labelbox's tools"
        case [{"image_id": _, "category_id": _}, *_]:
            return "a list of COCO results", "It names no images, so give the file that has 'images' too"
    return None
