"""A template's compiled loops, held to plain NumPy and to motions that are known."""

import cv2
import numpy as np
from numpy.testing import assert_allclose
from scipy import ndimage

from gabormark.method.tracking import template as module
from gabormark.method.tracking.template import Match, Template, _read_unit
from tests.auto.test_oracle import for_any_seed, image


def unit_grid(grey, centre, step, rows, columns):
    x, y = (np.arange(2 * side) / 2 - (side - 0.5) / 2 for side in (columns, rows))
    places = centre + step * (x + 1j * y[:, None])
    fine = ndimage.map_coordinates(grey.astype(float), [places.imag, places.real], order=1, mode="nearest")
    means = fine.reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    return (means - means.mean()) / np.linalg.norm(means - means.mean())


def gauss_newton(grey, known, solver, step, centre, turn):
    best = centre, turn, -1
    for _ in range(module._STEPS):
        seen = unit_grid(grey, centre, turn * step, *known.shape)
        if (correlation := np.vdot(seen, known)) <= best[2]:
            break
        best, change = (centre, turn, correlation), solver @ (seen - correlation * known).ravel()
        shift = complex(*change[:2])
        if max(abs(shift), np.hypot(*change[2:]) * max(known.shape) / 2) < module._SETTLED:
            break
        turn /= 1 + complex(*change[2:].clip(-module._MOST_STEP, module._MOST_STEP))
        centre -= turn * step * shift
        if abs(turn - 1) > module._MOST_TURN:
            break
    return best


@for_any_seed
def test_alignment_takes_the_steps_of_gauss_newton(random):
    grey, start = texture(random), Match(100 + 80j + random.normal(0, 4, 2) @ [1, 1j], 1.05 + 0.05j)
    template = Template(grey, np.array([70 + 65j, 130 + 95j]), 60)
    expected = gauss_newton(grey, template._values, template._solver, template._step, *start[:2])
    assert_allclose(template.aligned(grey, start), expected, atol=1e-3)


def texture(random):
    noise = cv2.GaussianBlur(random.normal(0, 1, (160, 200)), (0, 0), 4)
    return cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


@for_any_seed
def test_a_grid_is_read_as_means_of_four_bilinear_values_with_the_edges_repeated(random):
    grey, (rows, columns) = image(random)[3:, 5:], random.integers(4, 20, 2)
    centre, step = random.uniform(10, 30, 2) @ [1, 1j], random.uniform(1, 4) * 1j ** random.uniform(0, 4)
    _read_unit(grey, centre, step, values := np.empty((rows, columns), np.float32))
    assert_allclose(values, unit_grid(grey, centre, step, rows, columns), atol=1e-5)


@for_any_seed
def test_alignment_recovers_a_shift_a_growth_and_a_twist_in_other_light(random):
    grey = texture(random)
    centre, turn = 100 + 80j, np.exp(random.uniform(-0.05, 0.05, 2) @ [1, 1j])
    moved = centre + random.uniform(-2, 2, 2) @ [1, 1j]
    shift = moved - turn * centre
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    template = Template(grey, centre + np.array([-30 - 15j, 30 + 15j]), 60)

    match = template.aligned(cv2.warpAffine(grey // 2 + 40, matrix, (200, 160)), Match(centre))
    assert abs(match.centre - moved) < 0.3 and abs(match.turn - turn) < 0.01 and match.correlation > 0.99
