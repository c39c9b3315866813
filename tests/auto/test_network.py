"""The verifier's network against plain loops, its slopes against differences, and its patches."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import correlate

from gabormark.method.auto.fit.layout import candidate_places, choose_layout
from gabormark.method.auto.fit.network import gradients, patch_around
from gabormark.method.auto.network import Network
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View
from gabormark.method.shapes.alignment import as_points

SIZES = (9 * 16, 5), (9 * 5, 6), (2 * 3 * 6, 7), (7, 1)
CORNERS = np.array([-2 - 1j, 2 - 1j, 2 + 1j, -2 + 1j]) / 5**0.5


def network(random):
    layers = tuple(random.normal(0, size[0] ** -0.5, (1, *size)) for size in SIZES)
    return Network(layers, tuple(random.normal(0, 0.2, (1, 1, size[1])) for size in SIZES))


def plainly(member, cells):
    def convolved(cells, index):
        kernels = member.layers[index][0].reshape(3, 3, cells.shape[2], -1)
        maps = [correlate(cells, kernels[..., out], "valid")[..., 0] for out in range(kernels.shape[3])]
        return np.maximum(np.stack(maps, axis=-1) + member.biases[index][0], 0)

    second = convolved(convolved(cells, 0).reshape(4, 2, 5, 2, -1).max(axis=(1, 3)), 1)
    hidden = np.maximum(second.ravel() @ member.layers[2][0] + member.biases[2][0], 0)
    return (hidden @ member.layers[3][0] + member.biases[3][0]).item()


@pytest.mark.parametrize("seed", range(3))
def test_an_ensemble_gives_the_mean_of_its_members(seed):
    random = np.random.default_rng(seed)
    members, channels = [network(random) for _ in range(3)], random.normal(size=(4, 10, 12, 16))
    expected = [np.mean([plainly(member, cells) for member in members]) for cells in channels]
    assert_allclose(Network.joined(members)(channels), expected)


@pytest.mark.parametrize("seed", range(3))
def test_back_propagation_gives_the_slopes(seed):
    random = np.random.default_rng(seed)
    member, channels, errors = network(random), random.normal(size=(4, 10, 12, 16)), random.normal(size=4)
    slopes, before = gradients(member, member.activations(channels), errors), errors @ member(channels)
    for values, slope in zip([*member.layers, *member.biases], slopes, strict=True):
        step = random.normal(0, 1e-7, values.shape)
        values += step
        assert errors @ member(channels) - before == pytest.approx((slope * step).sum(), rel=1e-3)
        values -= step


def test_a_patch_is_the_same_for_any_view_of_the_object():
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((400, 400)), (0, 0), 5)
    grey = (128 + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)
    places, patch = candidate_places(CORNERS), patch_around(CORNERS)
    layout = choose_layout(CORNERS, places, np.ones(len(places)), 8)

    def drawn(grey, points):
        return patch.draw(View(Pyramid.of(grey)), layout, np.complex64([points @ layout.carry]))

    points, matrix = 200 + 200j + 50 * CORNERS, np.array([[1.3, 0.3, -130], [-0.2, 0.8, 90]])
    moved = (as_points(points) @ matrix[:, :2].T + matrix[:, 2]) @ [1, 1j]
    one, other = drawn(grey, points), drawn(cv2.warpAffine(grey, matrix, (400, 400)), moved)
    assert np.corrcoef(one.ravel(), other.ravel())[0, 1] > 0.98
    plain, dim = patch.channels(one), replace(patch, most_gain=1e3).channels(one // 4 + 20)
    assert np.corrcoef(plain.ravel(), dim.ravel())[0, 1] > 0.95
