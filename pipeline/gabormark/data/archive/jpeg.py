"""Decoding JPEG strictly.

A JPEG has no checksum, and libjpeg paints over lost data with only a warning. So every warning counts as
damage, once the quirks of cameras that harm no pixel have been tidied away.
"""

import io
import re
from collections.abc import Iterator

import numpy as np
import simplejpeg
from PIL import Image

START, _END = b"\xff\xd8", b"\xff\xd9"
_EXIF, _ADOBE, _SCAN, _LOSSLESS = 0xE1, 0xEE, 0xDA, 0xC3
_SEQUENTIAL_FRAMES = {0xC0, 0xC1}
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_RESTART = re.compile(rb"\xff([\xd0-\xd7])")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd([0-79])")
# Encoders in cameras flush a few bytes of any value before a marker. Small damage leaves such bytes too, and
# shifts all the rest of the picture, unless restart markers hold it in place.
_STRAY_BYTES, _STRAY_BYTES_WITH_RESTARTS = 2, 16
_PADDING_KEPT = 4  # The picture's own last bytes may look like it.


def decode_jpeg(data: bytes, *, colour: bool = False) -> np.ndarray:
    """Grey (height, width) or RGB (height, width, 3), as stored. Raises ValueError for a damaged file."""
    space = "RGB" if colour else "GRAY"  # A JPEG stores grey apart, so colour need not be decoded.
    try:
        pixels = simplejpeg.decode_jpeg(data, space)
    except ValueError:
        pixels = _decode_with_quirks(data, space)
    return pixels if colour else pixels[..., 0]


def jpeg_size(data: bytes) -> tuple[int, int]:
    """Width and height as stored. Raises ValueError if the header is not plain."""
    height, width, _, _ = simplejpeg.decode_jpeg_header(data)
    return width, height


def jpeg_exif(data: bytes) -> bytes:
    """The EXIF block, empty if there is none."""
    blocks = (data[start + 4 : stop] for marker, start, stop in _segments(data) if marker == _EXIF)
    return next((block for block in blocks if block.startswith(b"Exif\0")), b"")


def is_lossless(data: bytes) -> bool:
    return any(marker == _LOSSLESS for marker, _, _ in _segments(data))


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and stop of each segment up to the first scan's header."""
    marker, stop = 0, len(START)
    while marker != _SCAN and (found := _SEGMENT.search(data, stop)):
        marker, stop = found[1][0], found.start(2) + int.from_bytes(found[2])
        yield marker, found.start(), stop


def _decode_with_quirks(data: bytes, space: str) -> np.ndarray:
    """A last run of one byte is padding if the picture is whole without it. It can also be a flat end."""
    header, scans = _tidied(data)
    unpadded = scans[: len(scans.rstrip(scans[-1:])) + _PADDING_KEPT]
    try:
        return _decode_tidied(header + unpadded + _END, space)
    except ValueError:
        return simplejpeg.decode_jpeg(header + scans + _END, space)


def _tidied(data: bytes) -> tuple[bytes, bytes]:
    """The header without metadata or stray bytes, and the scans up to the first end marker."""
    parts, sequential, stop = [START], False, 0
    for marker, start, stop in _segments(data):
        sequential |= marker in _SEQUENTIAL_FRAMES
        if marker == _SCAN and sequential:  # Some phones leave zeros in the fields for progressive scans.
            parts.append(data[start : stop - 3] + b"\x00\x3f\x00")
        elif marker < 0xE0 or marker == _ADOBE:
            parts.append(data[start:stop])
    return b"".join(parts), data[stop:].partition(_END)[0]


def _decode_tidied(data: bytes, space: str) -> np.ndarray:
    try:
        return simplejpeg.decode_jpeg(data, space)
    except ValueError as error:
        if "subsampling" in str(error):  # TurboJPEG takes only the usual kinds.
            return _decode_unchecked(data, space)
        if (stray := _LEFT_OVER.search(str(error))) and _is_harmless(data, int(stray[1]), stray[2] == "9"):
            return simplejpeg.decode_jpeg(data, space, strict=False)
        raise


def _is_harmless(data: bytes, stray_bytes: int, at_end: bool) -> bool:
    is_padding = stray_bytes <= _PADDING_KEPT and len(set(data[-2 - _PADDING_KEPT : -2])) == 1
    if at_end and (is_padding or stray_bytes <= _STRAY_BYTES):
        return True
    return stray_bytes <= _STRAY_BYTES_WITH_RESTARTS and _restarts_are_whole(data)


def _decode_unchecked(data: bytes, space: str) -> np.ndarray:
    try:
        return np.atleast_3d(np.array(Image.open(io.BytesIO(data)).convert(space.replace("GRAY", "L"))))
    except OSError as error:
        raise ValueError(error) from None


def _restarts_are_whole(data: bytes) -> bool:
    """Whether there are as many restart markers as the header asks for, counting 0 to 7 in turn."""
    segments = {marker: data[start + 4 : stop] for marker, start, stop in _segments(data)}
    frame, interval = segments.get(0xC0, b""), int.from_bytes(segments.get(0xDD, b""))
    if len(frame) < 9 or not interval or bytes(64) in data:
        return False
    across, down = divmod(frame[7], 16) if frame[5] > 1 else (1, 1)
    units = -(-int.from_bytes(frame[1:3]) // (8 * down)) * -(-int.from_bytes(frame[3:5]) // (8 * across))
    markers = _RESTART.findall(data, max(stop for _, _, stop in _segments(data)))
    return [marker[0] % 8 for marker in markers] == [number % 8 for number in range((units - 1) // interval)]
