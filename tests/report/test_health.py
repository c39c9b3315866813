import json
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from typer.testing import CliRunner

from gabormark.commands.cli import app
from gabormark.commands.prune import prune
from gabormark.commands.report import report
from gabormark.commands.status import status
from gabormark.data.results.results import Results, open_results
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError
from gabormark.report.health.activity import Activity
from gabormark.report.health.check import check_health
from gabormark.report.health.signs import DAY, HOUR, find_sign, is_quiet_day
from tests.report.planted import STARTED, findings, plant

POINT = np.zeros((1, 4, 2))
NOON = STARTED + timedelta(days=3, hours=12)
TROUBLES = {"blind": "few", "broken": "failing", "dark": "silent", "stuck": "frozen", "video": "frozen"}


def camera(days, by_day=100, weekend=1.0, frames=5):
    """It sees `by_day` passes an hour from 7 to 21 o'clock, and none at night. Day 0 is a Monday."""
    slots = np.arange(round(days * DAY))
    is_day, is_weekend = (slots % DAY >= 7 * HOUR) & (slots % DAY < 21 * HOUR), slots // DAY % 7 >= 5
    passes = np.random.default_rng(0).poisson(by_day / HOUR * is_day * np.where(is_weekend, weekend, 1))
    taken = passes.copy() if frames is None else np.full(len(slots), frames)  # None: only on motion
    return Activity(taken, 0 * taken, passes, passes.copy(), np.array([slots, slots + 0.5]))


def kind(activity):
    sign = find_sign(activity, is_quiet_day([activity]))
    return sign and sign.kind


@pytest.mark.parametrize(
    "options", [{}, {"frames": None}, {"by_day": 0.3, "frames": None}, {"by_day": 0}, {"weekend": 0.1}]
)
def test_nights_weekends_and_quiet_lanes_are_no_trouble(options):
    assert {kind(camera(hours / 24, **options)) for hours in range(48, 16 * 24, 5)} == {None}


@pytest.mark.parametrize("day", [2, 5, 16])
@pytest.mark.parametrize(
    ("frames", "emptied", "expected"),
    [(5, "passes", "few"), (5, "frames", "silent"), (None, "frames", "silent")],
)
def test_a_busy_cameras_failure_shows_in_three_hours(day, frames, emptied, expected):
    activity = camera(day + 15 / 24, frames=frames)
    getattr(activity, emptied)[-HOUR:] = 0
    assert kind(activity) is None
    getattr(activity, emptied)[-3 * HOUR :] = 0
    assert kind(activity) == expected


@pytest.mark.parametrize(("emptied", "expected"), [("passes", "few"), ("frames", "silent")])
def test_a_fault_that_lasts_never_becomes_usual_and_is_over_when_mended(emptied, expected):
    activity = camera(17.5)
    counts = getattr(activity, emptied)
    counts[5 * DAY : -HOUR], last_hour = 0, counts[-HOUR:].copy()
    assert kind(activity) is None
    counts[-HOUR:] -= last_hour
    assert kind(activity) == expected


def test_a_camera_on_a_slow_timer_is_missed_after_a_few_frames():
    activity = camera(4, by_day=0, frames=0)
    activity.frames[: -HOUR * 2 : HOUR] = 1
    assert kind(activity) is None
    activity.frames[-HOUR * 5 :] = 0
    assert kind(activity) == "silent"


def test_a_long_recording_is_waited_for():
    activity = camera(4.5)
    activity.frames[-5 * HOUR :] = 0
    assert (kind(activity), kind(replace(activity, longest_recording=timedelta(hours=6)))) == ("silent", None)


def test_black_nights_and_one_damaged_video_are_no_trouble():
    activity = camera(4 + 5 / 24)
    activity.checksums[:, np.arange(len(activity.frames)) % DAY < 6 * HOUR] = 0
    activity.failed[-3:] = activity.frames[-3:] = 10_000
    assert kind(activity) is None


def test_rows_from_before_there_were_tracks_are_judged_by_their_objects():
    activity = camera(6.5)
    activity.passes[: 5 * DAY] = activity.passes[-DAY:] = activity.sightings[-DAY:] = 0
    assert find_sign(activity, False).detail.startswith("0 sightings")


def stills(name, start, stop):
    """One every five minutes, with an object that fails as the name says over the last six hours."""
    for number in range((stop - start) // timedelta(minutes=5) + 1):
        time = start + number * timedelta(minutes=5)
        fault = name if stop - time < timedelta(hours=6) else None
        frame = ScoredFrame(
            f"{name}/{number}.jpg", camera=name, time=time, checksum=0 if fault == "stuck" else number
        )
        if name == "video":
            frame = frame._replace(checksum=None, changed=0 if fault else 0.01)
        if fault == "broken":
            yield frame._replace(error="damaged", checksum=None)
        elif fault != "dark":
            track = {"camera": name, "time": time, "first_time": time, "last_time": time, "track": number}
            seen = {
                "findings": findings(POINT, [0.9], ranks=1),
                "tracks": [track | {"source": frame.source, "frame": 0}],
            }
            yield frame if fault == "blind" else frame._replace(**seen)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, ready_model):
    folder = tmp_path_factory.mktemp("fleet")
    frames = [frame for name in ("sound", *TROUBLES) for frame in stills(name, STARTED, NOON)]
    strays = [
        ScoredFrame(f"{year}.jpg", camera="sound", time=STARTED.replace(year=year)) for year in (2020, 9999)
    ]
    return plant(
        folder / "results", ready_model, folder, sorted(frames + strays, key=lambda frame: frame.time)
    )


def test_each_camera_in_trouble_is_named_and_only_the_window_is_read(fleet, monkeypatch):
    days, read = set(), Results.read
    monkeypatch.setattr(
        Results, "read", lambda self, part, *rest: days.add(part.day) or read(self, part, *rest)
    )
    health = check_health(open_results(fleet), NOON)
    assert {trouble.camera: trouble.kind for trouble in health.troubles} == TROUBLES
    assert "dark: no frames since 2026-03-12 06:05 UTC" in health.lines()
    assert min(days) == "2026-03-09"


def test_stored_counts_spare_the_parts_that_have_not_changed(fleet, tmp_path, monkeypatch):
    copy = shutil.copytree(fleet, tmp_path / "copy")
    health = check_health(open_results(copy), NOON, store=True)
    days, read = set(), Results.read
    monkeypatch.setattr(
        Results, "read", lambda self, part, *rest: days.add(part.day) or read(self, part, *rest)
    )
    assert (check_health(open_results(copy), NOON), days) == (health, {"2026-03-12"})

    prune(copy, NOON - timedelta(hours=20))
    pruned = check_health(open_results(copy), NOON)
    (copy / "_state/counts.parquet").write_text("damaged")
    assert health != pruned == check_health(open_results(copy), NOON)


def test_when_every_camera_stops_the_clock_shows_it_unless_the_archive_is_an_old_one(fleet):
    results, later = open_results(fleet), NOON + timedelta(days=400)
    assert [trouble.kind for trouble in check_health(results, later).troubles] == ["silent"] * 6

    def scored_at(*times):
        runs = tuple(results.manifest.runs[0].model_copy(update={"started": time}) for time in times)
        return replace(results, manifest=results.manifest.model_copy(update={"runs": runs}))

    assert check_health(scored_at(later), later).as_of == NOON
    for wait, troubles in (timedelta(minutes=10), 6), (timedelta(days=1), 5):
        scheduled = scored_at(*(NOON - number * wait for number in (3, 2, 1, 0)))
        assert len(check_health(scheduled, NOON + timedelta(hours=3)).troubles) == troubles


def test_status_and_the_report_give_the_same_lines(fleet, tmp_path):
    lines = check_health(open_results(fleet)).lines()
    done = CliRunner().invoke(app, ["status", fleet, "--check"])
    assert (done.exit_code, done.stdout.splitlines()) == (4, lines)
    done = CliRunner().invoke(app, ["status", fleet, "--json", "--no-pending"])
    troubles = json.loads(done.stdout)["health"]["troubles"]
    assert (done.exit_code, [f"{each['camera']}: {each['message']}" for each in troubles]) == (0, lines)
    report(fleet, tmp_path / "a.html")
    assert all(line in (tmp_path / "a.html").read_text() for line in lines)


def test_a_sound_camera_passes_and_frames_with_no_time_cannot(ready_model, tmp_path):
    now = datetime.now(UTC)
    sound = plant(tmp_path / "a", ready_model, tmp_path, stills("sound", now - timedelta(days=2), now))
    done = CliRunner().invoke(app, ["status", sound, "--check"])
    assert done.exit_code == 0 and done.stdout.startswith("No trouble in 1 camera")
    with pytest.raises(GabormarkError, match=r"No frame .* has a time"):
        status(plant(tmp_path / "b", ready_model, tmp_path, [ScoredFrame("a.jpg")]), check=True)
