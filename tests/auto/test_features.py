"""What the Gabor engines of the `auto` preset must be blind to, and must not be."""

import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gabormark
from gabormark.method.auto.screen import DetectionWindow
from gabormark.method.auto.sheets import Coverage, plan_sheets
from gabormark.method.gabor import dense
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.sparse import Stencil, jets
from gabormark.method.gabor.view import View

STENCIL = Stencil((0.25, 0.5, 1.0), 4, 0.72, 1.0)
seeded = settings(max_examples=15, deadline=None, derandomize=True)


def texture(seed, side=400, blur=6):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((side, side)), (0, 0), blur)
    return (128 + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def look(grey, points, pose):
    return STENCIL.responses(View(Pyramid.of(grey)), np.complex64([points]), np.complex64([pose]))


def likeness(one, other):
    return np.vdot(one, other).real / np.linalg.norm(one) / np.linalg.norm(other)


@seeded
@given(st.integers(0, 2), st.integers(0, 3), st.floats(30, 90), st.floats(0, 6))
def test_a_stencil_answers_a_wave_as_the_banks_filter_does(row, column, size, phase):
    carrier, point = Bank(4 / size, 3, 4, 2).carriers[row, column], 200.3 + 190.6j
    places = np.arange(400) + 1j * np.arange(400)[:, None] - point
    wave = 128 + 100 * np.cos(2 * np.pi * (places * carrier.conj()).real + phase)
    response = jets(look(wave.round().astype(np.uint8), [point], size))[0, 0, row, column]
    assert response == pytest.approx(50 * np.exp(1j * phase), abs=20)


@seeded
@given(st.integers(0, 99), st.floats(-180, 180), st.floats(0.6, 1.5))
def test_features_follow_the_pose(seed, degrees, scale):
    grey, points = texture(seed), np.array([200 + 200j, 170 + 215j, 230 + 180j])
    matrix = cv2.getRotationMatrix2D((200, 200), degrees, scale)
    turn = scale * np.exp(-1j * np.radians(degrees))
    moved = look(cv2.warpAffine(grey, matrix, grey.shape), points[0] + turn * (points - points[0]), 70 * turn)
    assert likeness(STENCIL.features(look(grey, points, 70)), STENCIL.features(moved)) > 0.95


def test_features_ignore_brightness_and_contrast():
    grey, points = texture(0), [200 + 200j, 150 + 230j]
    bright, dim = (STENCIL.features(look(image, points, 60)) for image in (grey, grey // 2 + 100))
    assert likeness(bright, dim) > 0.995


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1), (3, 2)])
@pytest.mark.parametrize("pose", [0, 1e-3, 40, 1e12, np.nan])
def test_taps_never_leave_the_frame(size, pose):
    points = [-1e9, 1e9 + 1e9j, 0.5 + 0.5j, complex(np.inf, -np.inf)]
    responses = look(np.full(size, 77, np.uint8), points, pose)
    assert (abs(responses[np.isfinite(responses)]) < 1e-2).all()


def test_a_crop_gives_the_same_jets_as_its_frame():
    pyramid, points = Pyramid.of(texture(1, 900)), np.complex64([[400 + 420j, 480 + 400j]])
    crops = Pyramid.joined([Pyramid.of(texture(2, 40)), pyramid.around(points, 5, 10, 1)])
    assert len(crops.pixels) < len(pyramid.pixels) / 50
    views = View(crops, np.array([1])), View(pyramid)
    np.testing.assert_allclose(
        *(STENCIL.responses(view, points, np.complex64([60 + 10j])) for view in views), atol=1e-2
    )


def test_a_deep_image_with_a_narrow_range_keeps_its_detail():
    grey = texture(3)
    deep = (grey / 64 + 30).astype(np.float32)
    assert likeness(look(deep, [200 + 200j], 50), look(grey, [200 + 200j], 50)) > 0.999


@pytest.mark.parametrize("orientation", range(4))
@pytest.mark.parametrize(("octave", "wavelength"), [(0, 4), (1, 8)])
def test_each_dense_channel_answers_its_own_wave(orientation, octave, wavelength):
    y, x = np.mgrid[:96, :80]
    along = x * np.cos(np.pi * orientation / 4) - y * np.sin(np.pi * orientation / 4)
    wave = (128 + 60 * np.cos(2 * np.pi * along / wavelength)).astype(np.uint8)
    magnitudes = dense.channels(wave, 1.0)[4 * octave : 4 * octave + 4, 6:-6, 6:-6]
    assert (magnitudes.argmax(axis=0) == orientation).all()
    assert magnitudes[orientation].std() < 0.05


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_turning_the_template_is_turning_the_image(turns):
    grey = texture(5, 121, blur=1)  # its middle pixel is that of cell 15, 15, however it is turned
    window = DetectionWindow(10.0, np.array([[0, 0], [3, 1], [-2, 2]]), (0, 0, 0, 0), np.ones(1), True, 1.0)
    offsets, signs = window.offsets(30, 30)
    plain, turned = (dense.channels(image[:120, :120], 1.0) for image in (grey, np.rot90(grey, turns)))
    middle = 15 * 30 + 15
    np.testing.assert_allclose(
        plain.take(middle + offsets[turns]) * signs[turns], turned.take(middle + offsets[0]), atol=1e-3
    )


@seeded
@given(st.integers(30, 1500), st.integers(30, 1500), st.floats(-3.2, 3.2))
def test_sheets_search_every_place_once_at_every_pose(height, width, angle):
    steps = tuple(size * np.exp(1j * angle) for size in (1.1, 2.0, 3.5))
    sheets = plan_sheets(Coverage(steps, (0, 0, 0, 0), (3, 2, 3, 2)), height, width)
    found = [sheet.peaks(np.zeros((1, sheet.tile_of.size), np.float32)) for sheet in sheets]
    _, _, places, own = map(np.concatenate, zip(*found, strict=True))
    probes = np.random.default_rng(0).uniform(0.25, 0.75, (20, 2)) @ [width, 1j * height]
    for step in steps:
        cells = places[own == step]
        assert len(np.unique(cells.round(2))) == len(cells)
        assert abs(probes[:, None] - cells).min(axis=1).max() <= 0.71 * dense.CELL * abs(step)


def test_a_read_only_install_caches_its_compiled_loops_privately(tmp_path):
    """Root may write anywhere, so files stand where numba would make its folders."""
    package = tmp_path / "gabormark" / "method" / "gabor"
    package.mkdir(parents=True)
    for name in "compiled.py", "taps.py":
        (package / name).write_bytes(
            (Path(gabormark.__file__).parent / "method" / "gabor" / name).read_bytes()
        )
    for blocked in package / "__pycache__", tmp_path / "home", package.parents[1] / "__init__.py":
        blocked.touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    environment.pop("NUMBA_CACHE_DIR", None)
    code = "import numpy as n; from gabormark.method.gabor.taps import Taps;"
    code += "Taps.of([([0], [1])])(n.ones(4, 'f'), 4)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    (folder,) = tmp_path.glob("gabormark-compiled-*")
    assert folder.stat().st_mode & 0o777 == 0o700
    assert list(folder.rglob("*.nbc"))
