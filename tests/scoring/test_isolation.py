"""Files that crash or hang their process, and storage that fails. See faults/sitecustomize.py."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest

from gabormark.commands import score as job
from gabormark.data import storage
from gabormark.engine.isolation import Child, pack, unpack
from gabormark.engine.runner import dispatch
from gabormark.errors import GabormarkError
from tests import servers
from tests.archive.videos import write_video
from tests.scoring.reading import rows_of


@pytest.fixture
def run(model, faulty_cluster, monkeypatch):
    monkeypatch.setattr(dispatch, "RETRY_SECONDS", (0.01, 0.02))
    return partial(job.score, model, scheduler=faulty_cluster)


def errors(out):
    return {(row["source"], row["frame"]): row["error"] for row in rows_of(out) if row["error"]}


def test_only_the_file_that_crashes_or_hangs_fails(run, archive, out, fill):
    summary = run(fill(archive, ["crash.jpg", "hang.jpg", "odd.jpg", "once.jpg"]), out, timeout=60)
    assert 0 < float((archive / "hang.jpg.limit").read_text()) <= 60
    assert (summary.frames, summary.failed) == (7, 3)
    assert errors(out) == {
        ("crash.jpg", 0): "it crashed its process (Segmentation fault)",
        ("hang.jpg", 0): "it ran past the time limit (--timeout)",
        ("odd.jpg", 0): "ZeroDivisionError: nobody foresaw this",
    }
    assert (archive / "once.jpg.tries").exists()
    assert run(archive, out).sources == 0


def test_a_video_that_crashes_keeps_its_other_frames(run, archive, out):
    write_video(archive / "crash.mp4", 60, options={"sc_threshold": "0"})
    write_video(archive / "odd_header.mp4", 10)
    assert run(archive, out).frames == 6 + 25 + 20
    assert list(errors(out)) == [*(("crash.mp4", frame) for frame in range(25, 40)), ("odd_header.mp4", 0)]


def test_a_passing_storage_error_is_retried(run, archive, anywhere):
    out = anywhere
    write_video(archive / "clip.mp4", 45)
    for name in "2.jpg", "clip.mp4":
        (archive / f"{name}.fault").write_text("StorageError")
        (archive / f"{name}.once").touch()
    summary = run(archive, out)
    assert (summary.frames, summary.failed, len(rows_of(out))) == (51, 0, 51)
    assert not list(archive.glob("*.fault"))


@pytest.mark.parametrize(("kind", "postponed"), [("StorageError", 2), ("Forbidden", 2), ("NotFound", 0)])
def test_what_storage_does_not_give_keeps_its_rows_and_stays_pending(
    run, archive, out, fill, kind, postponed
):
    run(archive, out)
    before = rows_of(out, "candidates")
    write_video(fill(archive, ["2.jpg"], first=9) / "clip.mp4", 45)
    for name in "2.jpg", "clip.mp4":
        (archive / f"{name}.fault").write_text(kind)
    summary = run(archive, out)
    assert (summary.sources, summary.postponed, summary.failed) == (0, postponed, postponed)
    assert [row for row in rows_of(out, "candidates") if row["source"] != "clip.mp4"] == before
    assert not errors(out)
    for fault in archive.glob("*.fault"):
        fault.unlink()
    assert run(archive, out).frames == 1 + 20  # the video goes on, with the one span that is left
    assert len(rows_of(out)) == 6 + 45


def test_a_read_that_stalls_is_left_for_the_next_run(run, archive, out):
    (archive / "2.jpg.stall").touch()
    summary = run(archive, out, timeout=60)
    assert 0 < float((archive / "2.jpg.limit").read_text()) < 61
    assert (summary.frames, summary.postponed, summary.is_incomplete, errors(out)) == (5, 1, True, {})
    (archive / "2.jpg.stall").unlink()
    assert run(archive, out).frames == 1


def test_a_video_that_stalls_is_left_and_one_that_spins_fails(run, out, tmp_path):
    (archive := tmp_path / "a").mkdir()
    for name in "hang.mp4", "spin.mp4":
        write_video(archive / name, 30)
    assert run(archive, out).postponed == 1
    assert list(errors(out)) == [("spin.mp4", frame) for frame in range(25, 30)]


def test_an_archive_that_goes_away_is_a_failure(run, archive, out, fill):
    with ThreadPoolExecutor(1) as thread:
        summary = thread.submit(run, fill(archive, ["wait.jpg", "x.jpg"]), out)
        servers.wait_until((archive / "wait.jpg.waiting").exists, "the run to be halfway")
        archive.rename(archive.with_name("unmounted"))
        archive.mkdir()
        (archive / "wait.jpg.go").touch()
        servers.wait_until(lambda: not (archive / "wait.jpg.go").exists(), "the run to go on")
        with pytest.raises(GabormarkError, match="has gone away"):
            summary.result()
    assert len(rows_of(out)) == 7
    with pytest.raises(GabormarkError, match="has gone away"):
        run(archive, out)


def test_an_archive_on_s3_that_is_emptied_during_a_run_is_a_failure(run, fill, s3, monkeypatch):
    def empty_and_take(self, listed, take=dispatch.Runner._take):
        storage.delete_folder(f"{s3}/in")
        take(self, listed)

    monkeypatch.setattr(dispatch.Runner, "_take", empty_and_take)
    with pytest.raises(GabormarkError, match="has gone away"):
        run(fill(f"{s3}/in", ["a.jpg", "b.jpg"]), f"{s3}/out")
    assert rows_of(f"{s3}/out") == []


def test_an_outage_ends_the_run_and_blames_no_file(run, fill, out, tmp_path):
    archive = fill(tmp_path / "a", names := [f"{number}.jpg" for number in range(60)])
    for name in names:
        (archive / f"{name}.fault").write_text("StorageError")
    with pytest.raises(storage.StorageError, match="on purpose"):
        run(archive, out)
    assert rows_of(out) == []


def test_a_process_that_dies_by_itself_is_an_error_and_not_a_bad_file():
    with closing(Child()) as child:
        with pytest.raises(GabormarkError, match=r"no file is to blame.*exit status 7"):
            child.run(pack(os._exit, 7))
        with pytest.raises(RuntimeError, match="ValueError"):
            unpack(child.run(pack(int, "x")))
        assert unpack(child.run(pack(abs, -2))) == 2


def test_a_scoring_process_does_not_inherit_the_nannys_allocator_setting(monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    with closing(Child()) as child:
        assert int(unpack(child.run(pack(os.getenv, "MALLOC_TRIM_THRESHOLD_")))) > 10_000_000
