"""Decoding still images into the pixels that a viewer shows."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from gabormark.data.archive import jpeg, still_formats
from gabormark.errors import GabormarkError, UsageError

MAX_PIXELS = 100_000_000

_PAST_THE_LIMIT = f"is past the limit of {MAX_PIXELS // 10**6} megapixels"
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")
_TIFF_STARTS = (b"II", b"MM")
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, struct.error, zlib.error)


class UnreadableSource(GabormarkError):
    """The file's content is at fault, so reading it again will not help."""


def decode_still(data: bytes, *, colour: bool = False) -> np.ndarray:
    """Decode an image file's bytes, with its EXIF orientation applied and any alpha dropped.

    Returns (height, width) grey on a 0-255 scale: uint8, or float32 where the file is deeper.
    With `colour`, returns (height, width, 3) uint8 RGB.
    """
    check_size(*_header_size(data))
    try:
        if data.startswith(jpeg.START):
            pixels = jpeg.decode_jpeg(data, colour=colour)
        else:
            pixels = _from_bgr(_on_byte_scale(_decode_other(data)), colour)
    except _DECODING_ERRORS:
        raise UnreadableSource("the image is damaged or cut short") from None
    return np.ascontiguousarray(upright(pixels, _turn_to_apply(data)))


def to_grey(image: np.ndarray) -> np.ndarray:
    """Turn a grey, RGB or RGBA array into what `decode_still` returns.

    uint16 spans 0-65535. Floats span 0-1, or 0-255 if any is above 1. Values beyond widen the span.
    """
    image = np.asarray(image)
    channels = image.shape[2] if image.ndim == 3 else 1
    if image.ndim not in (2, 3) or channels > 4 or image.size == 0 or image.dtype.kind not in "buif":
        raise UsageError(
            "An image array must hold numbers, shaped (height, width) or (height, width, 1 to 4 channels); "
            f"this one is {image.dtype} {image.shape}."
        )
    check_size(image.shape[1], image.shape[0])
    if image.ndim == 3:
        image = image[..., 0] if channels < 3 else image[..., :3]
    pixels = np.ascontiguousarray(_on_byte_scale(image))
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def still_size(data: bytes) -> tuple[int, int]:
    """The width and height that `decode_still` gives, read from the header."""
    width, height = _header_size(data)
    return (height, width) if _turn_to_apply(data) > 4 else (width, height)


def still_orientation(data: bytes) -> int:
    """The EXIF orientation that `decode_still` applies, 1 to 8. As in browsers, XMP turns nothing."""
    orientation = _exif_tags(data).get(Tag.Orientation, 1)
    return int(orientation) if orientation in range(1, 9) else 1


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of stored pixels as they are shown under an EXIF orientation."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def exif_time(data: bytes, zone: tzinfo) -> datetime | None:
    """When the picture was taken, in UTC. `zone` is the camera's, for files that record no offset."""
    tags = _exif_tags(data, IFD.Exif)
    taken, fraction, offset, files_offset = (
        str(tags.get(tag, "")).strip(" :\0")
        for tag in (Tag.DateTimeOriginal, Tag.SubsecTimeOriginal, Tag.OffsetTimeOriginal, Tag.OffsetTime)
    )
    try:
        time = datetime.fromisoformat(f"{taken.replace(':', '-', 2)}.{fraction or 0}{offset or files_offset}")
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except ValueError, OverflowError:
        return None  # Cameras with no clock write blanks or zeros.


def check_size(width: int, height: int) -> None:
    """Refuse a frame past the pixel limit, before memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise UnreadableSource(f"{width}×{height} pixels {_PAST_THE_LIMIT}")


def _turn_to_apply(data: bytes) -> int:
    """The libraries have already turned a TIFF's pixels and its size."""
    return 1 if data.startswith(_TIFF_STARTS) else still_orientation(data)


def _exif_tags(data: bytes, folder: int | None = None) -> dict[int, Any]:
    """The time or orientation tags of the first EXIF folder, or of another. Damaged EXIF has none."""
    if data.startswith(jpeg.START):
        block = jpeg.jpeg_exif(data)
    elif data.startswith(still_formats.PNG_START):
        block = bytes(dict(still_formats.png_chunks(data)).get(b"eXIf", b"")[8:-4])
    elif data.startswith(b"RIFF"):
        block = dict(still_formats.webp_chunks(data)).get(b"EXIF", b"")
    else:
        block = data if data.startswith(_TIFF_STARTS) else b""
    if block:
        with suppress(*_DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
            exif = Image.Exif()
            exif.load_from_fp(io.BytesIO(block.removeprefix(b"Exif\0\0")))
            return exif.get_ifd(folder) if folder else {Tag.Orientation: exif.get(Tag.Orientation)}
    return {}


def _header_size(data: bytes) -> tuple[int, int]:
    with suppress(ValueError):  # Pillow would add a tenth to a small JPEG's decoding.
        return jpeg.jpeg_size(data)
    with _header(data) as image:
        return image.size


@contextmanager
def _header(data: bytes) -> Iterator[Image.Image]:
    if not data:
        raise UnreadableSource("the file is empty")
    if data.startswith(_TIFF_STARTS):  # Pillow would turn it by its XMP.
        data = data.replace(b"tiff:Orientation", b"tiff:orientation")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(data), formats=_FORMATS) as image,
        ):
            yield image
    except Image.DecompressionBombError:
        raise UnreadableSource(f"the image {_PAST_THE_LIMIT}") from None
    except Image.UnidentifiedImageError:
        raise UnreadableSource("not a JPEG, PNG, TIFF, WebP, BMP or PGM image") from None
    except _DECODING_ERRORS as error:
        raise UnreadableSource(f"the image is damaged or cut short ({error})") from None


def _decode_other(data: bytes) -> np.ndarray:
    if data.startswith(still_formats.PNG_START):
        return still_formats.decode_png(data)
    if data.startswith(b"RIFF"):
        return still_formats.decode_webp(data)
    if data.startswith(_TIFF_STARTS):
        with _header(data) as image:
            assert isinstance(image, TiffImagePlugin.TiffImageFile)
            return still_formats.decode_tiff(data, image)
    return still_formats.decode_plain(data)


def _from_bgr(pixels: np.ndarray, colour: bool) -> np.ndarray:
    if colour:
        conversion = cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB
        return cv2.cvtColor(cv2.convertScaleAbs(pixels), conversion)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def _on_byte_scale(pixels: np.ndarray) -> np.ndarray:
    """Map the span of the pixels' type to 0-255. Only values beyond that span widen it."""
    if pixels.dtype == np.uint8:
        return pixels
    values = pixels.astype(np.float32)
    if not np.isfinite(values).all():
        raise UnreadableSource("the image holds values that are not finite")
    if pixels.dtype.kind in "ui" and pixels.dtype.itemsize == 2:
        values /= np.float32(np.iinfo(pixels.dtype).max / 255)
    elif pixels.dtype.kind in "bf" and values.max() <= 1:
        values *= 255
    low, high = values.min(initial=0), values.max(initial=255)
    return values if (low, high) == (0, 255) else (values - low) * (255 / (high - low))
