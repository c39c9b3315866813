import errno
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gabormark.data import storage
from gabormark.data.archive.listing import Archive, Listing, files_in
from gabormark.data.archive.pattern import PathPattern, Window
from gabormark.errors import GabormarkError

NAMES = [
    "a.jpg",
    "B.JPG",
    "notes.txt",
    ".a.jpg.part",
    "._a.jpg",
    "день 1/写真 #2%.png",
    "x/c.mp4",
    "x/y/d.jpg",
]


def fill(root, names):
    for name in names:
        storage.write_bytes(storage.join(root, name), b"x")


def listed(archive):
    return sorted(source.name for source in Listing(archive))


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def test_folder_gives_its_media_and_counts_the_rest(anywhere):
    fill(anywhere, NAMES)
    sources = Listing(Archive.at(anywhere))
    found = {source.name: source for source in sources}
    assert sorted(found) == ["B.JPG", "a.jpg", "x/c.mp4", "x/y/d.jpg", "день 1/写真 #2%.png"]
    assert (sources.ignored, sources.ignored_types, sources.unreadable) == (3, {".txt": 1}, [])
    assert [name for name, source in found.items() if source.is_video] == ["x/c.mp4"]
    assert all(storage.read_bytes(sources.archive.location_of(name)) == b"x" for name in found)


@pytest.mark.parametrize("at_once", [2, 3, 16])
def test_folders_that_are_listed_at_once_give_each_source_once(s3, monkeypatch, at_once):
    monkeypatch.setattr("gabormark.data.archive.listing.STREAMS_AT_ONCE", at_once)
    monkeypatch.setattr("gabormark.data.archive.listing.FILES_A_TURN", 2)
    names = [
        f"{camera}/2026-03-0{day}/0{hour}.jpg"
        for camera in "ab"
        for day in range(1, 6)
        for hour in range(day)
    ]
    names += ["stray.jpg", "a/stray.jpg", "other/deep/down/x.jpg"]
    fill(s3, names)
    assert listed(Archive(s3, s3, pattern=PathPattern("{camera}/%Y-%m-%d/%H"))) == sorted(names)


def test_globs_and_single_files(anywhere):
    fill(anywhere, NAMES)
    assert listed(Archive.at(f"{anywhere}/*.jpg")) == ["a.jpg"]
    assert listed(Archive.at(f"{anywhere}/**/*.jpg")) == ["a.jpg", "x/y/d.jpg"]
    assert listed(Archive.at(f"{anywhere}/*/y/*")) == ["x/y/d.jpg"]
    assert listed(Archive.at(f"{anywhere}/x/*")) == ["c.mp4"]
    assert listed(Archive.at(f"{anywhere}/x/c.mp4")) == ["c.mp4"]


def test_version_changes_with_the_file(anywhere):
    fill(anywhere, ["a.jpg"])
    (before,), (again,) = Listing(Archive.at(anywhere)), Listing(Archive.at(anywhere))
    storage.write_bytes(f"{anywhere}/a.jpg", b"longer")
    (after,) = Listing(Archive.at(anywhere))
    assert before.version == again.version != after.version
    assert after.size == 6


def test_brackets_in_a_real_name_are_not_a_glob(tmp_path):
    fill(str(tmp_path), ["cam [1]/a[2].jpg", "cam [1]/a2.jpg"])
    assert listed(Archive.at(f"{tmp_path}/cam [1]")) == ["a2.jpg", "a[2].jpg"]
    assert listed(Archive.at(f"{tmp_path}/cam [1]/*.jpg")) == ["a2.jpg", "a[2].jpg"]
    assert listed(Archive.at(f"{tmp_path}/cam [1]/a[2].jpg")) == ["a[2].jpg"]


def test_links_are_followed_but_loops_pipes_and_broken_names_are_not(tmp_path):
    fill(str(tmp_path), ["archive/a.jpg", "elsewhere/b.jpg"])
    archive = tmp_path / "archive"
    (archive / "linked").symlink_to(tmp_path / "elsewhere")
    (archive / "loop").symlink_to(archive)
    (archive / "gone.jpg").symlink_to(tmp_path / "nothing")
    os.mkfifo(archive / "pipe.jpg")
    Path(os.fsdecode(bytes(archive) + b"/\xe4.jpg")).touch()
    (archive / "latest").symlink_to("latest")
    (archive / "stale.jpg").symlink_to("deleted.jpg")
    listing = Listing(Archive.at(str(archive)))
    assert sorted(source.name for source in listing) == ["a.jpg", "linked/b.jpg"]
    named = sorted(sentence.partition("archive/")[2] for sentence in listing.unreadable)
    assert [sentence.partition(":")[0] for sentence in named] == ["\\udce4.jpg'", "gone.jpg", "latest"]


@pytest.mark.parametrize("files_a_turn", [1, 100])
def test_a_file_that_links_lead_to_is_listed_once(tmp_path, monkeypatch, files_a_turn):
    monkeypatch.setattr("gabormark.data.archive.listing.FILES_A_TURN", files_a_turn)
    fill(str(tmp_path), ["in/0301/a.jpg", "in/0301/b.jpg", "in/.store/c", "disk/0302/d.jpg", "far/e.jpg"])
    links = {
        "in/today": "0301",
        "in/latest.jpg": "today/b.jpg",
        "in/c.jpg": ".store/c",
        "in/north": "../disk",
        "in/a_day": "../disk/0302",
        "in/same": "../disk",
        "disk/today": "0302",
        "in/0301/far": "../../far",
        "in/up": "..",
    }
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    once = ["0301/a.jpg", "0301/b.jpg", "0301/far/e.jpg", "c.jpg", "north/0302/d.jpg"]
    assert listed(Archive.at(f"{tmp_path}/in")) == once
    assert listed(Archive.at(f"{tmp_path}/in/t*/*.jpg")) == ["today/a.jpg", "today/b.jpg"]
    assert listed(Archive.at(f"{tmp_path}/in/latest.jpg")) == ["latest.jpg"]
    assert "today/a.jpg" in files_in(f"{tmp_path}/in", ".jpg")


def test_an_unreadable_folder_costs_only_itself(tmp_path, monkeypatch):
    def refusing(path, scandir=os.scandir):  # Permissions would not stop root.
        if "locked" in path:
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    fill(str(tmp_path), ["locked/a.jpg", "open/b.jpg"])
    monkeypatch.setattr(os, "scandir", refusing)
    listing = Listing(Archive.at(str(tmp_path)))
    assert [source.name for source in listing] == ["open/b.jpg"]
    assert listing.unreadable == [f"Cannot read {tmp_path}/locked/: Permission denied."]
    with pytest.raises(storage.StorageError, match="Permission denied"):
        listed(Archive.at(f"{tmp_path}/locked"))


def test_missing_folder_is_an_error(tmp_path):
    with pytest.raises(GabormarkError, match=r"no archive at .*typo"):
        listed(Archive.at(str(tmp_path / "typo")))


@pytest.mark.parametrize(
    "pattern",
    ["{camera}/%Y/%m/%d/%H%M", "%d.%m.%Y/{camera}/%H%M", "{camera}_%Y%m%d_%H%M", "{camera}/%Y-%j-%H"],
)
def test_window_keeps_exactly_its_files(anywhere, pattern, monkeypatch):
    monkeypatch.setattr("gabormark.data.storage.s3.PAGE", 2)
    zone = ZoneInfo("Pacific/Auckland")
    times = [utc(2025, 12, 20) + timedelta(hours=37 * step) for step in range(14)]
    names = {
        time.astimezone(zone).strftime(pattern.format(camera=camera)) + ".jpg": time
        for time in times
        for camera in ["gate", "gate_2", "gate_2025"]
    }
    fill(anywhere, [*names, "stray.jpg"])
    sources = Listing(
        Archive(anywhere, anywhere, pattern=PathPattern(pattern, zone), window=Window(times[5], times[9]))
    )
    expected = sorted(name for name, time in names.items() if times[5] <= time < times[9])
    assert sorted(source.name for source in sources) == expected
    assert sources.unmatched == 1


@pytest.mark.parametrize("pattern", ["{camera}/%Y-%m-%d/%H", "{camera}_%Y%m%d_%H"])
def test_window_does_not_list_the_past(s3, pattern, monkeypatch):
    monkeypatch.setattr("gabormark.data.storage.s3.PAGE", 2)
    days = [utc(2026, 1, 1) + timedelta(days=day) for day in range(40)]
    fill(s3, [day.strftime(pattern.format(camera="gate")) + ".jpg" for day in days])
    seen, wants_file = [], Listing._wants_file
    monkeypatch.setattr(
        Listing, "_wants_file", lambda self, name: seen.append(name) or wants_file(self, name)
    )
    assert len(listed(Archive(s3, s3, pattern=PathPattern(pattern), window=Window(days[-2])))) == 2
    assert len(seen) <= 5


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    time=st.datetimes(datetime(2002, 1, 1), datetime(2060, 1, 1), timezones=st.just(UTC)),
    pattern=st.sampled_from(["{camera}/%Y/%m/%d/%H/%M%S", "%y%j/{camera}-%H%M%S.%f", "{camera}/%Y%m/%d*_%H"]),
    zone=st.sampled_from(["UTC", "Asia/Kolkata", "Asia/Tokyo"]),
)
def test_a_path_and_each_of_its_folders_hold_its_time(time, pattern, zone):
    name = time.astimezone(ZoneInfo(zone)).strftime(pattern.format(camera="north gate")) + ".JPG"
    reader = PathPattern(pattern, ZoneInfo(zone))
    assert reader.stamp(name).camera == "north gate"
    for stamp in reader.stamp(name), *(reader.folder_stamp(str(up)) for up in Path(name).parents[:-1]):
        assert stamp.time is None or stamp.time <= time < stamp.end


@pytest.mark.parametrize(
    ("pattern", "name", "time"),
    [
        ("%Y%m%d/%H%M", "20260115/1200.jpg", utc(2026, 1, 15, 10)),
        ("%Y%m%d/%H%M", "20260715/1200.jpg", utc(2026, 7, 15, 9)),
        ("%Y%m%dT%H%M%z", "20260715T1200-0100.jpg", utc(2026, 7, 15, 13)),
        ("**/%s%f", "a/b/1767225600250.jpg", utc(2026, 1, 1, 0, 0, 0, 250_000)),
        ("%Y/%Y%m%d", "2025/20260115.jpg", None),
        ("%Y%m%d", "20261301.jpg", None),
    ],
)
def test_times_in_paths(pattern, name, time):
    archive = Archive("/a", "/a", pattern=PathPattern(pattern, ZoneInfo("Europe/Helsinki")))
    assert archive.stamp(name).time == time
