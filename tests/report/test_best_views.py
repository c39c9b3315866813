"""Crops and pages of tracks, and what happens to them as the results and the archive change."""

import os
import shutil
from datetime import timedelta
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from gabormark.commands.crops import crops
from gabormark.commands.prune import prune
from gabormark.commands.report import report
from gabormark.commands.score import score
from gabormark.data import storage
from gabormark.data.results.results import Results
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.crop_folder import CropFolder
from gabormark.sample import render_frame
from tests import servers
from tests.released.make import MODIFIED
from tests.report.planted import STARTED, findings, plant

# For each still: its hour, and its object's track and quality. Track 2 goes on past midnight.
VIEWS = {
    "a": (1, 1, 0.2),
    "b": (2, 1, 0.9),
    "c": (3, 1, 0.5),
    "d": (4, None, 1),
    "e": (23, 2, 0.3),
    "f": (25, 2, 0.8),
}


@pytest.fixture
def tracked(scenes, ready_model):
    """`tracked(folder, names)` makes results anew from those of the stills, and keeps their crops."""
    scene = scenes["north/a.jpg"]

    def make(folder, names=VIEWS):
        frames = []
        for name in names:
            hour, track, quality = VIEWS[name]
            storage.write_bytes(f"{folder}/archive/{name}.jpg", scene.jpeg())
            time, found = STARTED + timedelta(hours=hour), findings(scene.points + hour, [0.9])
            row = {"source": f"{name}.jpg", "frame": 0, "object": 1, "track": track, "camera": "gate"}
            row |= {"time": time, "first_time": time, "last_time": time, "frames": 3, "probability": 0.9}
            tracks = [row | {"moving": name == "b"}] if name in "bf" else []
            frame = ScoredFrame(row["source"], 0, None, "gate", time, 640, 200, found)
            frames.append(frame._replace(track=[track], quality=[quality], tracks=tracks))
        for name in storage.list_folder(f"{folder}/results")[0]:
            if name != "crops":
                storage.delete_folder(f"{folder}/results/{name}")
        return plant(f"{folder}/results", ready_model, f"{folder}/archive", frames)

    return make


def letters(folder):
    """The stills that have a listed crop, and those that have a file."""
    found = CropFolder.open(str(folder))
    return tuple(
        "".join(sorted(name[0] for name in names.to_pylist()))
        for names in (found.index["file"], found.files())
    )


def test_only_what_is_new_is_cut_and_a_users_folder_loses_nothing(tracked, tmp_path, scheduler):
    results, out = tracked(tmp_path), tmp_path / "crops"

    def written(**options):
        return crops(results, out, scheduler=scheduler, **options).written

    assert (written(best=1, since="2026-03-10"), letters(out)) == (1, ("f", "f"))
    assert (written(best=2), letters(out)) == (3, ("bcef", "bcef"))
    assert (written(best=1), letters(out)) == (0, ("bf", "bcef"))
    (out / "b.jpg_0_1.png").unlink()
    assert (written(best=1), written(best=1, since="2026-03-10"), letters(out)[0]) == (1, 0, "bf")
    assert (written(best=1, size="50x20"), written(size="50x20"), letters(out)[0]) == (2, 4, "abcdef")


def test_the_results_own_crops_follow_their_rows(tracked, anywhere, scheduler, monkeypatch):
    results = tracked(anywhere, "abcde")
    out = f"{results}/crops"
    assert (crops(results, out, best=1, scheduler=scheduler).written, letters(out)) == (2, ("be", "be"))
    tracked(anywhere)
    assert (crops(results, out, best=1, scheduler=scheduler).written, letters(out)) == (1, ("bf", "bf"))
    with monkeypatch.context() as patch:
        patch.setattr(Results, "read", lambda *_: pytest.fail("A day that had not changed was read."))
        assert crops(results, out, best=1, scheduler=scheduler).kept == 2

    storage.delete(f"{anywhere}/archive/b.jpg")
    summary = crops(results, out, best=1, size="50x20", scheduler=scheduler)
    assert (list(summary.unreadable), letters(out)) == (["b.jpg"], ("bf", "bf"))

    for name in "left-by-a-kill.jpg_0_1.png", "notes.txt":
        storage.write_bytes(f"{out}/{name}", b"x")
    prune(results, "2026-03-10", dry_run=True)
    assert letters(out) == ("bf", "bfl")
    prune(results, "2026-03-10")
    assert letters(out) == ("f", "f") and storage.exists(f"{out}/notes.txt")


def test_the_page_counts_passes_and_draws_their_paths(tracked, tmp_path, browse):
    summary = report(tracked(tmp_path), tmp_path / "a.html")

    assert ["gate", "1", "1"] in [line.split() for line in summary.lines()]
    page = browse(tmp_path / "a.html")
    assert page.locator("#passes td").all_inner_texts() == ["gate", "1", "1", "", "", "1", *[""] * 21]
    assert page.locator("#paths figcaption").all_inner_texts() == ["b.jpg\n3 frames, probability 0.900"]
    assert page.locator("#paths img").count() == 1
    browse(tmp_path / "a.html", width=380)


@pytest.fixture
def snapshot(ready_model, tmp_path, scheduler):
    """An archive whose one still is always called latest.jpg, and a function that overwrites it."""

    def take(seed):
        storage.write_bytes(f"{tmp_path}/in/latest.jpg", render_frame(seed, (320, 240), vehicles=1).jpeg())

    take(1)
    assert (
        score(ready_model, f"{tmp_path}/in/**/*.jpg", tmp_path / "results", scheduler=scheduler).objects == 1
    )
    return take


def test_an_overwritten_source_is_left_out_but_a_touched_or_copied_one_is_not(snapshot, tmp_path, scheduler):
    results, page = tmp_path / "results", tmp_path / "a.html"
    os.utime(tmp_path / "in/latest.jpg", (1, 1))
    assert report(results, page).without_picture == 0
    copy = shutil.copytree(tmp_path / "in", tmp_path / "copy", copy_function=shutil.copy)
    snapshot(2)

    assert report(results, page).without_picture and "has changed since it was scored" in page.read_text()
    with pytest.raises(GabormarkError, match=r"latest\.jpg: the file has changed since it was scored"):
        crops(results, tmp_path / "crops", scheduler=scheduler)
    assert crops(results, tmp_path / "crops", archive=copy, scheduler=scheduler).written == 1


def test_a_moved_source_keeps_its_crop_when_another_takes_its_name(
    snapshot, ready_model, tmp_path, scheduler
):
    results, out = tmp_path / "results", tmp_path / "results/crops"
    crops(results, out, scheduler=scheduler)
    first = (out / "latest.jpg_0_1.png").read_bytes()
    Path(tmp_path, "in/latest.jpg").rename(tmp_path / "in/earlier.jpg")
    snapshot(2)
    score(ready_model, f"{tmp_path}/in/**/*.jpg", results, scheduler=scheduler)

    assert crops(results, out, scheduler=scheduler).written == 1

    cut = {
        row["source"]: (out / row["file"]).read_bytes()
        for row in pq.read_table(out / "crops.parquet").to_pylist()
    }
    assert cut["earlier.jpg"] == first != cut["latest.jpg"]


def test_crops_are_refused_where_the_archives_glob_would_match_them(snapshot, tmp_path, scheduler):
    (tmp_path / "link").symlink_to(tmp_path / "in")
    for out in "in/crops", "link/crops":
        with pytest.raises(UsageError, match="where `score` would take it in"):
            crops(tmp_path / "results", tmp_path / out, format="jpg")
    assert not (tmp_path / "in/crops").exists()
    assert crops(tmp_path / "results", tmp_path / "in/crops", scheduler=scheduler).written == 1


def test_format_1_knows_a_source_by_its_age_and_takes_a_copy_on_trust(tmp_path, scheduler):
    folder = shutil.copytree(servers.ROOT / "tests/released/1", tmp_path / "released")
    for source in (folder / "frames").rglob("*.*"):
        os.utime(source, (MODIFIED, MODIFIED))
    objects = pq.read_table(folder / "results/objects")["source"].to_pylist()
    copy = shutil.copytree(folder / "frames", tmp_path / "copy", copy_function=shutil.copy)
    (folder / "frames" / objects[0]).touch()

    summary = crops(folder / "results", tmp_path / "crops", best=1, scheduler=scheduler)
    assert (list(summary.unreadable), summary.written) == (
        objects[:1],
        len(objects) - objects.count(objects[0]),
    )
    summary = crops(folder / "results", tmp_path / "crops", best=1, archive=copy, scheduler=scheduler)
    assert summary.written + summary.kept == len(objects)
