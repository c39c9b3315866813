import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from gabormark.data.archive.stills import UnreadableSource, decode_still
from tests.archive.stills import saved

_random = np.random.default_rng(0)
PHOTO = cv2.resize(_random.integers(0, 200, (9, 12, 3), np.uint8), (320, 240))
PHOTO += _random.integers(0, 50, PHOTO.shape, np.uint8)
JPEG = saved(PHOTO, "JPEG", quality=90)
WITH_RESTARTS = saved(PHOTO, "JPEG", quality=90, restart_marker_rows=1)
END = b"\xff\xd9"
TIFF_COMPRESSIONS = ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg", "zstd", "lzma"]

QUIRKS = {
    "zeros before the end": lambda data: data[:-2] + bytes(3000) + END,
    "fill before the end": lambda data: data[:-2] + b"\xff" * 300 + END,
    "stray bytes before the end": lambda data: data[:-2] + b"ab" + END,
    "stray bytes before a restart": lambda data: data.replace(b"\xff\xd1", b"flushed bytes\xff\xd1"),
    "no end": lambda data: data[:-2],
    "zeros for an end": lambda data: data[:-2] + bytes(3000),
    "a trailer": lambda data: data + b"trailer" + data[:900],
    "stray bytes in the header": lambda data: data[:20] + b"abc" + data[20:],
    "an unknown JFIF version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
    "zeros in the scan's header": lambda data: data.replace(b"\x11\x00\x3f\x00", b"\x11\0\0\0", 1),
}
DAMAGE = {
    "second half lost": lambda data, at: data[:at] + END,
    "packet lost": lambda data, at: data[:at] + data[at + 1460 :],
    "packet repeated": lambda data, at: data[:at] + data[at - 1460 :],
    "sector zeroed": lambda data, at: data[:at] + bytes(4096) + data[at + 4096 :],
    "rest zeroed": lambda data, at: data[:at] + bytes(10 * len(data)) + END,
}


@pytest.fixture(autouse=True)
def no_library_prints(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("quirk", QUIRKS)
@pytest.mark.parametrize("clean", [JPEG, WITH_RESTARTS], ids=["plain", "restarts"])
def test_a_cameras_quirk_changes_no_pixel_and_hides_no_damage(clean, quirk):
    np.testing.assert_array_equal(decode_still(QUIRKS[quirk](clean)), decode_still(clean))
    with pytest.raises(UnreadableSource, match="damaged"):
        decode_still(QUIRKS[quirk](clean[: len(clean) // 2] + END))


@pytest.mark.parametrize("quirk", [None, "no end", "a trailer", "stray bytes in the header"])
@pytest.mark.parametrize("pixels", [PHOTO, PHOTO[..., 0]], ids=["colour", "grey"])
def test_a_flat_end_is_not_taken_for_padding(pixels, quirk):
    """Optimised tables give the commonest block a code of zeros."""
    pixels = pixels.copy()
    pixels[16:] = 0
    clean = saved(pixels, "JPEG", quality=10, optimize=True)
    assert bytes(64) in clean[-70:]
    expected = cv2.imdecode(np.frombuffer(clean, np.uint8), cv2.IMREAD_GRAYSCALE)
    np.testing.assert_array_equal(decode_still(QUIRKS[quirk](clean) if quirk else clean), expected)


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "clean", [JPEG, WITH_RESTARTS, saved(PHOTO, "JPEG", progressive=True)], ids=["plain", "restarts", "scans"]
)
def test_a_damaged_jpeg_is_unreadable(clean, damage):
    for share in np.linspace(0.2, 0.7, 12):
        with pytest.raises(UnreadableSource, match="damaged"):
            decode_still(DAMAGE[damage](clean, int(share * len(clean))))


def test_a_few_blocks_too_many_are_not_taken_for_stray_bytes():
    """They would shift the rest of the picture sideways."""
    flat = saved(np.full((64, 64), 128, np.uint8), "JPEG")
    four_blocks = flat[-5:-2]
    with pytest.raises(UnreadableSource, match="damaged"):
        decode_still(flat[:-2] + four_blocks * 4 + END)


@pytest.mark.parametrize("damage", ["packet lost", "sector zeroed"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("PNG", {}), ("WEBP", {}), ("WEBP", {"lossless": False})]
    + [("TIFF", {"compression": name}) for name in TIFF_COMPRESSIONS],
)
def test_damage_is_seen_in_other_formats(kind, options, damage):
    clean = saved(PHOTO, kind, **options)
    for share in 0.3, 0.5, 0.7:
        with pytest.raises(UnreadableSource):
            decode_still(DAMAGE[damage](clean, int(share * len(clean))))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {"optimize": True}),
        ("PNG", {}),
        ("WEBP", {"method": 0}),
        ("WEBP", {"lossless": False, "method": 0}),
    ]
    + [("TIFF", {"compression": name, "strip_size": 1 << 24}) for name in TIFF_COMPRESSIONS],
)
def test_a_black_frame_is_not_taken_for_a_hole(kind, options):
    assert not decode_still(saved(np.zeros((1080, 1920), np.uint8), kind, **options)).any()


@pytest.mark.parametrize("compression", ["tiff_lzw", "zstd", "lzma"])
@pytest.mark.parametrize("pixels", [PHOTO, PHOTO[..., 0], PHOTO[..., 0].astype(np.uint16) * 251])
def test_a_compressed_tiff_matches_a_plain_one(pixels, compression):
    np.testing.assert_array_equal(
        decode_still(saved(pixels, "TIFF", compression=compression)), decode_still(saved(pixels, "TIFF"))
    )


def test_black_bars_in_a_lossless_webp_are_no_hole():
    pixels = np.pad(PHOTO[:100], ((600, 600), (0, 0), (0, 0)))
    data = saved(cv2.resize(pixels, (1280, 1300)), "WEBP", method=0, quality=30)
    assert bytes(500) in data
    assert decode_still(data).shape == (1300, 1280)


def test_a_pgm_one_byte_short():
    with pytest.raises(UnreadableSource, match="cut short"):
        decode_still(saved(PHOTO[..., 0], "PPM")[:-1])


def test_odd_metadata_in_a_png_is_no_fault():
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"sRGB", b"\x09")
    data = saved(Image.fromarray(PHOTO), "PNG", pnginfo=chunks, exif=b"Exif\0\0nonsense")
    np.testing.assert_array_equal(decode_still(data, colour=True), PHOTO)


def test_a_jpeg_with_unusual_subsampling_is_read():
    data = saved(np.full((16, 16, 3), 128, np.uint8), "JPEG", subsampling=2)
    for size, sampling in (b"\0\x08\0\x20", b"\x41"), (b"\0\x10\0\x08", b"\x13"):
        odd = data.replace(b"\0\x10\0\x10\x03\x01\x22", size + b"\x03\x01" + sampling)
        assert odd != data and abs(decode_still(odd).mean() - 128) < 8
