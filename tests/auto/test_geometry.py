import numpy as np
import pytest

from gabormark.method.auto.detections import Detections
from gabormark.method.auto.fit.layout import candidate_places, choose_layout
from gabormark.method.auto.suppression import Rivalry
from gabormark.method.shapes.alignment import as_points
from gabormark.method.shapes.geometry import SIZE_STEP, labelled_range, searched_poses, survey
from gabormark.method.shapes.symmetry import mirror_symmetry, other_hand

FACE = np.array([-1 - 1j, 1 - 1j, 0.2j, -0.7 + 1j, 0.7 + 1j])
FACE = (FACE - FACE.mean()) / FACE.std()


def labels(count=40, degrees=10):
    random = np.random.default_rng(0)
    poses = random.uniform(40, 60, count) * np.exp(1j * np.radians(random.uniform(-degrees, degrees, count)))
    shapes = FACE + random.normal(0, 0.1, (count, 1)) * FACE.conj() + random.normal(0, 0.005, (count, 5))
    return as_points(200 + 100j + poses[:, None] * shapes)


def test_hidden_points_are_filled_in_from_the_shape_prior():
    points, hidden = labels(), labels()
    hidden[:5, 0] = np.nan
    assert abs(as_points(survey(hidden, 0).shapes) - points).max() < 6


def test_wrong_labels_do_not_widen_the_search():
    points = labels()
    points[0] = points[0, [1, 0, 2, 3, 4]]
    points[1] = 2 * points[1].mean(axis=0) - points[1]
    points[2] /= 100
    geometry = survey(points, 0)
    assert np.flatnonzero(~geometry.usable).tolist() == [0, 1, 2]
    rotation, radii = labelled_range(geometry.poses[geometry.usable])
    smallest, largest = np.divide(radii, geometry.radius)
    assert 10 < rotation < 20 and 0.55 < smallest < 0.8 < 1.25 < largest < 2.2


@pytest.mark.parametrize(("lean", "count", "expected"), [(0.8, 2, 0), (0.8, 6, 6), (0, 6, 0), (0, 18, 18)])
def test_mirror_images_are_another_hand_unless_they_may_be_swapped_labels(lean, count, expected):
    points = labels(degrees=180)
    points[:, 2] += lean * (points[:, 1] - points[:, 2])
    points[3, 0] = np.nan
    points[:count, :, 0] *= -1
    assert np.flatnonzero(other_hand(points)).tolist() == [*range(expected)]


def test_a_shape_that_bends_either_way_has_one_hand():
    bends = np.random.default_rng(0).normal(0, 30, (60, 1))
    assert not other_hand(as_points(np.array([0, 50, 100]) + 1j * bends * [0, 1, 0])).any()


def boxes(aspects, degrees=10):
    random = np.random.default_rng(0)
    corners = np.array([-1, 1, 1, -1]) * np.array(aspects)[:, None] + 1j * np.array([-1, -1, 1, 1])
    turns = np.exp(1j * np.radians(random.uniform(-degrees, degrees, (len(corners), 1))))
    return as_points(200 + 20 * turns * corners) + random.normal(0, 0.5, (len(corners), 4, 2))


@pytest.mark.parametrize("degrees", [10, 180])
def test_a_rarer_look_is_told_apart_and_not_left_out_as_odd(degrees):
    geometry = survey(boxes([*np.linspace(3.2, 4.8, 50), *np.linspace(1.1, 1.4, 10)], degrees), 0)
    assert geometry.looks.tolist() == [0] * 50 + [1] * 10 and geometry.usable.all()
    assert abs(np.angle(np.vdot(*geometry.means))) < 0.05


def test_ordinary_variety_and_swapped_labels_make_no_further_look():
    swapped = boxes([4] * 60)
    swapped[:12] = swapped[:12, [0, 1, 3, 2]]
    for points in labels(200), boxes(np.linspace(2.5, 5, 100)), swapped:
        assert not survey(points, 0).looks.any()


def test_freely_turned_labels_are_all_used_and_searched():
    geometry = survey(labels(20, 180), 0)
    assert geometry.usable.all() and labelled_range(geometry.poses)[0] == 180


@pytest.mark.parametrize("rotation", [0, 20, 30, 60, 100, 170, 180])
def test_every_pose_in_the_range_is_near_one_that_is_searched(rotation):
    poses = searched_poses(rotation, (25, 100))
    wanted = (
        50 * np.geomspace(0.5, 2, 30)[:, None] * np.exp(1j * np.radians(np.linspace(-rotation, rotation, 61)))
    )
    steps = np.log(wanted.ravel()[:, None] / poses)
    near = (abs(steps.real) <= np.log(SIZE_STEP) / 2 + 1e-9) & (abs(steps.imag) <= np.radians(25))
    assert near.any(axis=1).all()


def test_mirror_pairs_come_from_the_shape_at_any_angle():
    for turn in 1, np.exp(0.9j):
        assert mirror_symmetry(FACE * turn)[1].tolist() == [1, 0, 2, 4, 3]
    assert not mirror_symmetry(np.array([-1.3, 0.2 - 0.9j, 1.2 + 0.1j, 0.4 + 0.2j, -0.5 + 0.9j]))


def test_support_points_favour_stable_places_and_follow_an_affine_change():
    places = candidate_places(FACE)
    layout = choose_layout(FACE, places, np.where(places.real > 0, 1, 0.01), 12)
    support = layout.mean[5:]
    assert len(support) == 7 and (support.real > 0).all()
    sheared = (FACE + 0.2 * FACE.conj()) @ layout.carry
    np.testing.assert_allclose(sheared, layout.mean + 0.2 * layout.mean.conj(), atol=0.02)


def test_many_landmarks_are_probed_at_few():
    ring = np.exp(2j * np.pi * np.arange(200) / 200)
    places = candidate_places(ring)
    assert len(choose_layout(ring, places, np.ones(len(places)), 24).probes) == 36


def test_a_doubtful_detection_loses_to_a_far_better_one_only_beside_it():
    centres, scores = np.array([0, 40j, 500, 530], np.complex64), np.array([9, 3, 3, 2.5], np.float32)
    points, poses = centres[:, None] + np.array([-20, 20]), np.full(4, 20, np.complex64)
    found = Detections(points, poses, scores, scores, np.zeros(4, int), np.zeros(4, bool))
    assert Rivalry().shadowed_scores(found) == pytest.approx([9, 0.6, 3, 2.3])
