"""Running again, and running after any failure, gives the rows of one undisturbed run."""

import io
import json
import os
import resource
import shutil
import threading
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from PIL import Image

from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.model_file.container import read_model, write_model
from gabormark.data.results import lease, publisher
from gabormark.engine.runner import dispatch
from gabormark.errors import GabormarkError, UsageError
from gabormark.sample import render_frame
from tests.archive.videos import write_video
from tests.scoring.reading import files_of, read_all, read_file, rows_of


@pytest.fixture
def undisturbed(run, tmp_path):
    """`undisturbed(archive)` is what a first run gives."""
    numbers = count()

    def fresh(archive, **options):
        out = tmp_path / f"undisturbed{next(numbers)}"
        run(archive, out, **options)
        return read_all(out)

    return fresh


def test_a_rerun_scores_only_new_and_changed_sources(run, fill, anywhere, undisturbed):
    archive, out = fill(f"{anywhere}/in", ["a.jpg", "b.jpg", "c.jpg"]), f"{anywhere}/out"
    run(archive, out)
    files = files_of(out, "frames")
    assert run(archive, out).sources == 0
    summary = run(fill(archive, ["b.jpg", "d.jpg"], first=5), out)
    assert (summary.sources, summary.skipped) == (2, 2)
    assert read_all(out) == undisturbed(archive)
    assert files_of(out, "frames") == files
    assert not list(storage.list_files(f"{out}/_state/staging"))


def test_results_outlive_their_source(run, fill, anywhere):
    archive, out = fill(f"{anywhere}/in", ["a.jpg"]), f"{anywhere}/out"
    run(archive, out)
    before = read_all(out)
    storage.delete(f"{archive}/a.jpg")
    assert "Found no images or videos" in run(archive, out).lines()[0]
    assert read_all(out) == before


def test_a_frames_rows_do_not_depend_on_its_batch(model, scheduler, picture, tmp_path):
    large = [render_frame(number, (640, 360)).jpeg() for number in range(3)]
    archive = tmp_path / "a"
    for number, data in reversed(list(enumerate([large[0], picture(0), large[1], large[2], picture(1)]))):
        storage.write_bytes(f"{archive}/{number}.jpg", data)
        score(model, archive, tmp_path / "singly", scheduler=scheduler)
    score(model, archive, tmp_path / "together", workers=1)
    assert read_all(tmp_path / "singly") == read_all(tmp_path / "together")


def test_an_upload_in_progress_ends_up_scored_whole(run, archive, out, picture, tmp_path, undisturbed):
    whole = {"late.jpg": picture(7)}
    for name in "late.ts", "late.mp4":
        whole[name] = write_video(
            tmp_path / name, metadata={"creation_time": "2026-03-01T10:00:00Z"}
        ).read_bytes()
    for share in 0, 0.6, 1:
        for name, data in whole.items():
            (archive / name).write_bytes(data[: int(share * len(data))])
        summary = run(archive, out)
        assert bool(summary.failed) == (share < 1)
    assert read_all(out) == undisturbed(archive)


def test_uploads_that_are_caught_halfway_leave_no_heap_of_parts(run, archive, out, picture):
    exif, dated = Image.Exif(), io.BytesIO()
    exif.get_ifd(0x8769)[0x9003] = "2026:03:01 10:00:00"
    Image.open(io.BytesIO(picture(0))).save(dated, "JPEG", exif=exif)
    for number in range(3):
        for size in 1500, None:
            (archive / f"dated{number}.jpg").write_bytes(dated.getvalue()[:size])
            assert run(archive, out).failed == bool(size)
    assert [name[:5] for name in files_of(out, "frames")] == ["2026-", "empty", "undat"]


def test_a_failed_source_is_retried_on_request(run, archive, out, picture):
    bad = archive / "bad.jpg"
    bad.write_bytes(bytes(len(picture(0))))
    assert run(archive, out).failed == 1
    written = bad.stat().st_mtime_ns
    bad.write_bytes(picture(0))
    os.utime(bad, ns=(written, written))
    assert run(archive, out).sources == 0
    assert run(archive, out, retry_failed=True).sources == 1
    assert [row["status"] for row in rows_of(out)] == ["ok"] * 7


def test_small_runs_top_up_a_part_until_it_is_full(run, fill, out, tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "PART_ROWS", 80)  # a frame has 24, with its entry in the ledger
    for number in range(9):
        run(fill(tmp_path / "a", [f"{number}.jpg"]), out)
    assert sorted(len(read_file(out, "frames", name)) for name in files_of(out, "frames")) == [0, 1, 4, 4]


def test_a_changed_source_never_enters_another_file_that_a_reader_has_listed(run, fill, out, tmp_path):
    def record(day):
        write_video(archive / "latest.mp4", 3, metadata={"creation_time": f"2026-03-0{day}T10:00:00Z"})

    archive = fill(tmp_path / "a", ["still.jpg"])
    write_video(archive / "other.mp4", 3, metadata={"creation_time": "2026-03-02T09:00:00Z"})
    write_video(archive / "latest.mp4", 3)  # with no time of its own
    run(archive, out)
    [listed] = [name for name in files_of(out, "frames") if name.startswith("2026-03-02")]
    record(day=2)
    run(archive, out)
    assert set(read_file(out, "frames", listed)["source"].to_pylist()) == {"other.mp4"}
    assert [row["time"].day for row in rows_of(out) if row["source"] == "latest.mp4"] == [2, 2, 2]


def test_other_settings_need_a_choice(run, archive, out, fill, undisturbed):
    run(archive, out)
    fill(archive, ["new.jpg"])
    with pytest.raises(UsageError, match=r"--top-k 5.*--top-k 2.*--on-change keep"):
        run(archive, out, top_k=2)
    assert run(archive, out, top_k=2, on_change="keep").sources == 1
    assert run(archive, out, top_k=2).sources == 0
    assert len(rows_of(out, "candidates")) == 4 * (6 * 5 + 2)
    assert run(archive, out, top_k=2, on_change="rescore").sources == 6
    assert read_all(out) == undisturbed(archive, top_k=2)


def test_another_model_needs_a_choice_and_other_landmarks_are_refused(
    run, archive, out, model, scheduler, tmp_path
):
    run(archive, out)
    model, other = read_model(str(model)), str(tmp_path / "other.model")
    write_model(replace(model, landmarks=tuple("abcd")), other)
    with pytest.raises(GabormarkError, match="this model finds a, b, c, d"):
        score(other, archive, out, on_change="rescore", scheduler=scheduler)
    retrained = write_model(replace(model, fingerprint="retrained"), other)
    with pytest.raises(UsageError, match=retrained.identity):
        score(other, archive, out, scheduler=scheduler)
    score(other, archive, out, on_change="rescore", scheduler=scheduler)
    assert {row["model"] for row in rows_of(out)} == {retrained.identity}


def test_another_archive_is_refused(run, archive, out, fill, tmp_path):
    run(archive, out)
    with pytest.raises(GabormarkError, match="Give each archive its own results"):
        run(fill(tmp_path / "other", ["0.jpg"]), out)


def test_other_peoples_files_are_never_deleted(run, archive, out, fill):
    storage.write_bytes(f"{out}/frames/mine.parquet", b"mine")
    with pytest.raises(GabormarkError, match="already holds frames/"):
        run(archive, out)
    storage.move(f"{out}/frames/mine.parquet", f"{out}/notes.txt")
    Path(f"{out}/frames").rmdir()
    run(archive, out)
    storage.write_bytes(f"{out}/frames/mine.parquet", b"mine")
    run(fill(archive, ["0.jpg"], first=4), out, top_k=1, on_change="rescore")
    assert (
        storage.read_bytes(f"{out}/frames/mine.parquet") == storage.read_bytes(f"{out}/notes.txt") == b"mine"
    )


@pytest.mark.parametrize(
    ("table", "harm"),
    [("candidates", "folder"), ("frames", "deleted"), ("tracks", "emptied"), ("_state/ledger", "emptied"),
     ("objects", "garbled")],
)  # fmt: skip
def test_a_lost_file_is_named_and_mended(run, archive, out, fill, undisturbed, table, harm):
    run(archive, out)
    [file] = Path(out, table).glob("undated*")
    if harm == "folder":
        shutil.rmtree(file.parent)
    elif harm == "deleted":
        file.unlink()
    else:
        file.write_bytes(bytes(file.stat().st_size if harm == "garbled" else 0))
    summary = run(fill(archive, ["new.jpg"], first=6), out)
    assert f"  {file}" in summary.lines() and not summary.is_incomplete
    assert read_all(out) == undisturbed(archive)
    assert run(archive, out).lines() == [f"Nothing new was scored: {out}", "Sources already scored: 7"]


@pytest.mark.parametrize(
    "harm", [storage.delete, partial(storage.write_bytes, data=b"")], ids=["gone", "empty"]
)
def test_a_lost_file_is_named_and_mended_on_s3(run, archive, s3, undisturbed, harm):
    run(archive, s3)
    harm(file := f"{s3}/objects/{files_of(s3, 'objects')[-1]}")
    summary = run(archive, s3)
    assert summary.frames == 6 and f"  {file}" in summary.lines() and read_all(s3) == undisturbed(archive)


def test_what_cannot_be_mended_is_counted_and_keeps_its_other_rows(run, archive, out):
    run(archive, out)
    next(Path(out, "candidates").glob("undated*")).unlink()
    (archive / "0.jpg").unlink()
    summary = run(archive, out)
    assert (summary.frames, summary.lost, summary.is_incomplete) == (5, 1, True)
    assert len(rows_of(out, "objects")) == 6


def test_a_scheduled_run_finishes_an_interrupted_rescore(run, archive, anywhere, monkeypatch, undisturbed):
    run(archive, out := anywhere)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(publisher.Publisher, "commit", lambda *_: 1 / 0)
        run(archive, out, top_k=1, on_change="rescore")
    assert run(archive, out, top_k=1, on_change="keep").sources == 6
    assert read_all(out) == undisturbed(archive, top_k=1)


def test_a_video_that_was_interrupted_goes_on_from_its_last_commit(
    model, faulty_cluster, anywhere, tmp_path, monkeypatch
):
    """That cluster cuts spans of 20 frames."""

    def commit_and_die(self, prepared, commit=publisher.Publisher.commit):
        commit(self, prepared)
        raise ZeroDivisionError

    run, out = partial(score, model, f"{anywhere}/in", scheduler=faulty_cluster), f"{anywhere}/out"
    video = write_video(tmp_path / "clip.mp4", 200, options={"sc_threshold": "0"})
    storage.write_bytes(f"{anywhere}/in/clip.mp4", video.read_bytes())
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(dispatch, "FIRST_COMMIT_SECONDS", 0)
        patch.setattr(dispatch, "POLL_SECONDS", -1)
        patch.setattr(publisher.Publisher, "commit", commit_and_die)
        run(out)
    done = len(rows_of(out))
    assert 0 < done < 200 and run(out).frames == 200 - done
    run(tmp_path / "undisturbed")
    assert read_all(out) == read_all(tmp_path / "undisturbed")


def test_results_of_a_newer_format_are_refused(run, archive, out):
    run(archive, out)
    latest = max(Path(out, "_state/journal").iterdir())
    latest.write_text(json.dumps(json.loads(latest.read_text()) | {"format": 3}))
    with pytest.raises(GabormarkError, match="Upgrade gabormark"):
        run(archive, out)


def _fail_writes_after(allowed, patch):
    """As a kill does, or a disk that stays full. Returns the count of the writes that were tried."""
    tried = count()
    for name in "write_bytes", "create", "move", "delete", "delete_folder":

        def write(*arguments, real=getattr(storage, name)):  # noqa: B008
            if next(tried) >= allowed:
                raise storage.StorageError("No space left on device.")
            return real(*arguments)

        patch.setattr(storage, name, write)
    return tried


@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_run_may_stop_at_any_write(run, fill, tmp_path, monkeypatch, undisturbed, is_rerun):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 0)
    archive, out, start = fill(tmp_path / "a", ["a.jpg", "b.jpg"]), tmp_path / "out", tmp_path / "start"
    start.mkdir()
    if is_rerun:
        run(archive, start)
        fill(archive, ["b.jpg", "c.jpg"], first=4)
    expected = undisturbed(archive)
    for allowed in count():
        shutil.rmtree(out, ignore_errors=True)
        shutil.copytree(start, out)
        with monkeypatch.context() as patch:
            tried = _fail_writes_after(allowed, patch)
            try:
                run(archive, out)
            except storage.StorageError:
                read_all(out)
        run(archive, out)
        assert read_all(out) == expected, f"after {allowed} writes"
        if next(tried) <= allowed:
            break
    assert allowed > 15


def test_a_worker_whose_disk_is_full_loses_nothing(command, run, model, archive, out, fill, undisturbed):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))

    run(archive, out)
    before = read_all(out)
    fill(archive, [f"new{number}.jpg" for number in range(12)])
    done = command("score", model, archive, "--out", out, "--workers", 1, preexec_fn=limit_file_size)
    assert done.returncode == 1 and "Cannot write" in done.stderr and "Traceback" not in done.stderr
    assert read_all(out) == before
    run(archive, out)
    assert read_all(out) == undisturbed(archive)


def test_a_reader_during_a_rescore_sees_each_frame_once(run, fill, anywhere, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_COMMIT_SECONDS", 0)
    monkeypatch.setattr(publisher, "PART_ROWS", 400)
    archive, out = fill(f"{anywhere}/in", [f"{number}.jpg" for number in range(80)]), f"{anywhere}/out"
    run(archive, out)
    move, moving, counts = storage.move, threading.Lock(), []

    def move_and_read(source, target):
        with moving:
            move(source, target)
            counts.append(len(read_all(out)["frames"]))

    monkeypatch.setattr(storage, "move", move_and_read)
    run(archive, out, top_k=1, on_change="rescore")
    assert len(counts) >= 8 and set(counts) == {80}
    assert len(rows_of(out, "candidates")) == 4 * 80
