from collections import Counter

import av
import cv2
import numpy as np
import pytest

from gabormark.commands.pick_frames import pick_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.catalog.catalog import CATALOG_VARIABLE, open_archive
from gabormark.errors import GabormarkError, UsageError
from gabormark.report.varied import sample_sources

ROAD = np.tile(np.linspace(40, 120, 96).astype(np.uint8), (54, 1))


def scene(place=None):
    """The road, with a bright vehicle at one of three places."""
    pixels = ROAD.copy()
    if place is not None:
        pixels[20:40, 30 * place : 30 * place + 24] = 240
    return pixels


def test_the_frames_with_traffic_are_picked_from_each_video(tmp_path):
    (tmp_path / "footage").mkdir()
    for name in ("a.mkv", "b.mkv"):
        with av.open(tmp_path / "footage" / name, "w") as container:
            stream = container.add_stream("ffv1", rate=10, width=96, height=54, pix_fmt="gray")
            for number in range(60):
                pixels = scene({1: 0, 4: 1, 7: 2}.get(number // 5)) * (number < 55)  # It ends in black.
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels.astype(np.uint8), "gray")))
            container.mux(stream.encode())
    (tmp_path / "footage/broken.mp4").write_text("no video")

    summary = pick_frames(tmp_path / "footage", tmp_path / "out", limit=6)

    stretches = sorted((name[0], int(name[6:-4]) // 5) for name in summary.names)
    assert stretches == [(video, stretch) for video in "ab" for stretch in (1, 4, 7)]
    assert all(cv2.imread(tmp_path / "out" / name).max() > 200 for name in summary.names)
    assert list(summary.unreadable) == ["broken.mp4"]


def test_stills_are_copied_once_and_replace_nothing(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(6):
        cv2.imwrite(tmp_path / f"in/{number}.png", scene(number % 2))
    for _ in range(2):
        first, _ = pick_frames(tmp_path / "in", tmp_path / "out").names
    assert (tmp_path / "out" / first).read_bytes() == (tmp_path / "in" / first).read_bytes()

    (tmp_path / "out" / first).write_text("mine")
    with pytest.raises(UsageError, match="is another picture"):
        pick_frames(tmp_path / "in", tmp_path / "out")
    with pytest.raises(UsageError, match="is in the archive"):
        pick_frames(tmp_path / "in", tmp_path / "in/out")
    with pytest.raises(GabormarkError, match="no still or video"):
        pick_frames(tmp_path / "in/*.jpg", tmp_path / "out")


def test_a_busy_camera_does_not_crowd_out_the_others(tmp_path, monkeypatch):
    (tmp_path / "catalog.yaml").write_text('archives: {gates: {path: ., pattern: "{camera}/%Y%m%d-%H/*"}}')
    monkeypatch.setenv(CATALOG_VARIABLE, str(tmp_path / "catalog.yaml"))
    names = [f"busy/20260301-{hour:02}/{number}.jpg" for hour in (3, 12) for number in range(500)]
    names += [f"quiet/20260301-12/{number}.jpg" for number in range(20)]

    sample = sample_sources(open_archive("@gates"), names, 30)

    assert list(Counter(name.rpartition("/")[0] for name in sample).values()) == [10, 10, 10]
    assert sample == sample_sources(open_archive("@gates"), names[::-1], 30)
    assert len(sample_sources(Archive.at(str(tmp_path)), names, 30)) == 30
