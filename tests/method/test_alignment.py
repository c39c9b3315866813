import numpy as np
import pytest

from gabormark.method.models.folds import assign_folds
from gabormark.method.shapes.alignment import as_complex, as_points, fit_poses, mean_shape, shape_size

SHAPE = np.array([[-30.0, -10], [30, -10], [25, 10], [-25, 10], [0, 0]])
SCALES, ANGLES = np.linspace(0.5, 1.5, 21), np.linspace(-60, 60, 21)


def objects():
    factors = SCALES * np.exp(-1j * np.radians(ANGLES))
    return as_points(factors[:, None] * as_complex(SHAPE) + 100 * np.arange(21)[:, None])


def test_the_mean_shape_is_upright_at_the_median_size_despite_hidden_points():
    points = objects()
    points[np.arange(21), np.arange(21) % 5] = np.nan
    shape = mean_shape(points)
    np.testing.assert_allclose(shape, SHAPE, atol=1e-6)
    poses = fit_poses(points, shape)
    assert poses.scale == pytest.approx(SCALES) and poses.rotation == pytest.approx(ANGLES, abs=1e-6)
    assert shape_size(shape) == pytest.approx(60)


def test_a_positive_angle_lifts_the_right_side():
    assert fit_poses(np.array([[[0, 0], [10, -10]]]), np.array([[-5, 0], [5, 0]])).rotation == pytest.approx(
        45
    )


def test_a_few_wrong_labels_do_not_bend_the_shape():
    points = objects()
    points[[0, 20], :2] = points[[0, 20], 1::-1]
    shape = mean_shape(points)
    np.testing.assert_allclose(fit_poses(shape[None], SHAPE).standardise(shape[None])[0], SHAPE, atol=0.01)


def test_folds_keep_groups_together_and_are_even():
    groups = [f"person {number % 11}" for number in range(50)]
    folds = assign_folds(groups, 5)
    assert len(set(zip(groups, folds, strict=True))) == 11
    assert np.ptp(np.bincount(folds)) <= 5
    assert sorted(assign_folds(["a", "b", "b"], 5)) == [0, 0, 1]
