import io
from datetime import UTC, datetime, timedelta

import av
import numpy as np
import pytest

from gabormark.data.archive.frames import plan_video, read_frame, read_frames, video_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.stills import UnreadableSource
from gabormark.data.archive.video import decode_span, split_video
from tests.archive.videos import one_pass, write_video

OPEN_GOP = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0:bframes=3"}
ROLLING_REFRESH = {"x264-params": "intra-refresh=1:scenecut=0"}


def in_spans(path, *, every=1, frames=10):
    with path.open("rb") as file:
        spans = split_video(file, every=every, frames=frames)
        return spans, [frame for span in spans for frame in decode_span(file, span)]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {}),
        ("a.mp4", "libx264", OPEN_GOP),
        ("a.mp4", "libx265", {"x265-params": "log-level=none:pools=none"}),
        ("a.mkv", "libx264", OPEN_GOP),
        ("a.mkv", "libx264", ROLLING_REFRESH),
        ("a.avi", "mjpeg", {}),
        ("a.avi", "mpeg4", {}),
        ("a.avi", "libx264", {"bf": "0"}),
        ("a.ts", "libx264", OPEN_GOP),
        ("a.ts", "libx264", ROLLING_REFRESH),
        ("a.ts", "mpeg2video", {"bf": "2"}),
    ],
)
def test_spans_give_the_frames_of_one_pass(tmp_path, name, codec, options):
    path = write_video(tmp_path / name, codec=codec, options=options)
    spans, frames = in_spans(path)
    assert len(spans) >= 3
    assert [(frame.number, frame.error) for frame in frames] == [(index, None) for index in range(60)]
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(60) / 25)
    np.testing.assert_array_equal([frame.pixels for frame in frames], one_pass(path))


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_reordered_avi_is_decoded_whole_and_in_order(tmp_path, codec):
    path = write_video(tmp_path / "a.avi", codec=codec, options={"bf": "2"})
    spans, frames = in_spans(path)
    assert len(spans) == 1
    np.testing.assert_array_equal([frame.pixels for frame in frames], one_pass(path))


def test_recordings_joined_end_to_end_keep_every_frame(tmp_path):
    path = write_video(tmp_path / "a.ts", 30)
    path.write_bytes(path.read_bytes() * 2)
    _, frames = in_spans(path)
    assert [frame.number for frame in frames if frame.error is None] == list(range(60))


def test_recording_that_starts_between_keyframes(tmp_path):
    path = write_video(tmp_path / "a.ts", options={"sc_threshold": "0"})
    path.write_bytes(path.read_bytes()[188 * 12 :])
    _, frames = in_spans(path)
    assert 30 < len(frames) < 60
    np.testing.assert_array_equal([frame.pixels for frame in frames], one_pass(path))


def test_real_video(shared_data):
    path = shared_data / "video" / "carpark.mp4"
    spans, frames = in_spans(path, every=25, frames=50)
    assert len(spans) > 1
    np.testing.assert_array_equal([frame.pixels for frame in frames], one_pass(path)[::25])


def test_offsets_follow_a_variable_frame_rate(tmp_path):
    pts = np.cumsum([0] + [1, 50, 2] * 10).tolist()
    _, frames = in_spans(write_video(tmp_path / "a.mkv", 31, pts=pts))
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.array(pts) / 25)


@pytest.mark.parametrize("every", [7, 25])
def test_every_counts_from_the_start_of_the_file(tmp_path, every):
    _, frames = in_spans(write_video(tmp_path / "a.mp4"), every=every)
    assert [frame.number for frame in frames] == list(range(0, 60, every))


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("options", [{}, OPEN_GOP, ROLLING_REFRESH])
def test_sparse_frames_are_reached_by_seeking(tmp_path, name, options):
    path = write_video(tmp_path / name, 220, options=options)
    spans, frames = in_spans(path, every=69, frames=250)
    assert sum(len(span.timestamps) for span in spans) < 50
    assert [frame.number for frame in frames] == [0, 69, 138, 207]
    np.testing.assert_array_equal([frame.pixels for frame in frames], one_pass(path)[::69])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_video_cut_short_keeps_its_frames_and_says_so(tmp_path, name):
    path = write_video(tmp_path / name, 200, options={"bf": "0"}, muxer={"movflags": "faststart"})
    clean = one_pass(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    _, frames = in_spans(path)
    good = [frame for frame in frames if frame.error is None]
    assert len(good) > 80
    assert all(np.array_equal(frame.pixels, clean[frame.number]) for frame in good)
    assert frames[-1].error == "the video is cut short"
    assert len({frame.number for frame in frames}) == len(frames)


def test_damage_in_the_middle_does_not_renumber_later_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4", options={"sc_threshold": "0"})
    clean, data = one_pass(path), bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[25]
    data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)
    _, frames = in_spans(path)
    _, whole = in_spans(path, frames=1000)
    assert [frame.number for frame in frames] == list(range(60))
    assert {frame.number // 10 for frame in frames if frame.error} == {2}
    assert [frame.error for frame in frames] == [frame.error for frame in whole]
    assert all(np.array_equal(frame.pixels, clean[frame.number]) for frame in frames[:20] + frames[30:])


@pytest.mark.parametrize("content", [b"", b"not a video" * 100, b"ffconcat version 1.0\nfile good.mp4\n"])
def test_file_that_is_no_video_gives_one_failed_frame(tmp_path, monkeypatch, content):
    write_video(tmp_path / "good.mp4", 5)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mp4").write_bytes(content)
    archive = Archive.at(str(tmp_path))
    (span,) = plan_video(archive, "a.mp4")
    (frame,) = video_frames(archive, "a.mp4", span)
    assert (frame.index, frame.pixels) == (0, None)
    assert "empty" in frame.error or "not a readable" in frame.error


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("share", [0, 0.5, 0.9])
def test_storage_fault_is_raised_and_never_taken_for_damage(tmp_path, name, share):
    data = write_video(
        tmp_path / name, 400, muxer={"movflags": "faststart"}, options={"crf": "1"}
    ).read_bytes()

    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() <= share * len(data) < self.tell() + 1024:
                raise ConnectionResetError
            return super().read(min(size, 1024))

    (span,) = split_video(io.BytesIO(data), frames=1000)
    with pytest.raises(ConnectionResetError):
        split_video(Failing(data))
    with pytest.raises(ConnectionResetError):
        list(decode_span(Failing(data), span))


def test_time_comes_from_the_container(tmp_path):
    write_video(tmp_path / "a.mp4", 3, metadata={"creation_time": "2026-03-01T12:00:00Z"})
    archive = Archive.at(str(tmp_path))
    frames = video_frames(archive, "a.mp4", *plan_video(archive, "a.mp4"))
    start = datetime(2026, 3, 1, 12, tzinfo=UTC)
    assert [frame.time for frame in frames] == [start + timedelta(seconds=index / 25) for index in range(3)]


def test_rotation_is_applied(tmp_path):
    path = write_video(tmp_path / "a.mp4", 2, rotation=90)
    np.testing.assert_array_equal(read_frame(str(path)), np.rot90(one_pass(path)[0]))


def test_chosen_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    clean, found = one_pass(path), dict(read_frames(str(path), [44, 3, 45]))
    assert list(found) == [3, 44, 45]
    assert all(np.array_equal(pixels, clean[index]) for index, pixels in found.items())
    assert read_frame(str(path), 7, colour=True).shape == (48, 64, 3)
    with pytest.raises(UnreadableSource, match="frame 60"):
        read_frame(str(path), 60)
