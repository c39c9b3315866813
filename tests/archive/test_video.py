import io
import struct
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import av
import numpy as np
import pytest

from gabormark.data.archive.frames import frames_of, plan_video, read_frame, read_frames, video_frames
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.stills import UnreadableSource, decode_still
from gabormark.data.archive.video import decode_span, split_video
from tests.archive.videos import in_spans, one_pass, packets_of, remux, write_dav, write_fields, write_video

OPEN_GOP = {"x264-params": "open-gop=1:scenecut=0:b-adapt=0:bframes=3"}
ROLLING_REFRESH = {"x264-params": "intra-refresh=1:scenecut=0"}


FRAGMENTED = {"movflags": "frag_keyframe+empty_moov"}


class Counting(io.BytesIO):
    total = 0

    def read(self, size=-1):
        self.total += len(data := super().read(size))
        return data


@pytest.mark.parametrize(
    ("name", "codec", "options", "more"),
    [
        ("a.mp4", "libx264", {}, {}),
        ("a.mp4", "libx264", OPEN_GOP, {}),
        ("a.mp4", "libx264", OPEN_GOP, {"muxer": FRAGMENTED}),
        ("a.mp4", "libx264", {"x264-params": "interlaced=1:cqm=jvt:slices=2"}, {}),
        ("a.mp4", "libx265", {}, {}),
        ("a.mp4", "libx264", {}, {"form": "vob", "scale": 4}),
        ("a.mkv", "libx264", OPEN_GOP, {"sound": True}),
        ("a.mkv", "libx264", ROLLING_REFRESH, {}),
        ("a.webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}, {}),
        ("a.avi", "mpeg4", {}, {}),
        ("a.avi", "mpeg4", {"bf": "2"}, {}),
        ("a.avi", "libx264", {"bf": "0"}, {}),
        ("a.avi", "libx264", {"bf": "2"}, {}),
        ("a.ts", "libx264", OPEN_GOP, {"sound": True}),
        ("a.ts", "libx264", ROLLING_REFRESH, {}),
        ("a.ts", "libx265", {}, {}),
        ("a.m2ts", "mpeg2video", {"bf": "2"}, {}),
        ("a.mpg", "mpeg2video", {"bf": "2"}, {"scale": 4}),
        ("a.flv", "libx264", {}, {"sound": True}),
        ("a.asf", "libx264", {"bf": "0"}, {"scale": 4}),
        ("a.wmv", "wmv2", {}, {"scale": 4}),
        ("a.h264", "libx264", {}, {}),
        ("a.h264", "libx264", OPEN_GOP, {}),
        ("a.hevc", "libx265", {}, {}),
    ],
)
def test_spans_give_the_frames_of_one_pass(tmp_path, name, codec, options, more):
    path = write_video(tmp_path / name, codec=codec, options=options, **more)
    spans, frames = in_spans(path)
    assert len(spans) >= 3
    assert [(frame.number, frame.error) for frame in frames] == [(index, None) for index in range(60)]
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(60) / 25)
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path))


@pytest.mark.parametrize(
    ("name", "more"),
    [(name, {}) for name in ["a.mp4", "a.mkv", "a.avi", "a.ts", "a.m2ts", "a.flv", "a.asf", "a.h264"]]
    + [("a.mp4", {"muxer": FRAGMENTED}), ("a.mp4", {"form": "vob"})],
)
def test_a_late_span_is_reached_without_reading_what_comes_before(tmp_path, name, more):
    options = {"preset": "ultrafast", "qp": "0", "g": "1"}
    data = write_video(tmp_path / name, 100, options=options, scale=4, **more).read_bytes()
    spans, read = split_video(io.BytesIO(data), frames=5), []
    for span in spans[1], spans[-1]:
        file = Counting(data)
        assert all(frame.picture for frame in decode_span(file, span))
        read.append(file.total)
    assert read[1] < read[0] + len(data) / 4


@pytest.mark.parametrize("name", ["a.avi", "a.mov", "a.mjpg"])
def test_motion_jpeg_gives_the_pixels_of_its_stills(tmp_path, name):
    path = write_video(tmp_path / name, 30, codec="mjpeg")
    spans, frames = in_spans(path)
    assert len(spans) == 3
    stills = [decode_still(bytes(packet)) for packet in packets_of(path)]
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], stills)
    assert read_frame(str(path), 17, colour=True).shape == (48, 64, 3)


def test_a_program_stream_of_small_frames_has_few_timestamps(tmp_path):
    path = write_video(tmp_path / "a.mp4", form="vob")
    assert any(packet.pts is None for packet in packets_of(path))
    _, frames = in_spans(path)
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path))
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(60) / 25)


def test_a_transport_stream_with_checksums(tmp_path):
    path = write_video(tmp_path / "a.ts", scale=4)
    clean, data = one_pass(path), path.read_bytes()
    path.write_bytes(b"".join(data[at : at + 188] + bytes(16) for at in range(0, len(data), 188)))
    np.testing.assert_array_equal([frame.picture.grey for frame in in_spans(path)[1]], clean)


def test_dav(tmp_path):
    spans, frames = in_spans(write_dav(tmp_path / "a.dav"))
    assert len(spans) >= 3
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(tmp_path / "a.h264"))
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(60) / 25)


@pytest.mark.parametrize("name", ["a.h264", "a.mts"])
def test_two_fields_are_one_frame(tmp_path, name):
    def timed(ordinal, packet):
        packet.time_base, packet.pts, packet.dts, packet.duration = Fraction(1, 50), ordinal, ordinal, 1
        return packet

    remux(write_fields(tmp_path / "a.h264", 30), tmp_path / "a.mts", timed)
    assert len(packets_of(tmp_path / name)) == 60
    spans, frames = in_spans(tmp_path / name)
    assert len(spans) == 3
    assert [(frame.number, frame.picture.luma.mean()) for frame in frames] == [(n, 20 + n) for n in range(30)]
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(30) / 25)


def test_recordings_joined_end_to_end_keep_every_frame(tmp_path):
    path = write_video(tmp_path / "a.ts", 30)
    clean = one_pass(path)
    path.write_bytes(path.read_bytes() * 2)
    spans, frames = in_spans(path)
    assert len(spans) > 3
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], clean * 2)
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(60) / 25)


def test_a_pause_between_joined_recordings_is_no_loss(tmp_path):
    parts = [write_video(tmp_path / "a.ts", 13, pts=range(at, at + 13)).read_bytes() for at in (10, 500)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    _, frames = in_spans(tmp_path / "a.ts")
    assert [frame.error for frame in frames] == [None] * 26
    assert frames[13].offset_seconds == pytest.approx(490 / 25)


def test_frames_that_an_edit_trims_away_are_not_numbered(tmp_path):
    path = write_video(tmp_path / "a.mp4", 30, pts=range(-4, 26))
    _, frames = in_spans(path)
    assert len(frames) == 26
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path))


def test_recording_that_starts_between_keyframes(tmp_path):
    path = write_video(tmp_path / "a.ts", options={"sc_threshold": "0"})
    path.write_bytes(path.read_bytes()[188 * 12 :])
    _, frames = in_spans(path)
    assert 30 < len(frames) < 60
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path))


def assert_sound(path, count=None):
    frames = in_spans(path)[1]
    assert [frame.error for frame in frames] == [None] * (count or len(frames))
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path))


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("a.h264", {"options": OPEN_GOP}),
        ("a.mp4", {"options": ROLLING_REFRESH | {"bf": "0"}, "scale": 2}),
        ("a.hevc", {"codec": "libx265"}),
        ("a.mkv", {"codec": "libx265"}),
        ("a.m2v", {"codec": "mpeg2video", "options": {"bf": "2"}}),
    ],
)
def test_a_piece_of_a_longer_recording_is_sound(tmp_path, name, more):
    """It opens with frames that need the piece before, and stops ahead of some B-frames."""
    source = write_video(tmp_path / "source.ts", **more)
    stop = [at for at, packet in enumerate(packets_of(source)) if packet.is_keyframe][4] + 1
    assert_sound(remux(source, tmp_path / name, lambda at, packet: packet if 4 <= at < stop else None))


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.h264", "libx264"), ("a.ts", "libx265")])
def test_b_frames_only_in_a_recording_that_is_joined_on(tmp_path, name, codec):
    in_order = {"bf": "0", "x265-params": "log-level=none:pools=none:bframes=0"}
    first = write_video(tmp_path / name, 150, codec=codec, options=in_order).read_bytes()
    path = write_video(tmp_path / name, 30, codec=codec)
    path.write_bytes(first + path.read_bytes())
    assert_sound(path, 180)


@pytest.mark.parametrize(("name", "pts"), [("a.ts", None), ("a.mp4", range(-13, 47))])
def test_a_dashcams_trailer_is_no_damage(tmp_path, name, pts):
    path = write_video(tmp_path / name, pts=pts)
    path.write_bytes(path.read_bytes() + b"\x7f\0\0\0data 61.5N 23.8E" * 99)
    assert_sound(path)


@pytest.mark.parametrize("size", [1 << 16, 1 << 20])
@pytest.mark.parametrize("name", ["a.ts", "a.m2ts"])
def test_zeros_that_fill_a_transport_stream_up_to_a_size_are_no_damage(tmp_path, name, size):
    path = write_video(tmp_path / name)
    clean = one_pass(path)
    path.write_bytes(path.read_bytes().ljust(size, b"\0"))
    frames = in_spans(path)[1]
    assert [frame.error for frame in frames] == [None] * 60
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], clean)


def test_a_recorders_notes_after_a_pause_are_no_loss(tmp_path):
    assert_sound(write_dav(tmp_path / "a.dav", pause_at=30), 60)


def test_start_codes_in_an_mp4(tmp_path):
    path = write_video(tmp_path / "a.mp4", 30)
    clean, data = one_pass(path), bytearray(path.read_bytes())
    for packet in packets_of(path):
        at = packet.pos
        while at < packet.pos + packet.size:
            length, data[at : at + 4] = int.from_bytes(data[at : at + 4]), b"\0\0\0\1"
            at += 4 + length
    path.write_bytes(data)
    np.testing.assert_array_equal([frame.picture.grey for frame in in_spans(path)[1]], clean)


@pytest.mark.parametrize(("form", "codec"), [("avi", "mjpeg"), ("mpjpeg", "mjpeg"), ("avi", "ljpeg")])
def test_motion_jpeg_saved_from_a_pipe(tmp_path, form, codec):
    with (tmp_path / "a.avi").open("wb") as file:
        write_video(SimpleNamespace(write=file.write), 12, codec=codec, form=form)
    assert [frame.error for frame in in_spans(tmp_path / "a.avi")[1]] == [None] * 12


def test_real_video(shared_data):
    path = shared_data / "video" / "carpark.mp4"
    spans, frames = in_spans(path, every=25, frames=50)
    assert len(spans) > 1
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path)[::25])


@pytest.mark.parametrize("steps", [[1, 50, 2] * 13, [1] * 9 + [11] + [1] * 14 + [3] + [1] * 14])
@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("a.mkv", {"sound": True}),
        ("a.ts", {"codec": "libx265"}),
        ("a.flv", {}),
        ("a.asf", {"options": {"bf": "0"}, "scale": 2}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.mp4", {"muxer": FRAGMENTED}),
    ],
)
def test_a_variable_rate_is_no_fault(tmp_path, name, more, steps):
    pts = np.cumsum([0, *steps]).tolist()
    _, frames = in_spans(write_video(tmp_path / name, 40, pts=pts, **more))
    assert [(frame.number, frame.error) for frame in frames] == [(index, None) for index in range(40)]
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
    assert sum((span.route.numbers >= span.first).sum() for span in spans) < 50
    assert [frame.number for frame in frames] == [0, 69, 138, 207]
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], one_pass(path)[::69])


PLAYLISTS = [
    b"ffconcat version 1.0\nfile good.mp4\n",
    b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ngood.mp4\n#EXT-X-ENDLIST\n",
]


@pytest.mark.parametrize("content", [b"", b"not a video" * 100, *PLAYLISTS])
def test_file_that_is_no_video_gives_one_failed_frame(tmp_path, monkeypatch, content):
    write_video(tmp_path / "good.mp4", 5)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.mp4").write_bytes(content)
    archive = Archive.at(str(tmp_path))
    (span,) = plan_video(archive, "a.mp4")
    (frame,) = video_frames(archive, "a.mp4", span)
    assert (frame.index, frame.picture) == (0, None)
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


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.avi"])
def test_a_title_that_is_not_utf8_costs_no_frame(tmp_path, name):
    path = write_video(tmp_path / name, 3, codec="mpeg4", metadata={"title": "Stra?e"})
    assert b"Stra?e" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Stra?e", "Straße".encode("latin-1")))
    archive = Archive.at(str(tmp_path))
    assert [frame.error for frame in video_frames(archive, name, *plan_video(archive, name))] == [None] * 3


def with_local_clock(path):
    """Cameras put their clock in an IDIT chunk, here in the place of padding."""
    data = write_video(path, 3, codec="mjpeg").read_bytes()
    at = data.index(b"JUNK")
    path.write_bytes(
        data[:at]
        + b"IDIT"
        + struct.pack("<I", 26)
        + b"Tue Mar 31 18:30:00 2026\n\0"
        + b"JUNK"
        + struct.pack("<I", int.from_bytes(data[at + 4 : at + 8], "little") - 34)
        + data[at + 42 :]
    )


@pytest.mark.parametrize(("name", "write"), [("a.avi", with_local_clock), ("a.dav", write_dav)])
def test_a_local_clock_is_read_in_the_archives_zone(tmp_path, name, write):
    write(tmp_path / name)
    archive = Archive(str(tmp_path), str(tmp_path), zone=ZoneInfo("Europe/Helsinki"))
    first = next(video_frames(archive, name, *plan_video(archive, name)))
    assert first.time == datetime(2026, 3, 31, 15, 30, tzinfo=UTC)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_rotation_and_mirroring_are_applied(tmp_path, rotation, mirrored):
    path = write_video(tmp_path / "a.mp4", 2, rotation=rotation, mirrored=mirrored)
    shown = np.rot90(one_pass(path)[1], rotation // 90)[:, :: -1 if mirrored else 1]
    _, frame = frames_of(str(path))
    np.testing.assert_array_equal(frame.pixels, shown)
    assert frame.size[::-1] == frame.luma.shape == shown.shape


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_pixels_that_are_not_square_are_stretched(tmp_path, name):
    path = write_video(tmp_path / name, 12, aspect=2)
    *_, frame = frames_of(str(path))
    assert frame.size == (128, 48) and read_frame(str(path), 11, colour=True).shape == (48, 128, 3)
    assert np.abs(frame.pixels[:, ::2] - one_pass(path)[11].astype(int)).mean() < 8


def test_luma_is_the_decoders_own_plane(tmp_path):
    frames = list(frames_of(str(write_video(tmp_path / "a.mp4", 30))))
    with av.open(str(tmp_path / "a.mp4")) as container:
        planes = [frame.to_ndarray()[:48] for frame in container.decode(video=0)]
    np.testing.assert_array_equal([frame.luma for frame in frames], planes)
    assert not frames[0].luma.flags.owndata and not frames[0].luma.flags.writeable


def test_a_second_picture_stream_is_named(tmp_path):
    *frames, last = frames_of(str(write_video(tmp_path / "a.mkv", 5, streams=2)))
    assert [frame.error for frame in frames] == [None] * 5
    assert "other picture stream" in last.error


def test_chosen_frames(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    clean, found = one_pass(path), dict(read_frames(str(path), [44, 3, 45]))
    assert list(found) == [3, 44, 45]
    assert all(np.array_equal(pixels, clean[index]) for index, pixels in found.items())
    assert read_frame(str(path), 7, colour=True).shape == (48, 64, 3)
    with pytest.raises(UnreadableSource, match="frame 60"):
        read_frame(str(path), 60)
