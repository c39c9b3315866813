"""Decoding PNG, WebP, TIFF, BMP and PGM, with the checks for damage that their decoders lack.

Each decoder gives grey (height, width) or BGR (height, width, 3) at the file's depth, and raises ValueError
for a damaged file. None lets a library print.
"""

import ctypes
import logging
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from gabormark.data.archive.jpeg import START, decode_jpeg

PNG_START = b"\x89PNG\r\n\x1a\n"
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_PNG_PIXELS = {b"IHDR", b"PLTE", b"IDAT", b"IEND"}
# What a lost sector or packet leaves. Compressed data hardly ever holds it.
_HOLE = bytes(500)

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_FATAL)
logging.getLogger("PIL.TiffImagePlugin").setLevel(logging.CRITICAL)
with suppress(AttributeError, OSError):  # Pillow raises libtiff's errors, and would print them too.
    ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)


def decode_plain(data: bytes) -> np.ndarray:
    """Decode with OpenCV, which turns only a TIFF upright."""
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError(error.err) from None
        pixels = None
    if pixels is None:
        raise ValueError("OpenCV cannot decode it")
    return pixels


def png_chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk's name, and the whole chunk: length, name, content and checksum."""
    at, name = len(PNG_START), b""
    while name != b"IEND" and at + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        yield name, memoryview(data)[at : at + 12 + length]
        at += 12 + length


def decode_png(data: bytes) -> np.ndarray:
    """libpng prints what it dislikes, so it is given only the chunks of pixels, already checked."""
    chunks = [chunk for name, chunk in png_chunks(data) if name in _PNG_PIXELS]
    if chunks.pop()[4:8] != b"IEND" or any(
        zlib.crc32(one[4:-4]) != int.from_bytes(one[-4:]) for one in chunks
    ):
        raise ValueError("a chunk is lost or fails its checksum")
    return decode_plain(b"".join([PNG_START, *chunks, _PNG_END]))


def webp_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's name and content."""
    at = 12
    while at + 8 <= len(data):
        name, length = struct.unpack_from("<4sI", data, at)
        yield name, data[at + 8 : at + 8 + length]
        at += 8 + length + length % 2


def decode_webp(data: bytes) -> np.ndarray:
    """WebP has no checksum, and nearly any bytes decode, so a hole is the one sign of damage."""
    chunks = dict(webp_chunks(data))
    lossy, lossless = chunks.get(b"VP8 ", b""), chunks.get(b"VP8L", b"")
    coefficients = 10 + (int.from_bytes(lossy[:3], "little") >> 5)  # The modes before them can be all zero.
    if _HOLE in lossy[coefficients:] or (_HOLE in lossless and _has_bytes_left_over(lossless)):
        raise ValueError("it has a hole")
    return decode_plain(data)


def _has_bytes_left_over(lossless: bytes) -> bool:
    """A flat area can be a run of zeros too, but then the picture needs its stream to the end."""
    shorter = lossless[: len(lossless) // 2 * 2 - 4]
    try:
        decode_plain(struct.pack("<4sI8sI", b"RIFF", len(shorter) + 12, b"WEBPVP8L", len(shorter)) + shorter)
    except ValueError:
        return False
    return True


def decode_tiff(data: bytes, image: TiffImagePlugin.TiffImageFile) -> np.ndarray:
    """The first page, upright. OpenCV lacks zstd and LZMA and hides errors; Pillow lacks deep colour."""
    if image.info["compression"] != "raw":
        _check_strips(data, image)
    elif image.mode != "RGBA":  # OpenCV would darken it by its alpha.
        return decode_plain(data)
    is_deep = max(image.tag_v2.get(Tag.BitsPerSample, [1])) > 8
    image.load()
    if is_deep and image.mode not in ("I;16", "F"):
        with suppress(ValueError):
            return decode_plain(data)
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        return np.array(image)
    return cv2.cvtColor(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), cv2.COLOR_RGB2BGR)


def _check_strips(data: bytes, image: TiffImagePlugin.TiffImageFile) -> None:
    """libtiff stops once a strip is full, short of any checksum, so one with a hole gets a second look."""
    tags, compression = image.tag_v2, image.info["compression"]
    starts = tags.get(Tag.StripOffsets) or tags.get(Tag.TileOffsets, ())
    lengths = tags.get(Tag.StripByteCounts) or tags.get(Tag.TileByteCounts, ())
    for start, length in zip(starts, lengths, strict=False):
        strip = data[start : start + length]
        if compression == "jpeg":
            if _HOLE in strip:
                decode_jpeg(tags.get(Tag.JPEGTables, START + START)[:-2] + strip[2:])
        elif "deflate" in compression:
            if _HOLE in strip:
                inflater = zlib.decompressobj()
                inflater.decompress(strip, 16 * image.width * image.height + (1 << 24))
                if not inflater.eof:
                    raise ValueError("a strip does not end")
        elif _HOLE in strip.rstrip(b"\0"):
            raise ValueError("a strip has a hole")
