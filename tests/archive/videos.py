"""Small videos in which every frame differs, some in forms that no encoder at hand writes."""

import struct
from fractions import Fraction

import av
import numpy as np

from gabormark.data.archive.video import decode_span, split_video

QUIET_X265 = {"x265-params": "log-level=none:pools=none"}


def write_video(
    path,
    frames=60,
    *,
    codec="libx264",
    options=None,
    metadata=None,
    muxer=None,
    form=None,
    pts=None,
    rotation=0,
    mirrored=False,
    aspect=None,
    sound=False,
    streams=1,
    scale=1,
):
    side = 4 * scale
    texture = np.random.default_rng(0).integers(0, 256, (12, 16), np.uint8).repeat(side, 0).repeat(side, 1)
    options = {"g": "10", "threads": "1", **(QUIET_X265 if codec == "libx265" else {}), **(options or {})}
    with av.open(path, "w", format=form, options=muxer or {}) as container:
        container.metadata.update(metadata or {})
        pictures = [container.add_stream(codec, rate=25, options=options) for _ in range(streams)]
        for stream in pictures:
            stream.cctx.height, stream.cctx.width = texture.shape
            stream.cctx.pix_fmt = "yuvj420p" if codec.endswith("jpeg") else "yuv420p"
            if rotation or mirrored:
                stream.set_display_rotation(rotation, hflip=mirrored)
            if aspect:
                stream.cctx.sample_aspect_ratio = Fraction(aspect)
        voice = container.add_stream("aac", rate=8000, layout="mono") if sound else None
        for index in range(frames):
            frame = av.VideoFrame.from_ndarray(np.roll(texture, index, 1), format="gray")
            frame.pts, frame.time_base = index if pts is None else pts[index], Fraction(1, 25)
            for stream in pictures:
                container.mux(stream.encode(frame))
            if voice:
                noise = av.AudioFrame.from_ndarray(
                    texture.reshape(1, -1)[:, :320] / np.float32(999), "fltp", "mono"
                )
                noise.sample_rate = 8000
                container.mux(voice.encode(noise))
        for stream in container.streams:
            container.mux(stream.encode(None))
    return path


def one_pass(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def in_spans(path, *, every=1, frames=10):
    with path.open("rb") as file:
        spans = split_video(file, every=every, frames=frames)
        return spans, [frame for span in spans for frame in decode_span(file, span)]


def packets_of(path):
    with av.open(str(path)) as container:
        return [packet for packet in container.demux(video=0) if packet.size]


def remux(source, target, change):
    """Copy a video, with `change(ordinal, packet)` giving each packet, or None to leave it out."""
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for ordinal, packet in enumerate(old.demux(video=0)):
            if packet.size and (packet := change(ordinal, packet)):
                packet.stream = stream
                new.mux(packet)
    return target


def write_dav(path, frames=60, pause_at=None):
    """Dahua's format: each frame between a header, which holds the local clock, and a footer."""
    packets = packets_of(write_video(path.with_suffix(".h264"), frames, options={"bf": "0"}))
    with path.open("wb") as file:
        for index, packet in enumerate(packets):
            beat = index + 50 * (pause_at is not None and index >= pause_at)
            clock = 26 << 26 | 3 << 22 | 31 << 17 | 18 << 12 | 30 << 6 | beat // 25
            if index == pause_at:  # a frame of the recorder's own notes
                file.write(struct.pack("<4sB3xIIIHBx", b"DHAV", 0xF1, index, 532, clock, 40 * beat, 0))
                file.write(b"n" * 500 + struct.pack("<4sI", b"dhav", 532))
            notes = bytes([0x80, 0, 64 // 8, 48 // 8, 0x81, 0, 8, 25])
            kind, length = 0xFD if packet.is_keyframe else 0xFC, 40 + packet.size
            file.write(struct.pack("<4sB3xIIIHBx", b"DHAV", kind, index, length, clock, 40 * beat, 8))
            file.write(notes + bytes(packet) + struct.pack("<4sI", b"dhav", length))
    return path


def write_fields(path, frames):
    """Bare H.264 with a picture for each field, 32×32, of raw macroblocks. Frame n has the luma 20 + n."""

    def golomb(*values):
        return "".join(f"{value + 1:b}".rjust(2 * (value + 1).bit_length() - 1, "0") for value in values)

    def packed(bits):
        return int(bits + "0" * (-len(bits) % 8), 2).to_bytes(-(-len(bits) // 8))

    sequence = b"\0\0\0\1\x67\x4d\0\x1e" + packed(golomb(0, 0, 2, 1) + "0" + golomb(1, 0) + "001001")
    picture = b"\0\0\0\1\x68" + packed(
        golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "0001"
    )
    with path.open("wb") as file:
        for index, bottom in np.ndindex(frames, 2):
            is_idr = index % 10 == 0 and not bottom
            header = (
                golomb(0, 7, 0) + f"{index % 10:04b}1{bottom}" + (golomb(index) + "00" if is_idr else "0")
            )
            samples = bytes([20 + index]) * 256 + b"\x80" * 128
            file.write(sequence + picture + b"\0\0\0\1\x65" if is_idr else b"\0\0\0\1\x61")
            file.write(packed(header + golomb(0, 25)) + samples + packed(golomb(25)) + samples + b"\x80")
    return path
