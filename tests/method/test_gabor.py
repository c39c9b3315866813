from math import sqrt

import cv2
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.cube import Sampling, compute_cube, shrink
from gabormark.method.gabor.interpolation import Interpolator
from gabormark.method.gabor.jets import Shifts, normalise, unturn
from tests import oracle
from tests.method.scenes import texture

quick = settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
banks = st.builds(
    Bank,
    highest_frequency=st.floats(1 / 20, 1 / 4),
    frequency_count=st.integers(1, 3),
    orientation_count=st.integers(1, 6),
    spacing=st.floats(1.3, 1.8),
    gamma=st.floats(0.8, 1.5),
    eta=st.floats(0.8, 1.5),
)


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def picture(seed, shape, blur=2.0):
    return (128 + 30 * texture(np.random.default_rng(seed), shape, blur)).astype(np.float32)


@quick
@given(banks)
def test_kernels_are_scikit_images(bank):
    for frequency, row in zip(bank.frequencies, bank.kernels(2), strict=True):
        for degrees, kernel in zip(bank.orientations, row, strict=True):
            theirs, reach = np.pad(oracle.kernel(bank, frequency, degrees), len(kernel)), len(kernel) // 2
            window = tuple(slice(side // 2 - reach, side // 2 + reach + 1) for side in theirs.shape)
            assert relative_error(kernel, theirs[window]) < 1e-3


def test_overlap_gives_the_papers_bandwidths():
    bank = Bank.from_overlap(0.25, 5, 4, sqrt(2), overlap=0.2)
    assert (bank.gamma, bank.eta) == pytest.approx((2.354, 1.028), abs=1e-3)
    crossing = 2 * bank.frequencies[0] / (1 + bank.spacing)
    gains = [bank.spectrum(carrier, np.array(crossing), np.array(0)) for carrier in bank.carriers[:2, 0]]
    assert gains == pytest.approx([0.2, 0.2])


@pytest.mark.parametrize("wrong", [{"highest_frequency": 0.6}, {"spacing": 1}, {"orientation_count": 0}])
def test_impossible_banks_are_refused(wrong):
    with pytest.raises(ValueError, match=r"must|needs"):
        Bank(**{"highest_frequency": 0.1} | wrong)


@quick
@given(banks, st.integers(60, 90), st.integers(60, 90), st.integers(0, 100))
def test_the_strided_cube_gives_the_oracles_jets_anywhere_inside(bank, height, width, seed):
    # A flat rim, because the fast path repeats the shrunk frame's edge, and the oracle the frame's own.
    grey, sampling = np.pad(picture(seed, (height, width)), 6, constant_values=128), Sampling.of(bank)
    x, y = np.random.default_rng(seed).integers(20, (width - 20, height - 20), (50, 2)).T
    jets = Interpolator(compute_cube(grey, sampling), sampling).at(x.astype(float), y.astype(float))
    assert jets.dtype == np.complex64
    assert relative_error(jets, oracle.responses(grey, bank)[y, x]) < 0.04


@pytest.mark.parametrize("factor", [2, 2.0385, 3, 3.15, 7.3])
def test_shrinking_is_opencvs_area_average(factor):
    for shape in (9, 11), (101, 75), (480, 640):
        grey = np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)
        theirs = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(shrink(grey, factor), theirs, atol=1e-3)


def test_borders_do_not_wrap():
    grey = np.zeros((100, 200), np.uint8)
    grey[:, -8:] = 255
    response = abs(compute_cube(grey, Sampling.of(Bank(1 / 9, 2))).response)
    assert response[..., :5].max() < 0.01 * response.max()


@pytest.mark.parametrize("turns", [1, 2, 3, -1])
def test_a_column_shift_undoes_a_rotation(turns):
    bank, grey = Bank(1 / 6, 2, 4), picture(0, (61, 61))
    upright, turned = (oracle.responses(image, bank)[30, 30] for image in (grey, np.rot90(grey, turns)))
    assert relative_error(unturn(turned, 2 * turns), upright) < 1e-6


def test_a_row_shift_undoes_an_enlargement():
    bank, shifts, grey = Bank(1 / 8, 2, 4, spacing=2), Shifts(scales=(-1, 0, 1)), picture(0, (61, 61))
    enlarged = cv2.warpAffine(grey, np.array([[2.0, 0, 0], [0, 2, 0]]), (121, 121), flags=cv2.INTER_LANCZOS4)
    jet = oracle.responses(enlarged, shifts.bank_for(bank))[60, 60]
    assert relative_error(shifts.apply(jet, 1, 0), oracle.responses(grey, bank)[30, 30]) < 0.03


@pytest.mark.parametrize(
    ("scale", "rotation", "scales", "rotations"),
    [((1, 1), 0, 1, 1), ((0.8, 1.3), 14, 1, 1), ((1, 1.5), 16, 2, 3), ((0.5, 2), 180, 3, 12)],
)
def test_shifts_cover_a_range_and_no_more(scale, rotation, scales, rotations):
    shifts = Shifts.covering(Bank(0.1), scale, rotation)
    assert (len(shifts.scales), len(shifts.rotations)) == (scales, rotations)


def test_normalising_removes_brightness_down_to_the_floor():
    jet = np.exp(1j * np.arange(6)).reshape(2, 3)
    features, has_contrast = normalise(np.stack([jet, 9 * jet, 0.4 * jet, 0 * jet]), 0.5)
    assert has_contrast.tolist() == [True, True, False, False]
    assert features[0] == pytest.approx(features[1]) and np.linalg.norm(features[0]) == pytest.approx(1)
    assert normalise(jet[None], 0, magnitude=True)[0][0] == pytest.approx([6**-0.5] * 6)
