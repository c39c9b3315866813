import os
import sys
from functools import cache, partial
from pathlib import Path

import pytest

from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.sample import render_frame
from tests import servers

RELEASED = servers.ROOT / "tests/released/1"
FAULTS = Path(__file__).parent / "faults"


def faulty_environment():
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(FAULTS), *sys.path])}


@cache
def _picture(number):
    return render_frame((7, 0, number), (320, 240), vehicles=1).jpeg()


@pytest.fixture
def picture():
    """`picture(n)` is a small JPEG with one plate in it."""
    return _picture


@pytest.fixture
def fill(picture):
    """`fill(folder, names)` writes a different picture under each name, and returns the folder."""

    def write(folder, names, first=0):
        for number, name in enumerate(names, first):
            storage.write_bytes(f"{folder}/{name}", picture(number % 12))
        return folder

    return write


@pytest.fixture
def archive(tmp_path, fill):
    return fill(tmp_path / "archive", [f"{number}.jpg" for number in range(6)])


@pytest.fixture
def out(tmp_path):
    return str(tmp_path / "results")


@pytest.fixture(scope="session")
def model():
    """A small `auto` model, which finds the plate of each `picture`."""
    return RELEASED / "plates.model"


@pytest.fixture
def run(model, scheduler):
    """`run(archive, out, ...)` scores on the session's cluster."""
    return partial(score, model, scheduler=scheduler)


@pytest.fixture(scope="session")
def faulty_cluster():
    """One worker with no nanny, whose scoring process meets the faults in faults/sitecustomize.py."""
    with servers.dask_cluster(workers=1, path=FAULTS) as address:
        yield address


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    """`catalog(folder, **keys)` makes `@cameras` an archive with a camera and a time in each path."""

    def write(folder, **keys):
        entry = {"path": str(folder), "pattern": "{camera}/%Y-%m-%d/%H%M%S", **keys}
        (tmp_path / "catalog.yaml").write_text(str({"archives": {"cameras": entry}}))
        monkeypatch.setenv("GABORMARK_CATALOG", str(tmp_path / "catalog.yaml"))
        return "@cameras"

    return write
