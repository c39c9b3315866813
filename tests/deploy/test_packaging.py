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


def install(package, folder, *options):
    """Into a new environment, which must then hold every file of the source. Returns its programs' folder."""
    call(BIN / "uv", "venv", "--python", sys.executable, "venv", cwd=folder)
    call(BIN / "uv", "pip", "install", "--python", "venv", *options, package, cwd=folder)
    (site,) = folder.glob("venv/lib/*/site-packages")
    for source in "pipeline", "flows":
        files = [path for path in (ROOT / source).rglob("*.*") if "__pycache__" not in path.parts]
        assert [path for path in files if not (site / path.relative_to(ROOT / source)).exists()] == []
    return folder / "venv/bin"


def test_installed_wheel_trains_and_scores(few_labels, quick_settings, tmp_path):
    programs = install(wheel(tmp_path / "package"), tmp_path, "--constraint", ROOT / "requirements.lock")

    gabormark, frames = programs / "gabormark", few_labels.parent / "frames"
    quickly = ["--settings", quick_settings, "--workers", "1"]
    call(gabormark, "train", few_labels, "--out", "a.model", *quickly, cwd=tmp_path)
    call(
        gabormark,
        "score",
        "a.model",
        frames / "north/2026-03-02/000000.jpg",
        "--out",
        "results",
        cwd=tmp_path,
    )
    scored = duckdb.sql(f"select status from '{tmp_path}/results/frames/*.parquet'")
    assert scored.fetchall() == [("ok",)]


def test_it_installs_from_git(tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed.")
    programs = install(git_url(tmp_path / "package"), tmp_path, "--no-deps")
    assert (programs / "gabormark").exists() and (programs / "gabormark-flows").exists()
