"""What a run writes."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import cv2
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_limits

import gabormark
from gabormark.commands.score import score
from gabormark.commands.status import status
from gabormark.data import storage
from gabormark.data.archive import listing
from gabormark.data.archive.stills import UnreadableSource, decode_still
from gabormark.data.model_file.container import read_model, write_model
from gabormark.engine.runner import dispatch
from gabormark.errors import GabormarkError, UsageError
from tests.archive.videos import one_pass, write_video
from tests.scoring.conftest import RELEASED
from tests.scoring.reading import KEYS, files_of, read_all, read_dataset, read_file, rows_of


def test_the_rows_are_those_of_locate(model, scheduler, archive, anywhere):
    paths = sorted(archive.iterdir())[:3]
    for path in paths:
        storage.write_bytes(f"{anywhere}/in/{path.name}", path.read_bytes())
    summary = score(model, f"{anywhere}/in", f"{anywhere}/out", top_k=3, scheduler=scheduler)
    with threadpool_limits(1):  # as a worker has; more threads round differently
        located = [gabormark.load(model).locate(path, top_k=3) for path in paths]
    assert (summary.frames, summary.objects) == (3, sum(len(each.objects) for each in located))
    for dataset in "frames", "candidates", "objects":
        expected = pa.concat_tables(getattr(each, dataset) for each in located)
        expected = expected.sort_by([(key, "ascending") for key in KEYS[dataset]])
        names = [name for name in expected.column_names if name not in ("track", "quality", "checksum")]
        assert len(expected) and read_dataset(f"{anywhere}/out", dataset).select(names) == expected.select(
            names
        )


def test_locate_takes_a_path_bytes_or_an_array(model, archive):
    locator, path = gabormark.load(model), archive / "0.jpg"
    images = path, path.read_bytes(), decode_still(path.read_bytes())
    first, *others = (locator.locate(image).findings.candidates.tolist() for image in images)
    assert first and others == [first, first]
    with pytest.raises(UnreadableSource, match="Cannot read the image"):
        locator.locate(b"no picture")


def test_pandas_polars_and_duckdb_read_each_folder(run, archive, out):
    run(archive, out)
    for dataset, count in {
        "frames": 6,
        "candidates": len(rows_of(out, "candidates")),
        "objects": 6,
        "tracks": 6,
    }.items():
        folder = f"{out}/{dataset}"
        assert len(pd.read_parquet(folder)) == len(pl.read_parquet(folder)) == count
        assert duckdb.sql(f"select count(*) from read_parquet('{folder}/*')").fetchall() == [(count,)]


def test_an_empty_archive_gives_empty_datasets_that_any_archive_may_then_use(run, archive, out, tmp_path):
    (tmp_path / "empty").mkdir()
    assert run(tmp_path / "empty", out).frames == 0
    assert [len(table) for table in read_all(out).values()] == [0, 0, 0, 0]
    assert run(archive, out).frames == 6


def test_a_missing_archive_is_refused_before_anything_is_written(run, anywhere):
    with pytest.raises(GabormarkError, match="no archive at"):
        run(f"{anywhere}/mistyped", f"{anywhere}/out")
    assert not storage.exists(f"{anywhere}/out")


def test_the_command_records_bad_files_and_exits_with_3(command, model, archive, out, picture):
    (archive / "cut.JPG").write_bytes(picture(0)[:900])
    (archive / "notes.txt").write_text("not a picture")
    (archive / "kuva ä 写真.jpeg").write_bytes(picture(0))
    done = command("score", model, archive, "--out", out, "--workers", 1)
    assert (done.returncode, done.stderr) == (3, "")
    assert "Scored 7 frames" in done.stdout and "ignored: 1" in done.stdout and "cut.JPG: " in done.stdout
    [failed] = [row for row in rows_of(out) if row["status"] == "failed"]
    assert failed["source"] == "cut.JPG" and failed["error"] and failed["width"] is None
    assert command("score", model, archive, "--out", out).returncode == 0


@pytest.mark.parametrize(
    "options",
    [{"top_k": 0}, {"min_confidence": 2}, {"every": 0}, {"timeout": 0}, {"on_change": "x"}, {"workers": 1},
     {"since": "2026-01-01"}, {"sizes": "200,30"}],
)  # fmt: skip
def test_senseless_options_are_refused(run, archive, out, options):
    with pytest.raises(UsageError):
        run(archive, out, **options)
    assert not storage.exists(out)


def test_objects_only_keeps_the_candidates_of_objects(model, scheduler, archive, tmp_path):
    with pytest.raises(UsageError, match="would keep nothing"):
        score(RELEASED / "paper.model", archive, tmp_path / "none", objects_only=True)
    for name, only in ("all", False), ("few", True):
        score(model, archive, tmp_path / name, objects_only=only, scheduler=scheduler)
    expected = [row for row in rows_of(tmp_path / "all", "candidates") if row["object"]]
    assert rows_of(tmp_path / "few", "candidates") == expected != []


def test_paths_give_camera_and_time_and_parts_hold_one_day(run, fill, catalog, out, tmp_path):
    names = [
        "gate/2026-03-01/010000.jpg",
        "gate/2026-03-01/120000.jpg",
        "yard/2026-03-01/130000.jpg",
        "x.jpg",
    ]
    run(catalog(fill(tmp_path / "a", names), timezone="Europe/Helsinki"), out)
    first = rows_of(out)[0]
    assert (first["camera"], first["time"]) == ("gate", datetime(2026, 2, 28, 23, tzinfo=UTC))
    sizes = {name.split("_")[0]: len(read_file(out, "candidates", name)) for name in files_of(out, "frames")}
    assert sizes == {"2026-02-28": 20, "2026-03-01": 40, "undated": 20, "empty.parquet": 0}


def test_a_region_is_searched_alone(run, catalog, picture, out, tmp_path):
    folder, grey = tmp_path / "a", decode_still(picture(1))
    for camera in "gate", "yard":
        storage.write_bytes(f"{folder}/{camera}/2026-03-01/120000.jpg", picture(1))
    storage.write_bytes(f"{tmp_path}/crop/c.png", cv2.imencode(".png", grey[20:, 40:150])[1].tobytes())
    summary = run(catalog(folder, regions={"gate": [40, 20, 150, 500], "yard": [400, 0, 500, 50]}), out)
    assert "region lies outside the 320×240 frame" in summary.failures[0]
    run(tmp_path / "crop", tmp_path / "cropped")
    whole, cropped = read_dataset(out, "candidates"), read_dataset(tmp_path / "cropped", "candidates")
    np.testing.assert_allclose(whole["x"], cropped["x"].to_numpy() + 40, atol=1e-3)
    np.testing.assert_allclose(whole["y"], cropped["y"].to_numpy() + 20, atol=1e-3)
    assert rows_of(out)[0]["width"] == 320


@pytest.mark.parametrize(
    "change",
    [{"timezone": "Asia/Tokyo"}, {"pattern": "{camera}/*/*"}, {"regions": {"gate": [0, 0, 200, 200]}},
     {"ignore": {"gate": [[0, 0, 320, 240]]}}, {"sizes": {"gate": [150, 200]}}],
    ids=str,
)  # fmt: skip
def test_all_that_shapes_a_row_is_in_the_lineage(run, fill, catalog, out, tmp_path, change):
    folder = fill(tmp_path / "a", ["gate/2026-03-01/120000.jpg"])
    run(catalog(folder), out)
    before = read_all(out)
    with pytest.raises(UsageError, match=f"differs in {next(iter(change))}"):
        run(catalog(folder, **change), out)
    assert run("@cameras", out, on_change="rescore").sources == 1
    run("@cameras", tmp_path / "fresh")
    assert before != read_all(out) == read_all(tmp_path / "fresh")


@pytest.fixture
def wide_model(model, tmp_path):
    """The location of a model that finds the plate of `large` only at its wider sizes."""
    model = read_model(str(model))
    write_model(replace(model, wider_sizes=(model.sizes[0], 400)), path := f"{tmp_path}/m")
    return path


@pytest.fixture
def large(picture):
    return cv2.imencode(".jpg", cv2.resize(decode_still(picture(1)), None, fx=4, fy=4))[1].tobytes()


def large_objects(results):
    return sum(row["x_max"] - row["x_min"] > 200 for row in rows_of(results, "objects"))


def test_a_survey_widens_only_the_camera_that_needs_it(
    wide_model, large, scheduler, catalog, picture, out, tmp_path
):
    wide = read_model(path := wide_model)
    storage.write_bytes(f"{tmp_path}/a/near/2026-03-01/120000.jpg", large)
    storage.write_bytes(f"{tmp_path}/a/far/2026-03-01/120000.jpg", picture(1))
    score(path, catalog(tmp_path / "a"), out, scheduler=scheduler)
    assert {each.name: each.sizes for each in status(out).cameras} == {
        "far": wide.sizes,
        "near": wide.all_sizes,
    }
    storage.write_bytes(f"{tmp_path}/a/near/2026-03-01/130000.jpg", large)
    score(path, "@cameras", out, scheduler=scheduler)
    score(path, "@cameras", tmp_path / "given", sizes=wide.sizes, scheduler=scheduler)
    assert (large_objects(out), large_objects(tmp_path / "given")) == (2, 0)


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_frames_from_before_a_camera_was_widened_are_searched_again(
    wide_model, large, scheduler, catalog, fill, out, tmp_path, monkeypatch, is_interrupted
):
    def add(*hours):
        for hour in hours:
            storage.write_bytes(f"{folder}/near/2026-03-01/{hour}0000.jpg", large)

    run = partial(score, wide_model, scheduler=scheduler)
    folder = fill(tmp_path / "a", ["far/2026-03-01/100000.jpg", "near/2026-03-01/100000.jpg"])
    (folder / "near/2026-03-01/090000.jpg").write_bytes(b"no picture")
    assert run(catalog(folder), out).warnings == ()
    add(11)
    fill(folder, ["near/2026-03-01/120000.jpg"], first=2)  # the one that the survey looks at
    assert run("@cameras", out).sources == 2 and large_objects(out) == 0
    add(13)
    if is_interrupted:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr("gabormark.commands.score._widened", lambda *_: 1 / 0)
            run("@cameras", out)
        assert status(out).pending == 3
    summary = run("@cameras", out)
    assert (summary.sources, summary.failed, large_objects(out)) == (3 if is_interrupted else 4, 0, 2)
    assert is_interrupted or "near has objects outside the labelled sizes" in summary.warnings[0]
    assert run("@cameras", out).sources == 0
    run("@cameras", tmp_path / "at_once")
    assert read_all(out) == read_all(tmp_path / "at_once")


def test_a_misspelt_camera_is_named(run, fill, catalog, out, tmp_path):
    regions = dict.fromkeys(("gate", "gaet", "*"), (0, 0, 320, 240))
    folder = fill(tmp_path / "a", ["gate/2026-03-01/120000.jpg"])
    [warning] = run(catalog(folder, regions={name: list(box) for name, box in regions.items()}), out).warnings
    assert "`regions` names the camera gaet" in warning


def test_an_archive_with_nothing_readable_is_no_success(run, out, tmp_path):
    storage.write_bytes(f"{tmp_path}/a/clip.xyz", b"some recorder's own format")
    assert run(tmp_path / "a", out).is_incomplete


def test_a_window_reads_only_its_own_days_of_the_ledger(run, fill, catalog, out, tmp_path):
    archive = catalog(fill(tmp_path / "a", [f"gate/2026-03-0{day}/120000.jpg" for day in (1, 2, 3)]))
    assert run(archive, out, until="2026-03-03").frames == 2
    old = next((tmp_path / "results/_state/ledger").glob("2026-03-01*"))
    old.write_bytes(bytes(old.stat().st_size))
    summary = run(archive, out, since="2026-03-02")
    assert (summary.frames, summary.skipped, summary.warnings) == (1, 1, ())
    assert f"  {old}" in run(archive, out).warnings


@pytest.mark.parametrize("every", [1, 7])
def test_a_split_video_gives_the_frames_of_one_pass(model, faulty_cluster, tmp_path, anywhere, every):
    video = write_video(tmp_path / "clip.mp4", 45, metadata={"creation_time": "2026-03-01T23:59:59Z"})
    storage.write_bytes(f"{anywhere}/in/clip.mp4", video.read_bytes())
    for index, grey in list(enumerate(one_pass(video)))[::every]:
        storage.write_bytes(f"{tmp_path}/stills/{index:03}.png", cv2.imencode(".png", grey)[1].tobytes())
    score(model, f"{anywhere}/in", f"{anywhere}/out", every=every, each_frame=True, scheduler=faulty_cluster)
    score(model, tmp_path / "stills", tmp_path / "each", scheduler=faulty_cluster)
    frames = rows_of(f"{anywhere}/out")
    assert [(row["frame"], row["offset_seconds"]) for row in frames] == [
        (index, pytest.approx(index / 25)) for index in range(0, 45, every)
    ]
    assert {row["time"].day for row in frames} == {1, 2}
    split, single = (read_dataset(out, "candidates") for out in (f"{anywhere}/out", tmp_path / "each"))
    assert len(split) and split.select(["x", "y", "score"]) == single.select(["x", "y", "score"])


def test_a_dry_run_counts_the_work_and_writes_nothing(run, archive, out, fill):
    write_video(archive / "clip.mkv", 30)
    work = run(archive, out, dry_run=True).estimate
    assert (work.stills, work.videos, work.frames) == (6, 1, 36) and work.seconds > 0
    assert not storage.exists(out)
    run(archive, out)
    summary = run(fill(archive, ["0.jpg", "new.jpg"], first=3), out, dry_run=True)
    assert (summary.estimate.stills, summary.estimate.again, summary.skipped) == (2, 1, 6)
    assert "Would score 2 stills and 0 videos" in summary.lines()[0]


def test_results_follow_an_archive_that_moved_with_them(run, fill, tmp_path):
    run(fill(tmp_path / "old/archive", ["a.jpg"]), tmp_path / "old/results")
    shutil.move(tmp_path / "old", tmp_path / "new")
    assert run(tmp_path / "new/archive", tmp_path / "new/results").skipped == 1


def test_a_flat_folder_is_listed_in_turns_that_give_each_source_once(fill, tmp_path, out, model, monkeypatch):
    monkeypatch.setattr(listing, "FILES_A_TURN", 5)
    monkeypatch.setattr(dispatch, "FIRST_COMMIT_SECONDS", 0)
    archive = fill(tmp_path / "a", names := [f"{number}.jpg" for number in range(23)])
    first, later = listing.Listing(listing.Archive.at(str(archive))).turn([listing.Folder()])
    assert (len(first), len(later)) == (5, 4)
    assert score(model, archive, out, workers=1).frames == 23
    assert [row["source"] for row in rows_of(out)] == sorted(names)
