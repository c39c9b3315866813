import cv2
import numpy as np
import pytest

from gabormark.data import storage
from gabormark.data.catalog.catalog import read_catalog
from gabormark.data.labels.read import read_labels
from gabormark.errors import GabormarkError
from gabormark.sample import render_frame, vehicle, write_sample

TINY = {"frames": 2, "train": 3, "test": 3, "passes": 1, "size": (128, 96)}


def contents(folder):
    return {file.name: storage.read_bytes(f"{folder}/{file.name}") for file in storage.list_files(folder)}


def test_the_seed_decides_every_byte(anywhere):
    first, again, other = (
        write_sample(f"{anywhere}/{n}", seed=seed, **TINY) for n, seed in enumerate((0, 0, 1))
    )
    assert contents(first) == contents(again) != contents(other)
    assert (
        len(set(contents(first).values())) == 2 + 3 + 3 + 2 + 4
    )  # the last are the videos, the lists and the catalog


@pytest.mark.parametrize("size", [(128, 96), (960, 540)])
def test_labels_lie_on_the_painted_plates_corners(size, monkeypatch):
    def painted(brightness):
        monkeypatch.setattr(vehicle, "_plate_picture", lambda *_: np.full((60, 224, 3), brightness, np.uint8))
        return render_frame(3, size, vehicles=1, night=False)

    bright, dark = painted(200), painted(30)
    plate = cv2.moments(cv2.absdiff(bright.pixels, dark.pixels)[..., 0])
    labelled = cv2.moments(bright.points[0].astype(np.float32))
    for axis in ("m10", "m01"):
        assert plate[axis] / plate["m00"] == pytest.approx(labelled[axis] / labelled["m00"], abs=0.1)


def test_the_sample_has_empty_busy_and_night_frames_and_a_working_catalog(sample_folder):
    catalog = read_catalog(sample_folder / "data_catalog.yaml")
    labels = read_labels(catalog.entry("labels", "train").path)
    brightness = [cv2.imread(image.location).mean() for image in labels.images]

    assert {len(image.points) for image in labels.images} == {0, 1, 2}
    assert min(brightness) < 40 and max(brightness) > 100
    assert catalog.entry("archives", "traffic").path == str(sample_folder / "frames")
    assert catalog.jobs()


def test_a_sample_replaces_only_a_sample(tmp_path):
    write_sample(tmp_path / "demo", **TINY)
    write_sample(tmp_path / "demo", **TINY)
    (tmp_path / "train.csv").write_text("mine")
    with pytest.raises(GabormarkError, match=r"already holds train\.csv"):
        write_sample(tmp_path, **TINY)
    assert (tmp_path / "train.csv").read_text() == "mine"
