import av
import numpy as np
import pytest

from tests.archive.videos import in_spans, packets_of, remux, write_dav, write_video

IN_ORDER = {"bf": "0", "sc_threshold": "0"}
REORDERED = {"x264-params": "scenecut=0:b-adapt=0:bframes=2"}
HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=none:pools=none:bframes=0:scenecut=0"}}
H264 = {"options": IN_ORDER}
BY_KEYFRAME = {"cluster_time_limit": "390", "movflags": "frag_keyframe+empty_moov"}


@pytest.fixture(autouse=True)
def no_library_prints(capfd):
    yield
    assert capfd.readouterr() == ("", "")


def pictures(path):
    return [frame.picture.grey for frame in in_spans(path)[1]]


def failed(path, clean):
    """The frames that fail. All keep their numbers and times, the rest their pixels, however it is split."""
    frames, whole = in_spans(path)[1], in_spans(path, frames=1000)[1]
    assert [frame.number for frame in frames] == list(range(len(clean)))
    assert [frame.offset_seconds for frame in frames] == pytest.approx(np.arange(len(clean)) / 25)
    assert [frame.error for frame in frames] == [frame.error for frame in whole]
    wrong = [one.number for one in frames if one.picture and (one.picture.grey != clean[one.number]).any()]
    assert not wrong
    return [frame.number for frame in frames if frame.error]


def overwrite(path, start, stop, filling=None):
    data = path.read_bytes()
    path.write_bytes(data[:start] + (bytes(stop - start) if filling is None else filling) + data[stop:])


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("a.mkv", H264 | {"muxer": BY_KEYFRAME}),
        ("a.mp4", H264 | {"muxer": BY_KEYFRAME}),
        ("a.mp4", H264),
        ("a.mp4", HEVC),
        ("a.ts", H264),
        ("a.ts", HEVC),
        ("a.m2ts", H264),
        ("a.avi", H264),
        ("a.avi", {"codec": "mjpeg"}),
    ],
)
def test_zeroed_frames_fail_and_later_ones_keep_their_numbers(tmp_path, name, more):
    path = write_video(tmp_path / name, **more)
    clean, packets = pictures(path), packets_of(path)
    if name.endswith("ts"):
        overwrite(path, packets[20].pos, packets[30].pos)
    else:
        header = 4 * name.endswith("mkv")
        overwrite(path, packets[19].pos + packets[19].size + header, packets[29].pos + packets[29].size)
    assert failed(path, clean) == list(range(20, 30))


@pytest.mark.parametrize("lost", [[23], [23, 24, 25], [20], [28, 29, 30, 31]])
@pytest.mark.parametrize(("name", "more"), [("a.mp4", H264), ("a.mkv", HEVC), ("a.ts", H264)])
def test_frames_that_never_reached_the_recorder_spoil_those_built_on_them(tmp_path, name, more, lost):
    source = write_video(tmp_path / name, **more)
    path = remux(source, tmp_path / f"lossy-{name}", lambda at, packet: None if at in lost else packet)
    assert failed(path, pictures(source)) == list(range(lost[0], lost[-1] // 10 * 10 + 10))


@pytest.mark.parametrize("last", [25, 30])
@pytest.mark.parametrize(("name", "more"), [("a.h264", H264), ("a.hevc", HEVC)])
def test_a_bare_stream_counts_its_lost_frames(tmp_path, name, more, last):
    path = write_video(tmp_path / name, scale=4, **more)
    clean, packets = pictures(path), packets_of(path)
    overwrite(path, packets[22].pos + packets[22].size // 2, packets[last].pos + packets[last].size - 9)
    assert failed(path, clean) == list(range(22, last // 10 * 10 + 10))


@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("a.mp4", HEVC),
        ("a.mkv", HEVC | {"muxer": BY_KEYFRAME}),
        ("a.vob", H264),
        ("a.flv", H264),
        ("a.asf", H264),
    ],
)
def test_a_hole_that_starts_within_one_frame_and_takes_a_keyframe(tmp_path, name, more):
    path = write_video(tmp_path / name, scale=8, **more)
    clean, data, packets = pictures(path), path.read_bytes(), packets_of(path)
    start, stop = (data.index(bytes(packets[at])[-40:-32], 1000) for at in (20, 30))
    overwrite(path, start - 500, stop)
    # These two drop the rest of a damaged block, which here holds the next keyframe too.
    assert failed(path, clean) == list(range(20, 50 if name in ("a.vob", "a.asf") else 40))


@pytest.mark.parametrize(
    "more", [H264, HEVC, {"codec": "mpeg2video", "options": {"sc_threshold": "1000000000"}}]
)
def test_a_transport_packet_lost_within_a_frame(tmp_path, more):
    path = write_video(tmp_path / "a.ts", scale=4, **more)
    clean, start = pictures(path), packets_of(path)[20].pos + 2 * 188
    overwrite(path, start, start + 188, b"")
    assert failed(path, clean) == list(range(20, 30))


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
@pytest.mark.parametrize("ordinal", range(20, 30))
def test_no_reordered_frame_passes_that_builds_on_damage(tmp_path, name, ordinal):
    path = write_video(tmp_path / name, 40, options=REORDERED | {"qp": "5"})
    clean, packet = pictures(path), packets_of(path)[ordinal]
    overwrite(path, packet.pos + packet.size // 2, packet.pos + packet.size)
    assert {number // 10 for number in failed(path, clean)} == {2}


@pytest.mark.parametrize("ordinal", [20, 21, 24])
def test_a_lost_frame_among_reordered_ones(tmp_path, ordinal):
    source = write_video(tmp_path / "a.mkv", options=REORDERED)
    path = remux(source, tmp_path / "lossy.mkv", lambda at, packet: None if at == ordinal else packet)
    assert {number // 10 for number in failed(path, pictures(source))} == {2}


def test_a_motion_jpeg_frame_that_lost_its_second_half(tmp_path):
    def halved(ordinal, packet):
        if ordinal == 7:
            packet.update(bytes(packet)[: packet.size * 2 // 3].ljust(packet.size - 2, b"\xff") + b"\xff\xd9")
        return packet

    source = write_video(tmp_path / "a.avi", 12, codec="mjpeg")
    assert failed(remux(source, tmp_path / "lossy.avi", halved), pictures(source)) == [7]


@pytest.mark.parametrize(("name", "more", "note"), [("a.ts", H264, b"\x06"), ("a.ts", HEVC, b"\x4e\x01")])
def test_a_cameras_malformed_notes_are_no_damage(tmp_path, name, more, note):
    def noted(ordinal, packet):
        new = av.Packet(bytes(packet).replace(b"\0\0\1", b"\0\0\1" + note + b"\x05\xf0vendor\x80\0\0\1", 1))
        new.pts, new.dts, new.time_base = packet.pts, packet.dts, packet.time_base
        return new

    source = write_video(tmp_path / name, 20, **more)
    assert failed(remux(source, tmp_path / f"noted-{name}", noted), pictures(source)) == []


@pytest.mark.parametrize("length", [30, 200])
@pytest.mark.parametrize(
    ("name", "more"),
    [
        ("a.mp4", {"muxer": {"movflags": "faststart"}}),
        ("a.mp4", {"muxer": BY_KEYFRAME}),
        ("a.mkv", {}),
        ("a.mkv", {"sound": True}),
        ("a.avi", {}),
        ("a.flv", {}),
        ("a.ts", {}),
    ],
)
def test_a_video_cut_short_keeps_its_frames_and_says_so(tmp_path, name, more, length):
    path = write_video(tmp_path / name, length, **H264, **more)
    clean, last = pictures(path), packets_of(path)[length * 2 // 3]
    path.write_bytes(path.read_bytes()[: last.pos + last.size // 2])
    _, frames = in_spans(path)
    good = [frame.picture.grey for frame in frames if frame.error is None]
    np.testing.assert_array_equal(good, clean[: length * 2 // 3])
    assert frames[-1].error
    assert [frame.number for frame in frames] == list(range(len(frames)))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_an_end_that_a_power_cut_left_as_zeros(tmp_path, name):
    path = write_video(tmp_path / name, 80, muxer=BY_KEYFRAME, **H264)
    clean, packets = pictures(path), packets_of(path)
    end = packets[30].pos if name == "a.ts" else packets[29].pos + packets[29].size + 4 * (name == "a.mkv")
    overwrite(path, end, path.stat().st_size)
    *frames, last = in_spans(path)[1]
    np.testing.assert_array_equal([frame.picture.grey for frame in frames], clean[:30])
    assert (last.number, last.error) == (30, "the video is cut short")


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.avi", "a.flv"])
def test_frames_whose_first_keyframe_is_lost_fail(tmp_path, name):
    path = write_video(tmp_path / name, 30, muxer=BY_KEYFRAME, scale=4, **H264)
    clean, first = pictures(path), packets_of(path)[0]
    overwrite(path, first.pos - 8 * (name != "a.ts"), first.pos + first.size // 2)
    assert failed(path, clean) == list(range(10))


@pytest.mark.parametrize("into", [3, 10])
@pytest.mark.parametrize(("name", "more"), [("a.h264", H264), ("a.hevc", HEVC), ("a.dav", None)])
def test_a_start_of_zeros_is_a_loss_where_no_clock_shows_it(tmp_path, name, more, into):
    path = write_video(tmp_path / name, **more) if more else write_dav(tmp_path / name)
    clean = pictures(path)
    overwrite(path, 0, packets_of(path)[into].pos)
    assert failed(path, clean) == list(range(10))


def test_a_transport_stream_goes_on_after_a_long_hole(tmp_path):
    path = write_video(tmp_path / "a.ts", **H264)
    clean, packets = pictures(path), packets_of(path)
    overwrite(path, packets[20].pos, packets[30].pos, bytes(188 * 2000))
    assert failed(path, clean) == list(range(20, 30))


def test_a_hole_that_starts_within_a_fragments_index(tmp_path):
    path = write_video(tmp_path / "a.mp4", muxer=BY_KEYFRAME, sound=True, **H264)
    clean, first = pictures(path), packets_of(path)[20]
    overwrite(path, path.read_bytes().rindex(b"moof", 0, first.pos) + 60, first.pos + first.size)
    assert failed(path, clean) == list(range(20, 30))
