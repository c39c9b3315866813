"""What the archive's readers notice reaches the summary and the rows."""

from collections import Counter
from pathlib import Path

import pytest

from gabormark.data import storage
from tests.archive.videos import packets_of, write_dav, write_video
from tests.scoring.reading import rows_of


def test_a_bad_entry_costs_only_itself(run, archive, out):
    folder = Path(archive)
    data = (folder / "0.jpg").read_bytes()
    (folder / "half.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (folder / "latest").symlink_to("latest")
    (folder / "newest.jpg").symlink_to("5.jpg")
    (folder / "export.g64").write_bytes(b"another maker's format")
    summary = run(archive, out)
    assert (summary.failed, summary.unreadable, summary.ignored_types) == (2, 1, (".g64",))
    assert summary.is_incomplete and any("latest" in str(failure) for failure in summary.failures)
    statuses = {row["source"]: row["status"] for row in rows_of(out, "frames")}
    assert statuses == {f"{number}.jpg": "ok" for number in range(6)} | {"half.jpg": "failed"}


def test_damaged_files_give_failed_rows_and_later_frames_keep_their_numbers(run, picture, anywhere, tmp_path):
    video = write_video(tmp_path / "a.ts", 50, options={"bf": "0", "sc_threshold": "0"})
    data, (start, stop) = video.read_bytes(), (packets_of(video)[at].pos for at in (20, 30))
    storage.write_bytes(f"{anywhere}/in/a.ts", data[:start] + bytes(stop - start) + data[stop:])
    storage.write_bytes(f"{anywhere}/in/b.jpg", picture(0)[:3000] + picture(0)[4460:])
    assert run(f"{anywhere}/in", f"{anywhere}/out").is_incomplete
    *frames, still = rows_of(f"{anywhere}/out")
    assert [row["frame"] for row in frames if row["status"] == "failed"] == list(range(20, 30))
    assert [row["offset_seconds"] for row in frames] == pytest.approx([number / 25 for number in range(50)])
    assert still["status"] == "failed"


def test_what_recorders_write_is_taken_from_a_folder(run, out, tmp_path):
    (folder := tmp_path / "a").mkdir()
    forms = {"a.mp4": "vob", "a.mpg": "vob", "a.264": "h264", "a.h264": None, "a.flv": None, "a.asf": None}
    for name, form in forms.items():
        write_video(folder / name, 20, form=form, options={"bf": "0"})
    write_video(folder / "a.h265", 20, form="hevc", codec="libx265")
    write_dav(folder / "a.dav", 20)
    assert not run(folder, out).is_incomplete
    assert Counter((row["source"], row["status"]) for row in rows_of(out)) == {
        (name, "ok"): 20 for name in [*forms, "a.h265", "a.dav"]
    }
