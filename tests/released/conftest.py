import os
import shutil
from pathlib import Path

import pytest

from tests.released.make import MODIFIED

VERSIONS = sorted(path for path in Path(__file__).parent.iterdir() if path.name.isdigit())


@pytest.fixture(params=VERSIONS, ids=[f"format {path.name}" for path in VERSIONS])
def released(request, tmp_path, monkeypatch):
    """A copy of what one release stored, as the working folder."""
    folder = shutil.copytree(request.param, tmp_path / "sample")
    for source in (folder / "frames").rglob("*.*"):
        os.utime(source, (MODIFIED, MODIFIED))
    monkeypatch.chdir(folder)
    monkeypatch.delenv("GABORMARK_CATALOG", raising=False)
    return folder
