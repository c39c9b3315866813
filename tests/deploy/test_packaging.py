"""gabormark installs and works away from its checkout."""

import os
import shutil
import subprocess
import sys

import duckdb
import pytest

from tests.flows.prefect_server import BIN
from tests.servers import ROOT


def call(*command, cwd):
    unset = "PYTHONPATH", "VIRTUAL_ENV", "PYTHONDONTWRITEBYTECODE"
    env = {key: value for key, value in os.environ.items() if key not in unset}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    call(
        BIN / "uv", "build", "--python", sys.executable, "--out-dir", folder, cwd=ROOT
    )  # by way of the sdist
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    for name in "pipeline", "flows":
        shutil.copytree(ROOT / name, folder / name)
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    call(
        "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Test", cwd=folder
    )
    return f"gabormark @ git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_installed_package_trains_and_scores(package, few_labels, quick_settings, tmp_path):
    if package is git_url and not shutil.which("git"):
        pytest.skip("git is not installed.")
    call(BIN / "uv", "venv", "--python", sys.executable, "venv", cwd=tmp_path)
    install = [BIN / "uv", "pip", "install", "--python", "venv", "--constraint", ROOT / "requirements.lock"]
    call(*install, package(tmp_path / "package"), cwd=tmp_path)

    gabormark = tmp_path / "venv/bin/gabormark"
    quickly = ["--settings", quick_settings, "--workers", "1"]
    call(gabormark, "train", few_labels, "--out", "a.model", *quickly, cwd=tmp_path)
    call(gabormark, "score", "a.model", few_labels.parent, "--out", "results", "--workers", "1", cwd=tmp_path)
    scored = duckdb.sql(f"select count(*) from '{tmp_path}/results/frames/*.parquet' where status = 'ok'")
    assert scored.fetchall() == [(len(list(few_labels.parent.rglob("*.jpg"))),)]

    (site,) = tmp_path.glob("venv/lib/*/site-packages")
    for folder in "pipeline", "flows":
        files = [path for path in (ROOT / folder).rglob("*.*") if "__pycache__" not in path.parts]
        assert [path for path in files if not (site / path.relative_to(ROOT / folder)).exists()] == []
    assert (tmp_path / "venv/bin/gabormark-flows").exists()
