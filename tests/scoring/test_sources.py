"""A source is known by its content: files that are touched, moved, overwritten, emptied or late."""

import os
import shutil
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from gabormark.commands.prune import prune
from gabormark.commands.status import status
from gabormark.data import storage
from gabormark.data.results import manifest
from gabormark.data.results.content import is_as_scored
from gabormark.data.results.results import open_results
from tests import servers
from tests.archive.videos import write_video
from tests.scoring.reading import read_all, rows_of

NAMES = [f"gate/2026-03-0{day}/120000.jpg" for day in (1, 2, 3)]


def touch(folder):
    for file in folder.rglob("*.*"):
        os.utime(file, (file.stat().st_mtime + 5,) * 2)


def sources(out, dataset="frames"):
    return sorted({row["source"] for row in rows_of(out, dataset)})


def record(path, hour, frames=12):
    return write_video(path, frames, metadata={"creation_time": f"2026-03-01T{hour}:00:00Z"})


def test_touched_files_change_nothing_and_are_read_once(run, archive, out):
    record(archive / "clip.mkv", 10)
    os.utime(archive / "0.jpg", (0, 0))
    run(archive, out)
    prune(out, "2020-01-01")
    before = read_all(out)
    touch(archive)
    os.utime(archive / "0.jpg")
    summary = run(archive, out)
    assert (summary.sources, summary.skipped, summary.events) == (0, 7, {"touched": 7})
    assert read_all(out) == before and "0.jpg" not in sources(out)
    assert status(out).pending == 0 and not run(archive, out).events


def test_files_that_are_restored_change_nothing(run, fill, catalog, anywhere):
    folder, out = fill(f"{anywhere}/in", NAMES), f"{anywhere}/out"
    run(catalog(folder), out)
    prune(out, "2026-03-02")
    before = read_all(out)
    storage.delete_folder(folder)
    fill(folder, NAMES)
    assert run("@cameras", out).sources == 0 and read_all(out) == before and sources(out) == NAMES[1:]


def test_a_moved_file_keeps_its_rows_and_tracks_and_a_copy_gets_its_own(
    run, fill, catalog, anywhere, tmp_path
):
    folder, out = fill(f"{anywhere}/in", [*NAMES, "undated.jpg"]), f"{anywhere}/out"
    storage.write_bytes(f"{folder}/clip.mkv", record(tmp_path / "clip.mkv", 10).read_bytes())
    run(catalog(folder), out)
    before = read_all(out)
    for name in NAMES[0], "clip.mkv", "undated.jpg":
        storage.move(f"{folder}/{name}", f"{folder}/done/{name}")
    summary = run("@cameras", out)
    assert (summary.sources, summary.events) == (0, {"moved": 3})
    assert sources(out) == sorted([f"done/{NAMES[0]}", "done/clip.mkv", "done/undated.jpg", *NAMES[1:]])
    names = ["track", "camera", "time"]
    assert read_all(out)["tracks"].select(names) == before["tracks"].select(names)
    assert f"done/{NAMES[0]}" in {row["first_source"] for row in rows_of(out, "tracks")}
    fill(folder, ["undated.jpg"], first=3)
    assert run("@cameras", out).sources == 1
    assert len(rows_of(out, "tracks")) == len(before["tracks"]) + 1


def test_of_two_copies_that_outlive_a_file_one_is_new(run, archive, out):
    run(archive, out)
    for folder in "backup", "done":
        (archive / folder).mkdir()
        shutil.copy2(archive / "0.jpg", archive / folder)
    (archive / "0.jpg").unlink()
    assert run(archive, out).sources == 1
    assert sources(out)[5:] == ["backup/0.jpg", "done/0.jpg"] and len(rows_of(out)) == 7


def test_a_pruned_file_that_is_moved_stays_pruned(run, fill, catalog, out, tmp_path):
    folder = fill(tmp_path / "a", NAMES)
    run(catalog(folder), out)
    prune(out, "2026-03-02")
    (folder / NAMES[0]).rename(folder / "kept.jpg")
    assert run("@cameras", out).sources == 0 and sources(out) == NAMES[1:]
    shutil.copy2(folder / "kept.jpg", folder / "copy.jpg")
    assert run("@cameras", out).sources == 0 and sources(out) == NAMES[1:]
    assert not run("@cameras", out).events


def test_a_file_that_gets_another_name_and_another_age_counts_once(run, fill, anywhere):
    archive, out = fill(f"{anywhere}/in", ["a.jpg"]), f"{anywhere}/out"
    run(archive, out)
    storage.delete(f"{archive}/a.jpg")
    assert run(fill(archive, ["done/b.jpg"]), out).sources == 0 and sources(out) == ["done/b.jpg"]


def test_the_same_bytes_at_another_time_are_another_frame(run, fill, catalog, out, tmp_path):
    folder = fill(tmp_path / "a", NAMES[:1])
    touch(folder)
    run(catalog(folder), out)
    (folder / NAMES[0]).unlink()
    assert run(fill(folder, NAMES[1:2]) and "@cameras", out).sources == 1
    assert sources(out) == NAMES[:2]


def test_a_file_that_is_moved_to_another_camera_is_that_cameras(run, fill, catalog, out, tmp_path):
    folder = fill(tmp_path / "a", NAMES[:1])
    run(catalog(folder), out)
    (folder / "gate").rename(folder / "yard")
    run("@cameras", out)
    assert [row["camera"] for dataset in ("frames", "tracks") for row in rows_of(out, dataset)] == [
        "yard"
    ] * 2


def test_a_loop_recorder_loses_no_recording(run, fill, anywhere, tmp_path):
    archive, out = f"{anywhere}/in", f"{anywhere}/out"
    for turn, hour in enumerate((10, 11, 10, 12)):  # its clock is reset once
        storage.write_bytes(f"{archive}/loop.mkv", record(tmp_path / "a.mkv", hour, 3 + turn).read_bytes())
        summary = run(fill(archive, ["latest.jpg"], first=turn), out)
    assert summary.events == {"retired": 1, "replaced": 1} and "were replaced: 1" in "".join(summary.lines())
    assert Counter(row["source"] for row in rows_of(out)) == {
        "latest.jpg": 1,
        "loop.mkv@20260301T100000Z": 3,
        "loop.mkv@20260301T110000Z": 4,
        "loop.mkv@20260301T100000Z+": 5,
        "loop.mkv": 6,
    }
    assert run(archive, out).sources == 0


def test_recordings_that_are_renamed_in_turn_count_once(run, out, tmp_path):
    (archive := tmp_path / "a").mkdir()
    for hour in 10, 11, 12, 13:
        for number in 1, 0:
            if (archive / f"{number}.mkv").exists():
                (archive / f"{number}.mkv").rename(archive / f"{number + 1}.mkv")
        record(archive / "0.mkv", hour, 3)
        assert run(archive, out).sources == 1
    hours = Counter((row["source"], row["time"].hour) for row in rows_of(out))
    assert hours == {("0.mkv", 13): 3, ("1.mkv", 12): 3, ("2.mkv", 11): 3, ("2.mkv@20260301T100000Z", 10): 3}


def test_a_file_that_turns_unreadable_keeps_its_rows(run, picture, anywhere, tmp_path):
    archive, out = f"{anywhere}/in", f"{anywhere}/out"
    video = record(tmp_path / "clip.mp4", 10).read_bytes()
    files = {f"{archive}/clip.mp4": video, f"{archive}/0.jpg": picture(0)}
    for path, data in files.items():
        storage.write_bytes(path, data)
    run(archive, out)
    before = read_all(out)
    for path in files:
        storage.write_bytes(path, b"")
    summary = run(archive, out)
    assert summary.is_incomplete and all("earlier rows are kept" in line for line in summary.failures)
    assert (summary.unreadable, read_all(out)) == (2, before) and not run(archive, out).is_incomplete
    for path, data in files.items():
        storage.write_bytes(path, data)
    assert run(archive, out).sources == 0 and read_all(out) == before


def test_whether_a_file_is_as_it_was_scored(run, fill, anywhere, tmp_path):
    folder, out = fill(f"{anywhere}/in", names := ["emptied.jpg", "other.jpg", "same.jpg"]), f"{anywhere}/out"
    run(folder, out)
    storage.write_bytes(f"{folder}/emptied.jpg", b"")
    run(folder, out)
    fill(folder, ["other.jpg"], first=5)
    results = open_results(out)
    scored = results.scored_as(results.parts[0], names)
    assert [is_as_scored(f"{folder}/{name}", scored[name]) for name in names] == [False, False, True]
    assert is_as_scored(f"{folder}/same.jpg", scored["same.jpg"]._replace(content=1)), "it was read"
    assert is_as_scored(str(fill(tmp_path, ["copy.jpg"], first=2) / "copy.jpg"), scored["same.jpg"])


def test_a_lookback_misses_neither_a_late_file_nor_a_long_recording(run, fill, catalog, out, tmp_path):
    def name(hours, suffix):
        return f"gate/{datetime.now(UTC) - timedelta(hours=hours):%Y-%m-%d/%H%M%S}.{suffix}"

    folder = fill(tmp_path / "a", [ancient := name(50, "jpg"), name(0, "jpg")])
    os.utime(folder / ancient, (0, 0))
    (video := folder / name(2, "ts")).parent.mkdir(exist_ok=True)
    write_video(video, 10)
    assert run(catalog(folder, lookback="3h"), out).frames == 11
    write_video(video, 20)
    fill(folder, [name(30, "jpg"), copied := name(40, "jpg")], first=2)
    os.utime(folder / copied, (0, 0))  # as `rsync -a` leaves it
    assert status(out).pending == 3
    assert run(catalog(folder, lookback="1h"), out).frames == 22
    assert ancient not in sources(out) and run("@cameras", out).skipped == 4


def test_a_lookback_on_s3_takes_a_file_that_is_uploaded_late(run, fill, catalog, s3, tmp_path):
    recent, late = (f"gate/{datetime.now(UTC) - timedelta(days):%Y-%m-%d/%H%M%S}.jpg" for days in (0, 9))
    folder, out = fill(f"{s3}/in", [recent]), f"{s3}/out"
    assert run(catalog(folder, lookback="3h"), out).frames == 1
    first_run = open_results(out).manifest.sweep.first_run.timestamp()
    servers.wait_until(  # S3 gives an object's age in whole seconds.
        lambda: storage.describe(f"{fill(folder, [late], first=1)}/{late}").modified > first_run,
        "a later second",
    )
    assert run("@cameras", out).frames == 1 and sources(out) == [late, recent]


@pytest.mark.parametrize(("files", "hours", "is_due"), [(5000, 0, True), (10**6, 1, False), (10**6, 2, True)])
def test_a_large_archive_is_swept_less_often(files, hours, is_due):
    now = datetime.now(UTC)
    last = now - timedelta(hours=hours)
    sweep = manifest.Sweep(first_run=now - timedelta(1), first_since=None, last=last, files=files)
    assert sweep.is_due(now) == is_due
