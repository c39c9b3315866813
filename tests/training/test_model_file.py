import io
import json
import zipfile
from dataclasses import fields

import numpy as np
import pytest

from gabormark.data import storage
from gabormark.data.model_file import container as model_file
from gabormark.data.model_file.container import model_bytes, read_model, write_model
from gabormark.data.model_file.schema import KINDS
from gabormark.data.training.shelf import ZarrShelf
from gabormark.errors import GabormarkError
from tests.method.scenes import fit


@pytest.fixture(scope="module")
def model():
    return fit(folds=2)


def rewritten(data, name, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return file.getvalue()


def pickled_array(_):
    file = io.BytesIO()
    np.save(file, np.array([{}]), allow_pickle=True)
    return file.getvalue()


def test_a_model_comes_back_as_it_was(model, anywhere):
    written = write_model(model, f"{anywhere}/a.model")
    loaded = read_model(f"{anywhere}/a.model")
    assert (loaded.identity, loaded.settings, loaded.accuracy) == (
        written.identity,
        model.settings,
        model.accuracy,
    )
    assert model_bytes(loaded) == model_bytes(model)


@pytest.mark.parametrize("kind", KINDS)
def test_the_schema_stores_all_that_a_record_holds(kind):
    record, attributes = KINDS[kind]
    assert set(attributes.values()) == {field.name for field in fields(record)} - {"identity"}


def test_any_zip_tool_shows_the_settings(model):
    with zipfile.ZipFile(io.BytesIO(model_bytes(model))) as archive:
        stored = json.loads(archive.read("model.json"))["model"]
    assert stored["settings"]["preset"] == "paper" and stored["accuracy"]["folds"] == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"image,landmark,x,y",
        lambda data: data[: len(data) // 2],
        lambda data: data[:20_000] + bytes(100) + data[20_100:],
        lambda data: rewritten(data, "model.json", lambda text: b"[]"),
        lambda data: rewritten(data, "model.json", lambda text: b"[" * 100_000),
        lambda data: rewritten(
            data, "model.json", lambda text: text.replace(b'"shifts",', b'"pathlib.Path",')
        ),
        lambda data: rewritten(data, "model.json", lambda text: text.replace(b'"gamma"', b'"other"')),
        lambda data: rewritten(data, "model.json", lambda text: text.replace(b'"cell": 4', b'"cell": 8')),
        lambda data: rewritten(data, "0.npy", pickled_array),
    ],
)
def test_a_damaged_or_foreign_file_is_named(model, damage, tmp_path):
    (tmp_path / "a.model").write_bytes(damage(model_bytes(model)))
    with pytest.raises(GabormarkError, match=r"a\.model is not a gabormark model, or is damaged"):
        read_model(str(tmp_path / "a.model"))


def test_a_missing_newer_or_huge_model_is_refused(model, tmp_path, monkeypatch):
    path, data = tmp_path / "a.model", model_bytes(model)
    with pytest.raises(GabormarkError, match="There is no model at"):
        read_model(str(path))
    path.write_bytes(
        rewritten(data, "model.json", lambda text: text.replace(b'"version": 2', b'"version": 3'))
    )
    with pytest.raises(GabormarkError, match=r"format version 3\. Upgrade"):
        read_model(str(path))
    monkeypatch.setattr(model_file, "MAX_BYTES", 10**6)
    path.write_bytes(rewritten(data, "0.npy", lambda _: bytes(2 * 10**6)))
    with pytest.raises(GabormarkError, match="past the limit"):
        read_model(str(path))


def test_the_shelf_keeps_any_array_however_often_it_is_put(anywhere):
    shelf = ZarrShelf.create(anywhere)
    jets = np.arange(6, dtype=np.complex64).reshape(2, 3)
    for array in (jets, jets, 0 * jets, np.empty((0, 4), np.float32), np.array([True, False])):
        shelf.put("samples/0", array)
        np.testing.assert_array_equal(shelf.get("samples/0"), array, strict=True)


def test_a_shelf_replaces_only_a_shelf(anywhere):
    ZarrShelf.create(f"{anywhere}/ours").put("old", np.ones(2))
    ZarrShelf.create(f"{anywhere}/ours")
    assert not storage.exists(f"{anywhere}/ours/old")
    storage.write_bytes(f"{anywhere}/theirs/notes.txt", b"mine")
    for taken in ("theirs", "theirs/notes.txt"):
        with pytest.raises(GabormarkError, match="something other than training cubes"):
            ZarrShelf.create(f"{anywhere}/{taken}")
    assert storage.read_bytes(f"{anywhere}/theirs/notes.txt") == b"mine"
