"""Writing predictions for a labelling tool to correct. The readers in `formats` take them back unchanged."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np

from gabormark.data import storage

_DECIMALS = 3
_SIGNATURE = "predicted by gabormark"
_BLANK_SEAL, _SEAL, _SEAL_WITHIN = "sha256:" + "0" * 64, re.compile(rb"sha256:[0-9a-f]{64}"), 200
_OCCLUDED, _VISIBLE = 1, 2


@dataclass(frozen=True)
class PredictedImage:
    """`points` is (objects, landmarks, 2), NaN where there is no guess. `scores` has one for each object."""

    name: str
    size: tuple[int, int]
    points: np.ndarray
    visible: np.ndarray
    scores: Sequence[float]
    certainty: float

    def objects(self) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
        return zip(self.points.round(_DECIMALS), self.visible, self.scores, strict=True)


@dataclass(frozen=True)
class Predictions:
    """`folder` is where the images' names start from."""

    landmarks: tuple[str, ...]
    kind: str
    folder: str
    images: Sequence[PredictedImage]


def sealed(data: bytes) -> bytes:
    """A file that holds the blank seal, with its own hash in that place."""
    return data.replace(_BLANK_SEAL.encode(), f"sha256:{hashlib.sha256(data).hexdigest()}".encode(), 1)


def is_untouched(file: BinaryIO) -> bool:
    """Whether a file is as it was sealed. One that has changed may hold someone's corrections."""
    if not (seal := _SEAL.search(start := file.read(_SEAL_WITHIN))):
        return False
    data = start + file.read()
    return sealed(data.replace(seal[0], _BLANK_SEAL.encode(), 1)) == data


def as_coco(predictions: Predictions) -> dict[str, Any]:
    images, annotations = [], []
    for number, image in enumerate(predictions.images, 1):
        width, height = image.size
        about = {"file_name": image.name, "width": width, "height": height, "certainty": image.certainty}
        images.append({"id": number, **about})
        annotations += [{"image_id": number, **_coco_object(*found)} for found in image.objects()]
    category = {"name": predictions.kind, "keypoints": list(predictions.landmarks), "skeleton": []}
    return {
        "info": {"description": _SIGNATURE, "seal": _BLANK_SEAL, "image_folder": predictions.folder},
        "licenses": [],
        "images": images,
        "annotations": [{"id": number, **annotation} for number, annotation in enumerate(annotations, 1)],
        "categories": [{"id": 1, "supercategory": "", **category}],
    }


def _coco_object(points: np.ndarray, visible: np.ndarray, score: float) -> dict[str, Any]:
    low, extent = _box(points)
    triples = [
        (0, 0, 0) if np.isnan(x) else (x, y, _VISIBLE if is_visible else _OCCLUDED)
        for (x, y), is_visible in zip(points.tolist(), visible, strict=True)
    ]
    return {
        "category_id": 1,
        "keypoints": [value for triple in triples for value in triple],
        "num_keypoints": sum(triple[2] > 0 for triple in triples),
        "bbox": [*(low + 0.5).tolist(), *extent.tolist()],
        "area": round(float(extent.prod()), _DECIMALS),
        "segmentation": [],
        "iscrowd": 0,
        "score": score,
    }


def as_label_studio(predictions: Predictions, model: str, document_root: str) -> list[dict[str, Any]]:
    tasks: list[dict[str, Any]] = []
    for image in predictions.images:
        data = {"image": _address(storage.join(predictions.folder, image.name), document_root)}
        version = {
            "model_version": model,
            "score": image.certainty,
            "result": [*_regions(image, predictions)],
        }
        meta = {"origin": _SIGNATURE, **({} if tasks else {"seal": _BLANK_SEAL})}
        meta["image_folder"] = predictions.folder
        tasks.append({"meta": meta, "data": data, "predictions": [version]})
    return tasks


def label_studio_config(predictions: Predictions) -> bytes:
    """The labelling interface whose names the pre-annotations use."""
    view = ElementTree.Element("View")
    view.append(ElementTree.Comment(_BLANK_SEAL))
    ElementTree.SubElement(view, "Image", name="image", value="$image", zoom="true")
    for tag, name, labels in (
        ("RectangleLabels", "object", [predictions.kind]),
        ("KeyPointLabels", "landmark", predictions.landmarks),
    ):
        control = ElementTree.SubElement(view, tag, name=name, toName="image")
        control.extend(ElementTree.Element("Label", value=label) for label in labels)
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="utf-8") + b"\n"


def _address(location: str, document_root: str) -> str:
    if storage.is_url(location):
        return location
    return f"/data/local-files/?d={quote(location.removeprefix(document_root).lstrip('/'))}"


def _regions(image: PredictedImage, predictions: Predictions) -> Iterator[dict[str, Any]]:
    """A rectangle for each object, as the parent of its points.

    Points off the image are left out, since Label Studio refuses a whole file for one of them.
    """
    percent = 100 / np.array(image.size)
    common = {"to_name": "image", "original_width": image.size[0], "original_height": image.size[1]}
    for number, (guesses, _, score) in enumerate(image.objects(), 1):
        on_image = np.all((guesses >= -0.5) & (guesses + 0.5 < image.size), axis=1)
        if not on_image.any():
            continue
        points = np.where(on_image[:, None], guesses, np.nan)
        low, extent = _box(points)
        (x, y), (width, height) = ((low + 0.5) * percent).tolist(), (extent * percent).tolist()
        box = {"x": x, "y": y, "width": width, "height": height, "rectanglelabels": [predictions.kind]}
        parent = f"object{number}"
        region = {"id": parent, "type": "rectanglelabels", "score": score}
        yield {**region, "from_name": "object", "value": box, **common}
        for index in np.flatnonzero(on_image):
            x, y = ((points[index] + 0.5) * percent).tolist()
            point = {"x": x, "y": y, "width": 0.3, "keypointlabels": [predictions.landmarks[index]]}
            region = {"id": f"{parent}point{index + 1}", "parentID": parent, "type": "keypointlabels"}
            yield {**region, "from_name": "landmark", "value": point, **common}


def _box(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The top-left corner and the size, which is never less than a pixel."""
    low = np.nanmin(points, axis=0)
    return low, np.maximum(np.nanmax(points, axis=0) - low, 1).round(_DECIMALS)
