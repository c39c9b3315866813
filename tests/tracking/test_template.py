"""A template's compiled loops, held to plain NumPy and to motions that are known."""

import cv2
import numpy as np
from numpy.testing import assert_allclose
from scipy import ndimage

from gabormark.method.tracking.template import Match, Template, _read_unit
from tests.auto.test_oracle import for_any_seed, image


@for_any_seed
def test_a_grid_is_read_as_means_of_four_bilinear_values_with_the_edges_repeated(random):
    grey, (rows, columns) = image(random)[3:, 5:], random.integers(4, 20, 2)
    centre, step = random.uniform(10, 30, 2) @ [1, 1j], random.uniform(1, 4) * 1j ** random.uniform(0, 4)
    _read_unit(grey, centre, step, values := np.empty((rows, columns), np.float32))

    x, y = (np.arange(2 * side) / 2 - (side - 0.5) / 2 for side in (columns, rows))
    places = centre + step * (x + 1j * y[:, None])
    fine = ndimage.map_coordinates(grey.astype(float), [places.imag, places.real], order=1, mode="nearest")
    means = fine.reshape(rows, 2, columns, 2).mean(axis=(1, 3))
    assert_allclose(values, (means - means.mean()) / np.linalg.norm(means - means.mean()), atol=1e-5)


@for_any_seed
def test_alignment_recovers_a_shift_a_growth_and_a_twist_in_other_light(random):
    noise = cv2.GaussianBlur(random.normal(0, 1, (160, 200)), (0, 0), 4)
    grey = cv2.normalize(noise, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    centre, turn = 100 + 80j, np.exp(random.uniform(-0.05, 0.05, 2) @ [1, 1j])
    moved = centre + random.uniform(-2, 2, 2) @ [1, 1j]
    shift = moved - turn * centre
    matrix = np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])
    template = Template(grey, centre + np.array([-30 - 15j, 30 + 15j]), 60)

    match = template.aligned(cv2.warpAffine(grey // 2 + 40, matrix, (200, 160)), Match(centre))
    assert abs(match.centre - moved) < 0.3 and abs(match.turn - turn) < 0.01 and match.correlation > 0.99
