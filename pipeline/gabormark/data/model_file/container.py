"""The model file: a zip archive of `model.json` and NumPy arrays. Reading one runs no code of its."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from gabormark.data import storage
from gabormark.errors import GabormarkError
from gabormark.method.auto import appearance, cascade, layout, screen
from gabormark.method.auto import detector as chain
from gabormark.method.auto.model import Calibration, ObjectModel
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.jets import Shifts
from gabormark.method.gabor.sparse import Stencil
from gabormark.method.mixtures import classifier, confidence, mixture, neighbours, subclusters, svm
from gabormark.method.models import settings
from gabormark.method.models.model import Accuracy, Model
from gabormark.method.paper.model import PaperModel

FORMAT_VERSION = 1
MAX_BYTES = 1_000_000_000

_DOCUMENT = "model.json"
_RECORDS = {
    record.__name__: record
    for record in (
        *(Accuracy, Bank, Shifts, PaperModel),
        *(settings.Settings, settings.BankSettings, settings.JitterSettings),
        *(settings.DensitySettings, settings.ClassifierSettings, settings.ObjectSettings),
        *(ObjectModel, Calibration, Stencil, appearance.Appearance, cascade.Stage, chain.Chain),
        *(appearance.Visibility, cascade.Look, layout.Layout, screen.Screen, screen.Window),
        *(classifier.Classifier, confidence.Confidence, mixture.Mixture),
        *(neighbours.Neighbours, subclusters.Subclusters, svm.SupportVectors),
    )
}


def write_model(model: Model, location: str) -> Model:
    """Write the file, whole or not at all. Returns the model with its identity."""
    data = model_bytes(model)
    storage.write_bytes(location, data)
    return replace(model, identity=_identity(data))


def model_bytes(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    members: dict[str, bytes] = {}
    document = {"version": FORMAT_VERSION, "model": _encode(replace(model, identity=""), members)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, data in {_DOCUMENT: json.dumps(document, indent=1).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return file.getvalue()


def read_model(location: str) -> Model:
    try:
        _check_size(storage.describe(location).size, location)
    except storage.NotFound:
        raise storage.NotFound(f"There is no model at {location}. `gabormark train` makes one.") from None
    data = storage.read_bytes(location)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), location)
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] != FORMAT_VERSION:
                raise GabormarkError(
                    f"{location} has format version {document['version']}. Upgrade gabormark to read it."
                )
            model = _decode(document["model"], archive)
            if isinstance(model, Model):
                return replace(model, identity=_identity(data))
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, RuntimeError, EOFError):
        pass
    raise GabormarkError(f"{location} is not a gabormark model, or is damaged. Copy or train it again.")


def is_model(location: str) -> bool:
    """Whether a file starts as a model does, of any version and however damaged further on."""
    try:
        storage.describe(location)
    except storage.NotFound:
        return False
    with storage.open_file(location) as file:
        start = file.read(64)
    return not start or (start.startswith(b"PK") and _DOCUMENT.encode() in start)


def _check_size(size: int, location: str) -> None:
    if size > MAX_BYTES:
        raise GabormarkError(f"{location} is past the limit of {MAX_BYTES // 10**9} GB for a model.")


def _identity(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _encode(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, np.ndarray):
        name, file = f"{len(members)}.npy", io.BytesIO()
        np.save(file, np.asarray(value, order="C"), allow_pickle=False)
        members[name] = file.getvalue()
        return {"array": name}
    if is_dataclass(value):
        record = type(value).__name__
        if _RECORDS.get(record) is not type(value):
            raise TypeError(f"{record} is not among the records that a model file may hold")
        given = {field.name: getattr(value, field.name) for field in fields(value) if field.init}
        return {"record": record, "fields": {name: _encode(item, members) for name, item in given.items()}}
    if isinstance(value, tuple | list):
        return [_encode(item, members) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, list):
        return tuple(_decode(item, archive) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    return _RECORDS[value["record"]](
        **{name: _decode(v, archive) for name, v in dict(value["fields"]).items()}
    )
