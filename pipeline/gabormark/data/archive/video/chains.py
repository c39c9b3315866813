"""Following a container's chain of blocks, in which each header tells where the next block starts."""

from collections.abc import Callable

from gabormark.data.archive.video.containers import TS_SYNC, VideoFile, transport_stride

_HEADER_BYTES = 16
_PROGRAM_END, _PACK = 0xB9, 0xBA
_FLV_TAGS = (8, 9, 18)  # sound, picture and metadata
_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"


def first_break(kind: str, file: VideoFile, start: int, stop: int) -> int | None:
    """Where the chain from `start` first leads to no block, or None if it holds up to `stop`."""
    length_of = _LENGTHS.get(kind) or {"mpegts": _transport, "asf": _asf}[kind](file)
    while 0 <= start < stop and len(header := file.read_at(start, _HEADER_BYTES)) == _HEADER_BYTES:
        if not (length := length_of(header)):
            return start
        start += length
    return None


# Each gives the bytes from a block's header to the next one, which may lie within it, or 0 for no header.


def _transport(file: VideoFile) -> Callable[[bytes], int]:
    stride = transport_stride(file)
    return lambda header: stride if TS_SYNC in (header[0], header[4]) else 0


def _asf(file: VideoFile) -> Callable[[bytes], int]:
    """Objects are known by how their names start. The blocks of data all have the size that one states."""
    head = file.read_at(0, 1 << 14)
    block_bytes = int.from_bytes(head.partition(b"\xa1\xdc\xab\x8c")[2][88:92], "little")
    lengths = {b"0&\xb2": int.from_bytes(head[16:24], "little"), b"6&\xb2": 50, b"\x82\0\0": block_bytes}
    return lambda header: lengths.get(header[:3], 0)


def _program(header: bytes) -> int:
    if not header.startswith(b"\0\0\1") or header[3] < _PROGRAM_END:
        return 0
    if header[3] == _PACK:
        return 14 + header[13] % 8 if header[4] & 0x40 else 12  # MPEG-2, or MPEG-1
    return 4 if header[3] == _PROGRAM_END else 6 + int.from_bytes(header[4:6])


def _flv(header: bytes) -> int:
    if header.startswith(b"FLV"):
        return 13
    return 15 + int.from_bytes(header[1:4]) if header[0] in _FLV_TAGS else 0


def _dav(header: bytes) -> int:
    return int.from_bytes(header[12:], "little") if header.startswith(b"DHAV") else 0


def _avi(header: bytes) -> int:
    if header[:4] in (b"RIFF", b"LIST"):
        return 12
    size = int.from_bytes(header[4:8], "little")
    return 8 + size + size % 2 if header[:4].strip().isalnum() else 0


def _matroska(header: bytes) -> int:
    """An element's name and its size each tell their own length by their leading zero bits."""
    name_bytes = 9 - header[0].bit_length()
    size_bytes = 9 - header[name_bytes].bit_length()
    if name_bytes > 4 or size_bytes > 8:
        return 0
    size = int.from_bytes(header[name_bytes : name_bytes + size_bytes]) % (1 << 7 * size_bytes)
    return name_bytes + size_bytes + (0 if header[:4] in (_SEGMENT, _CLUSTER) else size)


_LENGTHS = {"mpeg": _program, "flv": _flv, "dhav": _dav, "avi": _avi, "matroska": _matroska}
