"""Opening a video file, and what each kind of container can say about its own damage."""

import io
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import BinaryIO, NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from gabormark.data.archive.stills import MAX_PIXELS, UnreadableSource, check_size

# FFmpeg's names. A bare stream has no timestamps, and a plain one no index: it is entered at any byte.
BARE = frozenset({"h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe", "mpjpeg"})
PLAIN = BARE | {"mpegts", "mpeg", "flv", "live_flv"}
# Playlists are left out: they would make a file in the archive open other files and addresses.
_DEMUXERS = ",".join(sorted(PLAIN | {"mov", "matroska", "avi", "asf", "dhav"}))

_FRAGMENT = b"moof\0\0\0\x10mfhd"
_SEARCH_BYTES = 1 << 20
_TS_PACKET, TS_SYNC = 188, 0x47
_TRAILER_BYTES = 1 << 16

Patches = Mapping[int, bytes]  # bytes to read in place of the file's own, by position


class VideoFile(io.RawIOBase):
    """A file as FFmpeg reads it: from `origin` on, patched, and safe to seek wherever damage points."""

    def __init__(self, file: BinaryIO, patches: Patches | None = None, origin: int = 0) -> None:
        self.name = str(getattr(file, "name", ""))  # Its extension helps to recognise a bare stream.
        self.size, self.patches = file.seek(0, io.SEEK_END) - origin, patches or {}
        self._file, self._origin, self._position = file, origin, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self.read_at(self._position, self.size if size < 0 else size)
        self._position += len(data)
        return data

    def read_at(self, start: int, size: int) -> bytes:
        if not 0 <= start < self.size:
            return b""
        self._file.seek(self._origin + start)
        data = self._file.read(min(size, self.size - start))
        for position, patch in self.patches.items():
            if -len(patch) < (at := position - start) < len(data):
                data = (data[: max(at, 0)] + patch[max(-at, 0) :] + data[at + len(patch) :])[: len(data)]
        return data


@contextmanager
def open_video(
    file: VideoFile, index: int | None = None, **options: str
) -> Iterator[tuple[InputContainer, VideoStream]]:
    """The container and a picture stream, by default the main one. FFmpeg can open nothing but this file."""
    if not file.size:
        raise UnreadableSource("the file is empty")
    file.seek(0)
    options |= {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none", "max_pixels": str(MAX_PIXELS)}
    options["resync_size"] = str(2**31 - 1)  # or else an MPEG-TS ends at its first hole of 64 kB
    try:
        container = av.open(file, "r", options=options)
    except av.FFmpegError as error:
        raise UnreadableSource(f"not a readable video ({error.strerror})") from None
    with container:
        stream = container.streams.best("video") if index is None else container.streams[index]
        if not isinstance(stream, VideoStream) or stream.cctx is None:
            raise UnreadableSource("the file holds no video that can be decoded")
        check_size(stream.cctx.width, stream.cctx.height)
        yield container, stream


def kind_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def recording_time(container: InputContainer) -> datetime | None:
    """When the recording began. It has no zone where it is by a local clock, as in AVI and DAV."""
    texts = [container.metadata.get(key, "") for key in ("com.apple.quicktime.creationdate", "creation_time")]
    if kind_of(container) == "dhav" and container.start_time:
        texts.append(f"{datetime.fromtimestamp(container.start_time / av.time_base, UTC):%F %T.%f}")
    for text in texts:
        try:
            time = datetime.fromisoformat(text.strip())
        except ValueError:
            continue
        if 1970 < time.year < 9999:  # Recorders with no clock write the start of 1904 or 1970.
            return time
    return None


class Outline(NamedTuple):
    """What a file's outermost structure shows."""

    is_short: bool  # it ends before its own sizes say
    fragments: list[int]  # where each fragment of an MP4 starts
    patches: dict[int, bytes]  # they lead FFmpeg over the fragments that are damaged


def outline(file: VideoFile) -> Outline:
    head = file.read_at(0, 128)
    if head[4:8] in (b"ftyp", b"styp", b"moov"):
        return _mp4_outline(file)
    stated = 0
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:  # as when it was written to a pipe
        stated = 8 + int.from_bytes(head[4:8], "little")
    elif len(size := head.partition(b"\x18\x53\x80\x67\x01")[2][:7]) == 7 and size != b"\xff" * 7:
        stated = int.from_bytes(size)  # Matroska's segment
    return Outline(stated > file.size, [], {})


def skipping(start: int, stop: int) -> dict[int, bytes]:
    """A patch that makes these bytes of an MP4 one box to pass over."""
    return {start: struct.pack(">I4sQ", 1, b"free", stop - start)}


def _mp4_outline(file: VideoFile) -> Outline:
    """FFmpeg gives up at the first box that is damaged, and would lose every fragment after it."""
    at, fragments, last, is_fragmented = 0, [], b"", False
    patches: dict[int, bytes] = {}
    while len(head := file.read_at(at, 16)) == 16:
        length, name, long_length = struct.unpack(">I4sQ", head)
        length = long_length if length == 1 else length
        is_trailer = at + length > file.size and name not in (b"moov", b"moof", b"mdat")
        if length >= 8 and name.strip().isalnum() and not is_trailer:
            if name == b"moof":
                fragments.append(at)
            elif name == b"moov":
                is_fragmented = b"mvex" in file.read_at(at, min(length, _SEARCH_BYTES))
            at, last = at + length, name
            continue
        if name == b"mdat" or last == b"mfra" or not is_fragmented:  # Nothing is lost after it.
            return Outline(False, fragments, patches)
        following = _next_fragment(file, at + 16)
        # A fragment whose media do not follow it is damaged itself.
        patches |= skipping(fragments.pop() if last == b"moof" else at, following or file.size)
        if following is None:
            return Outline(True, fragments, patches)
        at = following
    return Outline(at > file.size, fragments, patches)


def _next_fragment(file: VideoFile, start: int) -> int | None:
    for at in range(start + 4, file.size, _SEARCH_BYTES):
        if (found := file.read_at(at, _SEARCH_BYTES + len(_FRAGMENT)).find(_FRAGMENT)) >= 0:
            return at + found - 4
    return None


class Continuity(NamedTuple):
    """How one frame's transport packets follow one another."""

    is_broken: bool  # some were lost within the frame or just after it
    is_whole: bool  # the frame's own last packet came before that


def transport_stride(file: VideoFile) -> int:
    """The bytes from one packet of an MPEG-TS to the next. M2TS adds a time to each, and DVB a checksum."""
    head = file.read_at(0, 1 << 14)
    return max(
        (_TS_PACKET, _TS_PACKET + 4, _TS_PACKET + 16),
        key=lambda stride: max(head[phase::stride].count(TS_SYNC) for phase in range(stride)) * stride,
    )


def _is_trailer(file: VideoFile, start: int, stride: int) -> bool:
    """Whether the rest of an MPEG-TS is a dashcam's notes, or zeros that fill it up to a size.

    The zeros that a power cut leaves begin within a packet, or stand for a whole number of them.
    """
    if any(packet := file.read_at(start, _TS_PACKET)):
        return packet[0] != TS_SYNC and file.size - start < _TRAILER_BYTES
    is_whole_packets = (file.size - start) % stride in (0, _TS_PACKET)
    return any(file.read_at(start - stride + _TS_PACKET - 4, 4)) and not is_whole_packets


def transport_continuity(file: VideoFile, start: int, stride: int, *, is_last: bool) -> Continuity:
    """Follow the counter of an MPEG-TS from a frame's first packet to the next frame's."""
    stream, counter, is_padded = None, 0, False
    for at in range(start + stride - _TS_PACKET, file.size, stride):
        packet = file.read_at(at, _TS_PACKET)
        if len(packet) < _TS_PACKET or packet[0] != TS_SYNC:
            is_end = is_last and is_padded and _is_trailer(file, at, stride)
            return Continuity(not is_end, is_padded)
        identifier = int.from_bytes(packet[1:3]) & 0x1FFF
        if stream not in (None, identifier) or not packet[3] & 0x10:
            continue
        if stream is not None and (packet[3] - counter) % 16 > 1:
            # A recording that is joined on counts from 0, or says that it breaks the count.
            is_announced = packet[3] & 0x20 and packet[4] and packet[5] & 0x80
            is_joined = is_padded and packet[1] & 0x40 and (packet[3] % 16 == 0 or is_announced)
            return Continuity(not is_joined, is_padded)
        if stream is not None and packet[1] & 0x40:
            break
        # Only a frame's last packet is filled up, by an adaptation field that is empty or ends in stuffing.
        is_padded = bool(packet[3] & 0x20) and (packet[4] <= 1 or packet[min(4 + packet[4], 187)] == 0xFF)
        stream, counter = identifier, packet[3]
    return Continuity(False, True)
