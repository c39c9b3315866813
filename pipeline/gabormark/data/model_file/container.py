"""The model file: a zip archive of `model.json` and NumPy arrays. Reading one runs no code of its."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import replace
from functools import partial

import numpy as np

from gabormark.data import storage
from gabormark.data.model_file.migrations import MIGRATIONS
from gabormark.data.model_file.schema import ENGINE_CONSTANTS, FORMAT_VERSION, decode, encode
from gabormark.errors import GabormarkError
from gabormark.method.models.model import Model

MAX_BYTES = 1_000_000_000

_DOCUMENT = "model.json"


def write_model(model: Model, location: str) -> Model:
    """Write the file, whole or not at all. Returns the model with its identity."""
    data = model_bytes(model)
    storage.write_bytes(location, data)
    return replace(model, identity=identity_of(data))


def model_bytes(model: Model) -> bytes:
    """The same model always gives the same bytes."""
    members: dict[str, bytes] = {}
    encoded = encode(model, partial(_store_array, members))
    document = {"version": FORMAT_VERSION, "engine": ENGINE_CONSTANTS, "model": encoded}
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
            while document["version"] in MIGRATIONS:
                document = MIGRATIONS[document["version"]](document)
            if document["version"] != FORMAT_VERSION:
                raise GabormarkError(
                    f"{location} has format version {document['version']}. Upgrade gabormark to read it."
                )
            model = decode(document["model"], partial(_read_array, archive))
            if isinstance(model, Model) and document["engine"] == ENGINE_CONSTANTS:
                return replace(model, identity=identity_of(data))
    except zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError, RuntimeError, EOFError:
        pass
    raise GabormarkError(f"{location} is not a gabormark model, or is damaged. Copy or train it again.")


def is_model(location: str) -> bool:
    """Whether a file starts as a model does, of any version and however damaged further on."""
    if not storage.is_file(location):
        return False
    with storage.open_file(location) as file:
        start = file.read(64)
    return not start or (start.startswith(b"PK") and _DOCUMENT.encode() in start)


def _check_size(size: int, location: str) -> None:
    if size > MAX_BYTES:
        raise GabormarkError(f"{location} is past the limit of {MAX_BYTES // 10**9} GB for a model.")


def identity_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _store_array(members: dict[str, bytes], array: np.ndarray) -> str:
    name, file = f"{len(members)}.npy", io.BytesIO()
    np.save(file, np.asarray(array, order="C"), allow_pickle=False)
    members[name] = file.getvalue()
    return name


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
