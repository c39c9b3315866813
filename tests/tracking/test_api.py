"""`track`, and the sample's video through `score`."""

import csv
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from threadpoolctl import threadpool_limits

import gabormark
from gabormark.locator import Locator
from gabormark.sample import write_sample
from gabormark.sample.video import encoded
from tests.tracking.scenes import crossing, film, picture

PARKED = 300 + 195j


@pytest.fixture(scope="module")
def locator(ready_model):
    return gabormark.load(ready_model)


@pytest.fixture(scope="module")
def pictures():
    return film(24, lambda number: {1: crossing(number), 2: PARKED})


def test_a_video_file_gives_the_rows_of_score(locator, pictures, ready_model, scheduler, tmp_path):
    (path := tmp_path / "gate.mp4").write_bytes(encoded(pictures, 25))
    with threadpool_limits(1):  # as on a worker, since the order of BLAS's sums decides their last bits
        footage = locator.track(path)
    gabormark.score(ready_model, path, tmp_path / "results", scheduler=scheduler)

    assert sorted(footage.tracks["moving"].to_pylist()) == [False, True]
    assert Counter(footage.objects["track"].to_pylist()) == dict.fromkeys(
        footage.tracks["track"].to_pylist(), 24
    )
    for name, table in footage._asdict().items():
        columns = [column for column in table.column_names if column != "track"]
        ours, theirs = (
            sorted(map(str, each.select(columns).to_pylist()))
            for each in (table, pq.read_table(tmp_path / "results" / name))
        )
        assert ours == theirs


def test_frames_may_come_one_by_one_in_the_same_array(locator, pictures):
    def camera():
        buffer = np.empty_like(pictures[0])
        for pixels in pictures:
            buffer[:] = pixels
            yield buffer

    options = {"rate": 50, "every": 2, "ignore": [(230, 160, 400, 240)], "sizes": (50, 100)}
    footage = locator.track(camera(), **options)
    (track,) = footage.tracks.to_pylist()

    assert (track["source"], track["frames"], track["last_frame"], track["moving"]) == (None, 12, 22, True)
    assert footage.frames["offset_seconds"].to_pylist() == [number / 50 for number in range(0, 24, 2)]
    assert footage == locator.track(np.array(pictures), **options)


def test_locate_tries_all_sizes_now_and_then_until_they_are_needed(locator):
    model = locator.model.sized(130, 142)
    empty, small = picture(0, {}), picture(0, {1: crossing(9)})

    def found_after(empties):
        fresh = Locator(model)
        assert not any(len(fresh.locate(empty[:60, :90]).objects) for _ in range(empties))
        return [len(fresh.locate(small).objects) for _ in range(3)]

    assert [found_after(empties) for empties in (7, 8, 38)] == [[1, 1, 1], [0, 0, 0], [0, 1, 1]]
    assert [len(Locator(model).locate(small, sizes=sizes).objects) for sizes in ((130, 200), (40, 90))] == [
        0,
        1,
    ]
    assert (
        Locator(model).locate(empty).candidates == Locator(model).locate(empty, sizes=model.sizes).candidates
    )


def test_no_frames_give_empty_tables(locator):
    assert [len(table) for table in locator.track([])] == [0] * 4


@pytest.mark.parametrize(
    ("video", "options", "message"),
    [
        ([], {"rate": 0}, "above 0"),
        ([], {"sizes": (90, 30)}, "least, greatest"),
        ([], {"ignore": [(0.1, 0.1, 0.5, 0.5)]}, "in pixels"),
        (b"ftyp", {}, "path or URL"),
        ([b"no picture"], {}, "Cannot read the image"),
        ("broken.mp4", {}, "Cannot read broken.mp4"),
    ],
)
def test_bad_input_is_named(locator, tmp_path, monkeypatch, video, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.mp4").write_text("no video")
    with pytest.raises(gabormark.GabormarkError, match=message):
        locator.track(video, **options)


def test_locate_does_not_repeat_a_password(locator):
    with pytest.raises(gabormark.GabormarkError, match="credentials") as caught:
        locator.locate("s3://me:hunter2@b/a.jpg")
    assert "hunter2" not in str(caught.value)


def test_a_paper_model_cannot_track(ready_paper_model):
    with pytest.raises(gabormark.GabormarkError, match="`auto`"):
        gabormark.load(ready_paper_model).track([])


def test_the_samples_vehicles_are_counted_once_each(ready_model, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(write_sample(tmp_path, frames=0, train=1, test=1, passes=3, size=(640, 360)))
    monkeypatch.delenv("GABORMARK_CATALOG", raising=False)
    gabormark.score(ready_model, "@video", "@passes", scheduler=scheduler)
    tracks = pq.read_table("passes/tracks").to_pylist()
    known = csv.DictReader((tmp_path / "passes.csv").read_text().splitlines())

    assert Counter((row["camera"], row["moving"]) for row in tracks) == Counter(
        (row["camera"], row["moving"] == "true") for row in known
    )
    assert any(row["moving"] and row["first_source"] != row["last_source"] for row in tracks)
