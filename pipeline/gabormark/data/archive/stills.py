"""Decoding still images into the pixels that a viewer shows."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, tzinfo

import cv2
import numpy as np
import simplejpeg
from PIL import Image

from gabormark.errors import GabormarkError, UsageError

MAX_PIXELS = 100_000_000

_PAST_THE_LIMIT = f"is past the limit of {MAX_PIXELS // 10**6} megapixels"
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM")
_JPEG_START = b"\xff\xd8"
_ORIENTATION, _EXIF_FOLDER, _TAKEN, _TAKEN_OFFSET, _TAKEN_FRACTION = 0x0112, 0x8769, 0x9003, 0x9011, 0x9291


class UnreadableSource(GabormarkError):
    """The file's content is at fault, so reading it again will not help."""


def decode_still(data: bytes, *, colour: bool = False) -> np.ndarray:
    """Decode an image file's bytes, with its EXIF orientation applied and any alpha dropped.

    Returns (height, width) grey on a 0-255 scale: uint8, or float32 where the file is deeper.
    With `colour`, returns (height, width, 3) uint8 RGB.
    """
    check_size(*_stored_size(data))
    if data.startswith(_JPEG_START) and not colour:
        return _decode(data, cv2.IMREAD_GRAYSCALE)  # A JPEG stores grey apart, so colour is never decoded.
    pixels = _on_byte_scale(_decode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH))
    if colour:
        conversion = cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB
        return cv2.cvtColor(cv2.convertScaleAbs(pixels), conversion)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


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
    """Width and height as a viewer shows them, read from the header."""
    with _header(data) as image:
        width, height = image.size
        # Pillow has already turned a TIFF's size.
        turned = image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
    return (height, width) if turned else (width, height)


def exif_time(data: bytes, zone: tzinfo) -> datetime | None:
    """When the picture was taken, in UTC. `zone` is the camera's, for files that record no offset."""
    if data.startswith(_JPEG_START) and data.find(b"Exif\0\0", 0, 1 << 17) < 0:
        return None
    try:
        with _header(data) as image:
            if image.format != "TIFF" and "exif" not in image.info:
                return None  # Pillow would decode a whole PNG to look further
            tags = image.getexif().get_ifd(_EXIF_FOLDER)
        taken, fraction, offset = (
            str(tags.get(tag, "")).strip(" :\0") for tag in (_TAKEN, _TAKEN_FRACTION, _TAKEN_OFFSET)
        )
        time = datetime.fromisoformat(f"{taken.replace(':', '-', 2)}.{fraction or 0}{offset}")
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except (UnreadableSource, ValueError, OverflowError):
        return None  # cameras with no clock write blanks or zeros


def check_size(width: int, height: int) -> None:
    """Refuse a frame past the pixel limit, before memory is spent on it."""
    if width * height > MAX_PIXELS:
        raise UnreadableSource(f"{width}×{height} pixels {_PAST_THE_LIMIT}")


def _stored_size(data: bytes) -> tuple[int, int]:
    with suppress(ValueError):  # Pillow would add a tenth to a small JPEG's decoding.
        height, width, _, _ = simplejpeg.decode_jpeg_header(data)
        return width, height
    with _header(data) as image:
        return image.size


@contextmanager
def _header(data: bytes) -> Iterator[Image.Image]:
    if not data:
        raise UnreadableSource("the file is empty")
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
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        raise UnreadableSource(f"the image's header is damaged ({error})") from None


def _decode(data: bytes, flags: int) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError(error.err) from None
        pixels = None
    if pixels is None:
        raise UnreadableSource("the image is damaged or cut short")
    return pixels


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
    low, high = min(values.min(), 0), max(values.max(), 255)
    return values if (low, high) == (0, 255) else (values - low) * (255 / (high - low))
