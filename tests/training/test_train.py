import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
import xarray

import gabormark
from gabormark.data import storage
from gabormark.errors import GabormarkError, UsageError
from tests.method.scenes import BANK, LANDMARKS, scene, training_scenes, write_labels

PAPER = {"preset": "paper", "settings": {"bank": BANK, "folds": 2}}


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return write_labels(tmp_path_factory.mktemp("scenes"), training_scenes(20))


def test_the_command_trains_the_same_model_on_one_worker_as_on_two(labels, tmp_path, command, scheduler):
    (tmp_path / "settings.yaml").write_text(str(PAPER["settings"]))
    options = "--preset", "paper", "--settings", "settings.yaml", "--rotation", 30, "--scale", "1,1.5"
    done = command("train", labels, "--out", "one.model", *options, "--workers", 1, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "3 landmarks on 20 objects" in done.stdout and "100.0% of landmarks within 0.05" in done.stdout
    gabormark.train(labels, tmp_path / "two.model", rotation=30, scale=(1, 1.5), scheduler=scheduler, **PAPER)
    assert (tmp_path / "one.model").read_bytes() == (tmp_path / "two.model").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["one.model", "settings.yaml", "two.model"]
    grey, points = scene(100, rotation=30)
    rows = gabormark.load(tmp_path / "one.model").locate(grey, top_k=1).candidates.to_pylist()
    for row in rows:
        assert (row["x"], row["y"]) == pytest.approx(points[0, LANDMARKS.index(row["landmark"])], abs=1.5)
    assert [row["rotation"] for row in rows] == [30] * 3


def test_kept_cubes_and_samples_open_in_xarray(labels, anywhere, scheduler):
    kept = f"{anywhere}/cubes.zarr"
    training = gabormark.train(labels, f"{anywhere}/a.model", keep_cubes=kept, scheduler=scheduler, **PAPER)
    cubes, samples = (
        xarray.open_zarr(storage.zarr_store(kept), group=group, consolidated=False)
        for group in ("cubes", "samples")
    )
    assert kept in "\n".join(training.lines())
    assert sum(len(batch) for batch in cubes.values()) == 20
    assert cubes["0"].dtype == np.complex64 and cubes["0"].shape[1:3] == (3, 6)
    np.testing.assert_allclose(np.linalg.norm(samples["0"].values, axis=-1), 1, atol=1e-5)


def test_the_fingerprint_follows_the_data_and_not_its_place(labels, tmp_path, scheduler):
    copy = shutil.copytree(labels.parent, tmp_path / "copy") / labels.name

    def fingerprint(of):
        return gabormark.train(of, tmp_path / "a.model", scheduler=scheduler, **PAPER).model.fingerprint

    original = fingerprint(labels)
    assert fingerprint(copy) == original
    cv2.imwrite(str(copy.parent / "3.png"), scene(77)[0])
    assert fingerprint(copy) != original


@pytest.mark.parametrize(
    ("content", "message"), [(None, r"3\.png is missing"), (b"text", r"Cannot read .*3\.png")]
)
def test_a_bad_image_is_named_and_nothing_is_left_behind(labels, tmp_path, scheduler, content, message):
    copy = shutil.copytree(labels.parent, tmp_path / "copy")
    (copy / "3.png").write_bytes(content) if content else (copy / "3.png").unlink()
    with pytest.raises(GabormarkError, match=message):
        gabormark.train(copy / labels.name, tmp_path / "a.model", scheduler=scheduler, **PAPER)
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def test_out_never_replaces_what_is_not_a_model(labels):
    for taken in (labels, labels.parent):
        with pytest.raises(UsageError, match="is not a model"):
            gabormark.train(labels, taken)


@pytest.mark.parametrize("wrong", [("--scale", "big"), ("--rotation", "270"), ("--preset", "fast")])
def test_wrong_options_exit_with_2(labels, tmp_path, command, wrong):
    done = command("train", labels, "--out", tmp_path / "a.model", *wrong)
    assert done.returncode == 2 and done.stderr.startswith(f"Error: {wrong[0]}")


def test_locating_with_a_paper_model_imports_no_cluster_or_learning_library(paper_model):
    script = (
        "import sys, numpy, gabormark;"
        "gabormark.load(sys.argv[1]).locate(numpy.eye(200));"
        "print(sorted({'dask', 'prefect', 'zarr', 'sklearn', 'pyarrow', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, paper_model], text=True) == "[]\n"
