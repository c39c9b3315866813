import os
import shutil
import warnings
from dataclasses import replace
from datetime import datetime
from functools import cache

import duckdb
import numpy as np
import pytest
import xarray

from gabormark.commands import cubes as job
from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.archive.stills import decode_still
from gabormark.data.cubes import writer as cube_writer
from gabormark.data.cubes.reader import REPLACED, CubeStore, StagedCube
from gabormark.data.model_file.container import read_model, write_model
from gabormark.data.results import lease
from gabormark.data.results.lease import hold_lease
from gabormark.errors import GabormarkError
from gabormark.sample import render_frame
from tests.archive.videos import one_pass, write_video
from tests.scoring.conftest import RELEASED


@pytest.fixture
def paper_model():
    return RELEASED / "paper.model"


@cache
def jpeg(seed, size=(160, 120)):
    return render_frame(seed, size, vehicles=1).jpeg()


@pytest.fixture
def archive(tmp_path):
    for seed in range(5):
        storage.write_bytes(f"{tmp_path}/archive/{seed}.jpg", jpeg(seed))
    return tmp_path / "archive"


@pytest.fixture
def store(paper_model, archive, scheduler, tmp_path):
    def run(out=tmp_path / "cubes.zarr", model=paper_model, archive=archive, **options):
        return job.cubes(model, archive, out, scheduler=scheduler, **options)

    return run


def opened(location, group=None):
    with warnings.catch_warnings(action="error"):
        return xarray.open_zarr(storage.zarr_store(location), group=group).load()


def assert_holds(dataset, archive, model, names):
    model = read_model(str(model))
    assert dataset.source.values.tolist() == names
    for name, response in zip(names, dataset.response.values, strict=True):
        np.testing.assert_array_equal(
            response, model.cube(decode_still((archive / name).read_bytes())).response
        )


def test_xarray_reads_each_frames_cube(store, archive, paper_model, anywhere):
    (archive / "wide.jpg").write_bytes(jpeg(9, (200, 96)))
    summary = store(anywhere)
    assert (summary.frames, summary.failed, summary.groups) == (6, 0, {(160, 120): "", (200, 96): "200x96"})
    dataset, model = opened(anywhere), read_model(str(paper_model))
    assert list(dataset.data_vars) == ["response"]
    assert dataset.response.dims == ("frame", "frequency", "orientation", "y", "x")
    assert dataset.response.dtype == np.complex64
    np.testing.assert_array_equal(dataset.frequency, model.bank.frequencies)
    np.testing.assert_array_equal(dataset.x, model.cube(np.zeros((120, 160), np.uint8)).x)
    assert np.isnat(dataset.time).all()
    assert_holds(dataset, archive, paper_model, [f"{seed}.jpg" for seed in range(5)])
    assert_holds(opened(anywhere, "200x96"), archive, paper_model, ["wide.jpg"])


def test_video_frames_with_their_times(store, paper_model, tmp_path):
    video = write_video(tmp_path / "a.mp4", 300, metadata={"creation_time": "2026-03-01T12:00:00Z"})
    dataset = opened(store(archive=video, every=70).location)
    assert dataset.source_frame.values.tolist() == [0, 70, 140, 210, 280]
    assert dataset.time.values[1] == np.datetime64(datetime(2026, 3, 1, 12, 0, 2, 800_000))
    expected = read_model(str(paper_model)).cube(one_pass(video)[280]).response
    np.testing.assert_array_equal(dataset.response[-1], expected)


def test_rerun_does_only_new_and_changed_sources(store, archive, paper_model):
    store()
    (archive / "1.jpg").write_bytes(jpeg(11))
    (archive / "4.jpg").write_bytes(jpeg(14, (200, 96)))
    (archive / "5.jpg").write_bytes(jpeg(5))
    summary = store()
    assert (summary.frames, summary.skipped) == (3, 3)
    dataset = opened(summary.location)
    assert dataset.error.values[4] == REPLACED and np.isnan(dataset.response[4]).all()
    assert_holds(
        dataset.drop_isel(frame=4), archive, paper_model, ["0.jpg", "1.jpg", "2.jpg", "3.jpg", "5.jpg"]
    )
    assert store().frames == 0


def test_a_moved_file_keeps_its_row_and_a_copy_gets_its_own(store, archive, paper_model):
    store()
    (archive / "done").mkdir()
    (archive / "1.jpg").rename(archive / "done/1.jpg")
    shutil.copy2(archive / "2.jpg", archive / "done")
    summary = store()
    assert (summary.frames, summary.skipped, store().frames) == (1, 5, 0)
    names = ["0.jpg", "done/1.jpg", "2.jpg", "3.jpg", "4.jpg", "done/2.jpg"]
    assert_holds(opened(summary.location), archive, paper_model, names)


def test_a_file_is_known_by_its_bytes_under_any_name_and_age(store, archive, paper_model):
    store()
    (archive / "1.jpg").rename(archive / "renamed.jpg")
    for name in "renamed.jpg", "2.jpg":
        os.utime(archive / name, (0, 0))
    summary = store()
    assert (summary.frames, summary.skipped) == (0, 5)
    assert_holds(
        opened(summary.location), archive, paper_model, ["0.jpg", "renamed.jpg", "2.jpg", "3.jpg", "4.jpg"]
    )
    (archive / "2.jpg").write_bytes(jpeg(7))
    assert store().frames == 1


def test_unreadable_sources_are_reported_and_filled_in_once_whole(store, archive, paper_model):
    whole = (archive / "2.jpg").read_bytes()
    (archive / "2.jpg").write_bytes(whole[:-1000])
    (archive / "junk.png").write_text("junk")
    (archive / "junk.mp4").write_text("junk")
    summary = store()
    assert (summary.frames, summary.failed) == (4, 3)
    dataset = opened(summary.location)
    assert "cut short" in dataset.error.values[2] and np.isnan(dataset.response[2]).all()
    assert store().failed == 2
    os.utime(archive / "2.jpg", (0, 0))
    assert store().failed == 3
    (archive / "2.jpg").write_bytes(whole)
    assert_holds(opened(store().location), archive, paper_model, [f"{seed}.jpg" for seed in range(5)])


def test_a_deleted_or_emptied_chunk_is_named_and_mended(store, archive, paper_model, anywhere):
    store(anywhere)
    deleted, emptied = (f"{anywhere}/response/c.{row}.0.0.0.0" for row in (1, 3))
    storage.delete(deleted)
    storage.write_bytes(emptied, b"")
    summary = store(anywhere)
    assert summary.frames == 2 and summary.lines()[-2:] == [f"  {deleted}", f"  {emptied}"]
    assert_holds(opened(summary.location), archive, paper_model, [f"{seed}.jpg" for seed in range(5)])


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("step", "times"),
    [("_create_group", 1), ("_create_group", 2), ("_grow", 1), ("_place_chunk", 3), ("_write_columns", 1)],
)
def test_run_that_dies_after_any_step_resumes(store, archive, paper_model, monkeypatch, step, times):
    (archive / "3.jpg").write_bytes(jpeg(3, (200, 96)))
    real, calls = getattr(cube_writer.CubeWriter, step), []

    def dying(*arguments):
        calls.append(result := real(*arguments))
        if len(calls) == times:
            raise Killed
        return result

    monkeypatch.setattr(cube_writer.CubeWriter, step, dying)
    with pytest.raises(Killed):
        store()
    (archive / "4.jpg").rename(archive / "20.jpg")  # so that rows are given out differently
    location = store().location
    dataset = opened(location)
    assert_holds(dataset, archive, paper_model, ["0.jpg", "1.jpg", "2.jpg", "20.jpg"])
    assert_holds(opened(location, "200x96"), archive, paper_model, ["3.jpg"])


def test_a_file_that_crashes_or_hangs_its_worker_fails_alone(paper_model, archive, faulty_cluster, tmp_path):
    for name in "crash.jpg", "hang.jpg":
        (archive / name).write_bytes(jpeg(0))
    summary = job.cubes(paper_model, archive, tmp_path / "cubes.zarr", scheduler=faulty_cluster)
    assert (summary.frames, summary.failed) == (5, 2)
    crash, hang = opened(summary.location).error.values[5:]
    assert "crashed" in crash and "time limit" in hang


def test_a_second_run_is_refused_and_an_overtaken_one_cannot_write(store, archive, paper_model, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.1)
    location = store().location
    with hold_lease(location) as stalled:
        with pytest.raises(GabormarkError, match="Another run is writing"):
            store()
        writer = cube_writer.CubeWriter(stalled, read_model(str(paper_model)))
        writer.add([StagedCube(CubeStore.open(location).rows()["0.jpg"][0], None)])
        monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
        store()
        with pytest.raises(GabormarkError, match="took over"):
            writer.commit([])
    assert_holds(opened(location), archive, paper_model, [f"{seed}.jpg" for seed in range(5)])


def test_failed_write_is_explained_and_the_next_run_makes_it_good(store, archive, paper_model, tmp_path):
    (archive / "4.jpg").rename(tmp_path / "4.jpg")
    location = store().location
    (tmp_path / "4.jpg").rename(archive / "4.jpg")
    (obstacle := tmp_path / "cubes.zarr/response/c.4.0.0.0.0").mkdir()
    with pytest.raises(storage.StorageError, match=r"Cannot move .*cubes\.zarr"):
        store()
    assert opened(location).sizes["frame"] == 4
    obstacle.rmdir()
    assert_holds(opened(store().location), archive, paper_model, [f"{seed}.jpg" for seed in range(5)])


def test_newer_store_is_refused(store, tmp_path):
    metadata = tmp_path / "cubes.zarr/zarr.json"
    store()
    metadata.write_text(metadata.read_text().replace('cubes_version": 1', 'cubes_version": 2'))
    with pytest.raises(GabormarkError, match=r"format version 2\. Upgrade"):
        store()


def test_other_folders_archives_and_settings_are_refused(store, archive, paper_model, tmp_path):
    with pytest.raises(GabormarkError, match="holds other files"):
        store(archive)
    with pytest.raises(GabormarkError, match="no archive"):
        store(archive=archive / "typo")
    store()
    for change, message in [({"every": 2}, "every 1"), ({"archive": archive / "0.jpg"}, "with archive")]:
        with pytest.raises(GabormarkError, match=message):
            store(**change)
    model = read_model(str(paper_model))
    denser = replace(model.settings.bank, samples_per_wavelength=5.0)
    write_model(replace(model, settings=replace(model.settings, bank=denser)), f"{tmp_path}/other")
    with pytest.raises(GabormarkError, match="another bank or stride"):
        store(model=tmp_path / "other")


def test_scoring_the_store_gives_the_rows_of_the_archive(
    store, archive, paper_model, scheduler, tmp_path, monkeypatch
):
    score(paper_model, archive, tmp_path / "direct", scheduler=scheduler)
    (tmp_path / "catalog.yaml").write_text(str({"cubes": {"responses": {"path": store().location}}}))
    monkeypatch.setenv("GABORMARK_CATALOG", str(tmp_path / "catalog.yaml"))
    score(paper_model, "@responses", tmp_path / "stored", scheduler=scheduler)
    for dataset, columns in {"frames": "* exclude checksum", "candidates": "*"}.items():  # it has no pixels
        direct, stored = (
            duckdb.sql(
                f"select {columns} from '{tmp_path}/{results}/{dataset}/*.parquet' order by all"
            ).fetchall()
            for results in ("direct", "stored")
        )
        assert direct and direct == stored


def test_command_exits_3_for_unreadable_input(command, archive, paper_model, scheduler, tmp_path):
    (archive / "junk.jpg").write_text("junk")
    done = command("cubes", paper_model, archive, "--out", tmp_path / "cubes.zarr", "--scheduler", scheduler)
    assert done.returncode == 3, done.stderr
    assert "Stored 5 cubes" in done.stdout and "junk.jpg: not a JPEG" in done.stdout
