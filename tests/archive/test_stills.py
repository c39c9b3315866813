import struct
import zlib
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin

from gabormark.data.archive.frames import still_frame
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import PathPattern
from gabormark.data.archive.stills import (
    UnreadableSource,
    decode_still,
    exif_time,
    still_orientation,
    still_size,
    to_grey,
)
from gabormark.errors import UsageError
from tests.archive.stills import saved

RGB = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8), (64, 48))
GREY = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY)
HELSINKI = ZoneInfo("Europe/Helsinki")


def taken(kind, time, offset=None):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: time} | ({0x9011: offset, 0x9291: "25"} if offset else {})
    return saved(RGB, kind, exif=exif.tobytes())


@pytest.mark.parametrize(
    ("kind", "mode"),
    [(kind, mode) for kind in ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM"] for mode in ["L", "RGB"]]
    + [
        ("JPEG", "CMYK"),
        ("TIFF", "CMYK"),
        ("PNG", "RGBA"),
        ("PNG", "LA"),
        ("TIFF", "RGBA"),
        ("WEBP", "RGBA"),
    ],
)
def test_each_kind_matches_its_clean_twin(kind, mode):
    data = saved(Image.fromarray(RGB).convert(mode), kind)
    np.testing.assert_allclose(decode_still(data), GREY.astype(float), atol=3 if kind == "JPEG" else 1)
    expected = RGB if len(mode) > 2 else np.dstack([GREY] * 3)
    assert np.abs(decode_still(data, colour=True) - expected.astype(float)).mean() < 3


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_alpha_does_not_darken_a_tiff(compression):
    data = saved(np.dstack([RGB, GREY]), "TIFF", compression=compression)
    np.testing.assert_array_equal(decode_still(data, colour=True), RGB)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_keep_the_low_byte(kind):
    deep = GREY.astype(np.uint16) * 256 + 7
    pixels = decode_still(saved(deep, kind))
    assert pixels.dtype == np.float32
    np.testing.assert_allclose(pixels, deep / 257, rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "gain", "offset"),
    [(np.float32, 16, 0), (np.float32, 0.01, -2), (np.int32, 999, 5000), (np.int16, 99, -9000)],
)
def test_values_beyond_the_usual_span_keep_their_order(kind, gain, offset):
    deep = (GREY.astype(float) * gain + offset).astype(kind)
    for pixels in to_grey(deep), decode_still(cv2.imencode(".tiff", deep)[1].tobytes()):
        assert pixels.min() >= 0 and pixels.max() <= 255.001
        assert np.corrcoef(pixels.ravel(), GREY.ravel())[0, 1] > 0.9999


TURNABLE = [("JPEG", {}), ("PNG", {}), ("WEBP", {}), ("TIFF", {}), ("TIFF", {"compression": "tiff_lzw"})]


@pytest.mark.parametrize(("kind", "options"), TURNABLE)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(kind, options, orientation):
    stored = Image.fromarray(GREY)
    stored.getexif()[0x0112] = orientation
    data, shown = saved(GREY, kind, exif=stored.getexif(), **options), ImageOps.exif_transpose(stored)
    np.testing.assert_allclose(decode_still(data), np.asarray(shown, float), atol=3)
    assert (still_size(data), still_orientation(data)) == (shown.size, orientation)


@pytest.mark.parametrize(("kind", "options"), TURNABLE)
def test_xmp_alone_turns_neither_the_pixels_nor_the_size(kind, options):
    xmp, chunks = b'<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>', PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", xmp.decode())
    data = saved(GREY, kind, xmp=xmp, pnginfo=chunks, tiffinfo={700: xmp}, **options)
    assert xmp in data
    assert (decode_still(data).shape, still_size(data), still_orientation(data)) == ((48, 64), (64, 48), 1)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP", "PPM"])
@pytest.mark.parametrize("share", [0, 0.01, 0.7])
def test_a_file_cut_short_is_unreadable(kind, share):
    data = saved(RGB, kind)
    with pytest.raises(UnreadableSource):
        decode_still(data[: int(len(data) * share)])


@pytest.mark.parametrize("side", [10_001, 60_000])
def test_pixel_limit_is_enforced_from_the_header(side):
    jpeg, png = saved(GREY, "JPEG"), bytearray(saved(GREY, "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    for data in jpeg.replace(struct.pack(">HH", 48, 64), struct.pack(">HH", side, side), 1), bytes(png):
        with pytest.raises(UnreadableSource, match="limit of 100 megapixels"):
            decode_still(data)


@pytest.mark.parametrize(
    "array",
    [RGB, GREY, GREY[..., None], np.dstack([RGB, GREY]), RGB / 255, GREY * 1.0, GREY.astype(np.uint16) * 257],
)
def test_arrays_match_their_file(array):
    np.testing.assert_allclose(to_grey(array), decode_still(saved(RGB, "PNG")).astype(float), atol=0.51)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((3, 8, 8)), np.zeros((0, 4)), np.array([["a"]])])
def test_arrays_that_are_no_image_are_refused(array):
    with pytest.raises(UsageError, match="height, width"):
        to_grey(array)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_time(kind):
    assert exif_time(taken(kind, "2026:07:01 12:00:00"), HELSINKI) == datetime(2026, 7, 1, 9, tzinfo=UTC)
    with_offset = taken(kind, "2026:07:01 12:00:00", "-02:00")
    assert exif_time(with_offset, HELSINKI) == datetime(2026, 7, 1, 14, 0, 0, 250_000, tzinfo=UTC)
    assert exif_time(taken(kind, "0000:00:00 00:00:00"), HELSINKI) is None
    assert exif_time(saved(RGB, kind), HELSINKI) is None


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("%Y-%m-%d/%H%M%S", "2026-07-01/080000.jpg", datetime(2026, 7, 1, 8, tzinfo=UTC)),
        ("%Y-%m-%d/*", "2026-07-01/a.jpg", datetime(2026, 7, 1, 12, tzinfo=UTC)),
        ("%Y-%m-%d/*", "2026-08-05/a.jpg", datetime(2026, 8, 5, tzinfo=UTC)),
        ("%Y-%m-%d/*", "other.jpg", datetime(2026, 7, 1, 12, tzinfo=UTC)),
    ],
)
def test_the_path_gives_the_time_and_exif_only_refines_it(pattern, name, expected):
    archive = Archive("/a", "/a", pattern=PathPattern(pattern))
    assert still_frame(archive, name, taken("JPEG", "2026:07:01 12:00:00")).time == expected


@pytest.mark.parametrize("clock", ["03:30:00", "03:59:59"])
@pytest.mark.parametrize(("offset", "hour"), [(None, 0), ("+03:00", 0), ("+02:00", 1)])
def test_the_exif_offset_decides_in_the_hour_that_repeats(clock, offset, hour):
    archive = Archive("/a", "/a", pattern=PathPattern("%Y-%m-%d/%H:%M:%S", HELSINKI), zone=HELSINKI)
    frame = still_frame(archive, f"2026-10-25/{clock}.jpg", taken("JPEG", f"2026:10:25 {clock}", offset))
    assert f"{frame.time:%d %H:%M:%S %Z}" == f"25 0{hour}{clock[2:]} UTC"
