import json
import os
import shutil
from datetime import UTC, datetime

import pytest

from gabormark.commands.prune import prune
from gabormark.commands.status import status
from gabormark.data import storage
from gabormark.errors import GabormarkError, UsageError
from gabormark.sample import render_frame
from tests.archive.videos import write_video
from tests.scoring.reading import files_of, read_all, read_file, rows_of

NAMES = [f"gate/2026-03-0{day}/{hour}0000.jpg" for day in (1, 2, 3) for hour in (10, 20)]


def test_status_shows_done_failed_pending_lineage_and_cameras(run, fill, catalog, out, tmp_path, command):
    folder = fill(tmp_path / "a", [*NAMES, "yard/2026-03-01/090000.jpg"])
    for name in "bad1.jpg", "bad2.jpg":
        (folder / name).write_bytes(b"no picture")
    run(catalog(folder), out)
    run("@cameras", out, top_k=1, on_change="keep")
    fill(folder, [NAMES[0], "gate/2026-03-04/100000.jpg"], first=8)
    found = json.loads(command("status", out, "--json").stdout)
    assert [found[key] for key in ("frames", "failed", "sources", "pending")] == [7, 2, 9, 2]
    assert [(reason["source"], reason["frames"]) for reason in found["reasons"]] == [("bad1.jpg", 2)]
    assert [(camera["name"], camera["frames"], camera["last_frame"]) for camera in found["cameras"]] == [
        ("gate", 6, "2026-03-03T20:00:00Z"),
        ("yard", 1, "2026-03-01T09:00:00Z"),
    ]
    assert (found["tracks"], found["cameras"][0]["tracks"], len(found["cameras"][0]["sizes"])) == (7, 6, 2)
    assert [entry["recipe"]["top_k"] for entry in found["lineage"]] == [5, 1] and found["frames_a_second"] > 0
    shutil.rmtree(folder)
    text = "\n".join(status(out).lines())
    assert (
        "Pending: unknown. There is no archive" in text and "2 like bad1.jpg" in text and "(in use)" in text
    )


def test_the_detection_rate_is_the_share_of_frames_with_an_object(run, archive, out):
    (archive / "road.jpg").write_bytes(render_frame(1, (320, 240), vehicles=0).jpeg())
    run(archive, out)
    [camera] = status(out).cameras
    assert camera.detection_rate == 6 / 7


def test_a_folder_with_no_results_is_named(out):
    for job in status, lambda results: prune(results, "2026-01-01"):
        with pytest.raises(GabormarkError, match="There are no results at"):
            job(out)
    assert not storage.exists(out)


def test_pruned_frames_are_gone_and_are_not_scored_again(run, fill, catalog, anywhere):
    folder, out = fill(f"{anywhere}/in", NAMES), f"{anywhere}/out"
    run(catalog(folder, timezone="Asia/Tokyo"), out)
    before = read_all(out)
    assert prune(out, "2026-03-02T15:00", dry_run=True).removed == 3 and read_all(out) == before
    summary = prune(out, "2026-03-02T15:00")
    assert (summary.removed, summary.kept) == (3, 3)
    assert not any(name.startswith("2026-03-01") for name in files_of(out, "candidates"))
    assert (status(out).pending, status(out).pruned_sources) == (0, 3)
    assert run("@cameras", out, top_k=1, on_change="rescore", retry_failed=True).sources == 3
    assert run(fill(folder, NAMES[:3], first=7) and "@cameras", out, top_k=1).frames == 0
    assert run("@cameras", out, top_k=1).sources == 0
    for dataset in "frames", "candidates", "objects", "tracks":
        assert sorted({row["source"] for row in rows_of(out, dataset)}) == NAMES[3:]
    for file in storage.list_files(f"{out}/_state"):
        data = storage.read_bytes(f"{out}/_state/{file.name}")
        if file.name.endswith(".parquet"):
            data = str(read_file(out, "_state", file.name).to_pylist()).encode()
        assert not any(name.encode() in data for name in NAMES[:3])


def test_an_undated_frame_is_as_old_as_its_file(run, archive, out, command):
    old = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    os.utime(archive / "1.jpg", (old, old))
    run(archive, out)
    assert "Removed 1 frames" in command("prune", out, "--before", "30d").stdout
    assert "1.jpg" not in {row["source"] for row in rows_of(out, "candidates")}
    assert run(archive, out).sources == 0


def test_a_pruned_video_that_grows_brings_back_no_old_frames(run, archive, out):
    recorded = {"creation_time": "2026-03-01T23:59:59Z"}
    write_video(archive / "clip.mkv", 30, metadata=recorded)
    run(archive, out)
    assert prune(out, "2026-03-02").removed == 25
    write_video(archive / "clip.mkv", 40, metadata=recorded)
    run(archive, out)
    assert [row["frame"] for row in rows_of(out) if row["source"] == "clip.mkv"] == list(range(25, 40))


def test_a_partly_pruned_video_has_its_other_frames_rescored(run, anywhere, tmp_path):
    out = anywhere
    video = write_video(tmp_path / "clip.mkv", 40, metadata={"creation_time": "2026-03-01T23:59:59Z"})
    run(video, out)
    prune(out, "2026-03-02")
    summary = run(video, out, every=2, on_change="rescore")
    assert (summary.sources, summary.frames) == (1, 7)
    assert [row["frame"] for row in rows_of(out)] == list(range(26, 40, 2))


@pytest.mark.parametrize("before", ["6m", "6 M"])
def test_minutes_or_months_is_refused(run, archive, out, before):
    run(archive, out)
    with pytest.raises(UsageError, match="minutes or months"):
        prune(out, before)
    assert prune(out, "6min").kept == 6
