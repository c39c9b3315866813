"""Tracks as `score` writes them: across spans, files, stills and midnight, and in any order of arrival."""

from datetime import UTC, datetime, timedelta
from functools import cache

import cv2
import duckdb
import pytest

from gabormark.commands.prune import prune
from gabormark.commands.status import status
from gabormark.data import storage
from gabormark.data.results import publisher, slots
from gabormark.data.results.lease import hold_lease
from gabormark.data.results.results import open_results
from gabormark.data.results.shots import read_shot
from gabormark.engine.scoring import job
from gabormark.sample.video import RATE, Pass, encoded, render_video
from tests.scoring.reading import files_of, read_all, rows_of

MIDNIGHT = datetime(2026, 3, 2, tzinfo=UTC)
SECONDS = 4


@cache
def traffic():
    """One vehicle drives through, and is in view one second in. Then another does."""
    passes = [Pass((2,), -0.5), Pass((1,), 1.5)]
    return [frame.pixels for frame in render_video(passes, range(SECONDS * RATE), (320, 240))]


@cache
def parked():
    return encoded([traffic()[RATE]] * RATE)


def name_at(seconds, suffix="mp4"):
    return f"gate/{MIDNIGHT + timedelta(seconds=seconds):%Y-%m-%d/%H%M%S}.{suffix}"


@cache
def files():
    """The traffic in files of a second. Midnight comes while the first vehicle is in view."""
    return {name_at(second - 1): encoded(traffic()[second * RATE :][:RATE]) for second in range(SECONDS)}


def write(folder, contents):
    for name, data in contents.items():
        storage.write_bytes(f"{folder}/{name}", data)
    return folder


def checked_tracks(out):
    """The tracks in order, once they are seen to agree with the objects."""
    objects, tracks = rows_of(out, "objects"), rows_of(out, "tracks")
    assert {row["track"] for row in objects} - {None} == {track["track"] for track in tracks}
    for track in tracks:
        own = [row for row in objects if row["track"] == track["track"]]
        best = max(own, key=lambda row: row["quality"])
        assert len(own) == track["frames"]
        assert all(best[key] == track[key] for key in ("source", "frame", "object", "camera", "time"))
    return sorted(tracks, key=lambda track: (track["first_source"], track["first_frame"]))


@pytest.mark.parametrize("each_frame", [False, True])
def test_each_vehicle_is_one_track_across_spans(run, out, tmp_path, monkeypatch, each_frame):
    monkeypatch.setattr(job, "TRACKED_SPAN_FRAMES", RATE)
    monkeypatch.setattr(job.Job, "span_frames", RATE)
    summary = run(
        write(tmp_path / "a", {"clip.mp4": encoded(traffic(), g=str(RATE))}), out, each_frame=each_frame
    )
    first, second = checked_tracks(out)
    assert (summary.frames, summary.tracks, first["moving"], second["moving"]) == (
        SECONDS * RATE,
        2,
        True,
        True,
    )
    assert first["first_frame"] < RATE <= first["last_frame"] < second["first_frame"]


def test_files_may_arrive_in_any_order_and_on_either_side_of_midnight(run, catalog, anywhere, tmp_path):
    run(catalog(write(tmp_path / "all", files())), together := str(tmp_path / "together"))
    first, _ = checked_tracks(together)
    assert first["first_time"] < MIDNIGHT <= first["last_time"]
    for index in 3, 1, 0, 2:
        run(catalog(write(f"{anywhere}/in", dict([list(files().items())[index]]))), f"{anywhere}/out")
        checked_tracks(f"{anywhere}/out")
    assert read_all(f"{anywhere}/out") == read_all(together)


@pytest.mark.parametrize("is_dated", [True, False])
def test_only_what_is_new_is_linked(run, catalog, out, tmp_path, monkeypatch, is_dated):
    def name(camera, second):  # the vehicle is in view as one slot gives way to the next
        return name_at(599 + second).replace("gate", camera) if is_dated else f"{camera}/{second}.mp4"

    def score_and_count(folder, out):
        linked = []
        with monkeypatch.context() as patch:
            patch.setattr(publisher, "unlinked_days", lambda manifest: [])
            run(catalog(folder) if is_dated else folder, out)
        with monkeypatch.context() as patch, hold_lease(out) as lease:
            patch.setattr(slots, "read_shot", lambda *given: linked.append(given) or read_shot(*given))
            publisher.Publisher(lease).finish()
        return len(linked)

    clips, folder = list(files().values()), tmp_path / "a"
    first = {name(camera, second): clips[second] for camera in ("east", "west") for second in (0, 1)}
    del first[name("west", 1)]
    assert score_and_count(write(folder, first), out) == 3
    assert score_and_count(write(folder, {name("west", 1): clips[1]}), out) == 1
    assert score_and_count(folder, together := str(tmp_path / "together")) == 4
    assert [track["first_source"] != track["last_source"] for track in checked_tracks(out)] == [True] * 2
    assert read_all(out) == read_all(together)


def test_a_flicker_before_midnight_joins_the_track_that_it_turns_out_to_begin(run, catalog, out, tmp_path):
    before = encoded([traffic()[0]] * (RATE - 1) + [traffic()[RATE - 1]])
    run(catalog(write(tmp_path / "a", {name_at(-1): before})), out, each_frame=True)
    assert [row["track"] for row in rows_of(out, "objects")] == [None]
    run(catalog(write(tmp_path / "a", {name_at(0): files()[name_at(0)]})), out, each_frame=True)
    [track] = checked_tracks(out)
    assert track["first_time"] < MIDNIGHT


def test_a_parked_thing_is_one_still_track_and_outlives_a_prune(run, catalog, out, tmp_path):
    run(catalog(write(tmp_path / "a", {name_at(second): parked() for second in range(-2, 2)})), out)
    [track] = checked_tracks(out)
    assert (track["moving"], track["frames"], track["last_source"]) == (False, 4 * RATE, name_at(1))
    [camera] = status(out).cameras
    assert (camera.tracks, camera.still_tracks) == (1, 1)
    prune(out, MIDNIGHT + timedelta(seconds=0.5))
    [track] = checked_tracks(out)
    assert (track["frames"], track["first_source"]) == (RATE, name_at(1))
    prune(out, "2026-03-03")
    assert not rows_of(out, "tracks") and not any(part.linked for part in open_results(out).manifest.parts)


def test_a_burst_of_stills_is_a_track_and_a_lone_still_is_another(run, catalog, picture, out, tmp_path):
    burst = {
        f"gate/120000_{100 * number:03}.png": cv2.imencode(".png", pixels)[1].tobytes()
        for number, pixels in enumerate(traffic()[RATE - 2 : RATE + 2])
    }
    folder = write(
        tmp_path / "a/2026-03-01", burst | {"gate/150000_000.jpg": picture(0), "no time.jpg": picture(1)}
    )
    run(catalog(folder.parent, pattern="%Y-%m-%d/{camera}/%H%M%S_%f"), out)
    assert [(track["frames"], track["moving"]) for track in checked_tracks(out)] == [
        (4, True),
        (1, None),
        (1, None),
    ]


def test_a_run_that_dies_before_linking_or_loses_its_tracks_is_mended(
    run, catalog, anywhere, tmp_path, monkeypatch
):
    archive, out = catalog(write(tmp_path / "a", files())), anywhere
    run(archive, tmp_path / "undisturbed")
    commit = publisher.Publisher.commit
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(publisher.Publisher, "commit", lambda *given: (commit(*given), 1 / 0))
        run(archive, out)
    assert not rows_of(out, "tracks")
    run(archive, out)
    assert read_all(out) == read_all(tmp_path / "undisturbed")
    for name in files_of(out, "tracks"):
        storage.delete(f"{out}/tracks/{name}")
    assert run(archive, out).sources == 0
    assert read_all(out) == read_all(tmp_path / "undisturbed")
    moving = duckdb.sql(f"select count(*) from '{tmp_path}/undisturbed/tracks/*.parquet' where moving")
    assert moving.fetchall() == [(2,)]
