from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from gabormark.commands.training import read_grey
from gabormark.data.labels.read import read_labels
from gabormark.data.model_file.container import read_model, write_model
from gabormark.errors import GabormarkError
from gabormark.method.models.measure import measure, places
from gabormark.method.models.settings import DensitySettings, Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.paper.fit.classes import Samples, assign_classes, fit_classes
from gabormark.method.paper.fit.model import fit_paper
from tests import oracle
from tests.method.scenes import BANK, best, errors, fit, scene, texture, training_scenes

quick = settings(max_examples=8, deadline=None, derandomize=True, phases=[Phase.generate])


@cache
def upright():
    return fit()


@cache
def searching():
    return fit(rotation=180, scale=(1, 1.7))


def by_pixel(model):
    return replace(model, settings=replace(model.settings, candidates="pixels"))


@quick
@given(st.integers(100, 999), st.floats(0.9, 1.1), st.floats(-8, 8))
def test_the_best_peaks_are_the_oracles(seed, scale, rotation):
    grey, points = scene(seed, scale=scale, rotation=rotation)
    found = upright().find(grey)
    plain = best(oracle.find(upright(), grey))
    assert errors(found, points).max() < 1.5
    assert abs(places(best(found)) - places(plain)).max() < 0.75
    # A peak lies between pixels, so it is at least as high as the best of them.
    assert (best(found)["score"] > plain["score"] - 1.5).all()


@quick
@given(st.integers(100, 999))
def test_the_best_pixels_are_the_oracles(seed):
    model, grey = by_pixel(upright()), scene(seed)[0]
    fast, plain = model.find(grey, top_k=10).candidates, oracle.find(model, grey, 10).candidates
    ours, theirs = ({tuple(row) for row in found[["landmark", "x", "y"]].tolist()} for found in (fast, plain))
    assert len(ours) == 30 and len(ours & theirs) >= 27
    np.testing.assert_allclose(fast["score"], plain["score"], rtol=0.05, atol=2)


def test_the_best_pixels_come_from_as_many_peaks_as_it_takes():
    centres = [complex(x, y) for x in (60, 160, 260, 360) for y in (50, 150)]
    grey, points = scene(5, size=(420, 200), centres=centres)
    found = by_pixel(upright()).find(grey, top_k=40).candidates
    corners = places(found[found["landmark"] == 2])
    assert np.linalg.norm(points[:, 2, None] - corners, axis=2).min(axis=1).max() < 1.5


@settings(quick, max_examples=4)
@given(st.integers(-5, 6), st.integers(0, 1))
def test_shifts_find_the_pose_as_the_oracle_does(turns, steps):
    grey, points = scene(50, scale=3 ** (steps / 2), rotation=30 * turns, size=(150, 150))
    found, plain = searching().find(grey), best(oracle.find(searching(), grey))
    assert errors(found, points).max() < 2
    for rows in (best(found), plain):
        assert rows["rotation"].tolist() == [30 * turns] * 3
        assert rows["scale"] == pytest.approx(3 ** (steps / 2))


def test_without_shifts_a_turned_object_is_lost():
    grey, points = scene(50, rotation=90)
    assert errors(upright().find(grey), points).max() > 10


def test_the_labels_own_range_is_searched_by_default():
    scenes = [scene(n, rotation=angle) for n, angle in enumerate(np.linspace(-40, 40, 12))]
    assert (upright().shifts.rotations, fit(scenes).shifts.rotations) == ((0,), (-1, 0, 1))


def test_candidates_are_distinct_and_in_order():
    found = upright().find(scene(100)[0], top_k=4)
    assert found.candidates[["landmark", "rank"]].tolist() == [
        (n, rank + 1) for n in range(3) for rank in range(4)
    ]
    assert len(found.objects) == 0 and found.candidates["visible"].all()
    for rows in found.candidates.reshape(3, 4):
        assert (np.diff(rows["score"]) <= 0).all() and (np.diff(rows["confidence"]) <= 0).all()
        assert np.sort(np.linalg.norm(places(rows)[:, None] - places(rows), axis=2))[:, 1].min() > 2


def test_the_garbage_class_keeps_the_object_and_drops_the_clutter():
    assert upright().find(scene(100)[0], min_confidence=0.05).candidates["rank"].tolist() == [1, 1, 1]
    assert len(upright().find(scene(100, centres=[])[0], min_confidence=0.05).candidates) == 0


def test_brightness_and_contrast_change_nothing():
    grey = scene(100)[0]
    dim, plain = best(upright().find(grey * np.float32(0.4) + 20)), best(upright().find(grey))
    np.testing.assert_allclose(places(dim), places(plain), atol=0.02)


def test_the_contrast_floor_keeps_sensor_noise_out():
    noise = (100 + 0.4 * texture(np.random.default_rng(0), (90, 90))).astype(np.float32)
    without_floor = replace(upright(), settings=replace(upright().settings, contrast_floor=0))
    assert (len(upright().find(noise).candidates), len(without_floor.find(noise).candidates)) == (0, 15)


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (3, 2), (200, 5)])
def test_tiny_frames_keep_candidates_inside(size):
    grey = np.random.default_rng(0).integers(0, 256, size[::-1], np.uint8)
    for model in (searching(), by_pixel(upright())):
        found = places(model.find(grey).candidates)
        assert ((found >= 0) & (found <= np.subtract(size, 1))).all()


def test_a_cube_gives_what_its_frame_gives_even_if_sampled_otherwise():
    grey, model = scene(100)[0], upright()
    assert model.find_in_cube(model.cube(grey)).candidates.tolist() == model.find(grey).candidates.tolist()
    finer = fit(bank=BANK | {"samples_per_wavelength": 4}).cube(grey)
    np.testing.assert_allclose(
        places(best(model.find_in_cube(finer))), places(best(model.find(grey))), atol=0.2
    )


def test_evidence_maps_peak_at_the_landmarks():
    grey, points = scene(100)
    maps = upright().evidence_maps(grey)
    rows, columns = np.unravel_index(maps.score.reshape(3, -1).argmax(axis=1), maps.score.shape[1:])
    assert abs(np.c_[maps.x[columns], maps.y[rows]] - points[0]).max() < 3
    assert (maps.confidence >= 0.05).mean() < 0.01


@pytest.mark.parametrize(
    "alternative",
    [
        {"density": {"fitter": "em", "components": 2}},
        {"density": {"fitter": "em"}},
        {"density": {"fitter": "greedy_em"}},
        {"classifier": {"kind": "subcluster"}},
        {"classifier": {"kind": "nearest_neighbour"}},
        {"classifier": {"kind": "svm"}},
        {"features": "magnitude"},
        {"ranking": "ratio"},
        {"candidates": "pixels"},
        {"bank": BANK | {"overlap": 0.5}},
    ],
    ids=str,
)
def test_each_alternative_finds_the_landmarks_and_survives_its_file(alternative, tmp_path):
    model, (grey, points) = fit(**alternative), scene(100)
    write_model(model, str(tmp_path / "model"))
    loaded = read_model(str(tmp_path / "model"))
    found = loaded.find(grey)
    assert loaded.settings == model.settings != upright().settings
    assert found.candidates.tolist() == model.find(grey).candidates.tolist()
    assert errors(found, points).max() < 4
    assert best(found)["confidence"].mean() > 0.1
    assert (loaded.find(scene(100, centres=[])[0]).candidates["confidence"] < 0.02).all()


def test_the_posterior_ranks_by_the_odds_against_the_other_landmarks():
    model, grey = fit(ranking="posterior"), scene(100)[0]
    own, odds = upright().evidence_maps(grey).score, model.evidence_maps(grey).score
    first, *others = own[:, np.isfinite(own[0])]
    np.testing.assert_allclose(odds[0, np.isfinite(own[0])], first - np.logaddexp(*others), atol=0.01)
    assert (best(model.find(grey))["score"] > odds.max(axis=(1, 2)) - 0.1).all()


def test_merged_landmarks_share_their_candidates():
    grey, points = scene(100)
    found = fit(classifier={"kind": "subcluster", "merge": True}).find(grey, top_k=2).candidates.reshape(3, 2)
    assert places(found[0]).tolist() == places(found[1]).tolist()
    np.testing.assert_allclose(places(np.sort(found[0], order="x")), points[0, :2], atol=1.5)


def test_classes_merge_by_side_or_by_name():
    landmarks = ("Left eye", "Right eye", "nose", "top_left", "top_right")
    assert assign_classes(landmarks, True) == (0, 0, 1, 2, 2)
    assert assign_classes(landmarks, [["top_right", "nose"]]) == (0, 1, 2, 3, 2)
    with pytest.raises(GabormarkError, match="top_left"):
        assign_classes(landmarks, [["nose", "chin"]])


@pytest.mark.parametrize("kinds", [1, 3])
def test_held_out_groups_choose_the_components_whatever_the_copies(kinds):
    random = np.random.default_rng(0)
    originals = random.normal(size=(90, 1, 6)) + 30 * (np.arange(90) % kinds)[:, None, None] * np.eye(6)[0]
    samples = Samples((originals + 0.01 * random.normal(size=(90, 8, 6))).view(complex), np.arange(90))
    ((mixture, _),) = fit_classes([samples], Settings(density=DensitySettings("em", shrinkage=0.1)))
    assert len(mixture.weights) == kinds


def test_hidden_points_several_objects_and_empty_images_all_train():
    scenes = [scene(n, size=(240, 110), centres=[60 + 55j, 180 + 55j]) for n in range(6)]
    for number, (_, points) in enumerate(scenes):
        points[0, number % 3] = np.nan
    scenes[0][1][1, 1:] = np.nan
    model = fit([*scenes, scene(9, centres=[])], folds=3)
    assert errors(model.find(scene(100)[0]), scene(100)[1]).max() < 1.5
    assert model.accuracy.folds == 3 and model.accuracy.within_005 > 0.9


def test_cross_validation_sees_labels_that_mean_nothing():
    random = np.random.default_rng(0)
    scenes = [(scene(n, centres=[])[0], scene(n)[1] + random.uniform(-9, 9, 2)) for n in range(10)]
    assert fit(scenes, folds=2).accuracy.within_020 < 0.3


def test_one_landmark_trains_once_it_has_a_size():
    scenes = [(grey, points[:, 2:]) for grey, points in training_scenes()]
    with pytest.raises(GabormarkError, match="object_size"):
        fit(scenes, ("corner",))
    model, (grey, points) = fit(scenes, ("corner",), object_size=40, folds=5), scene(100)
    assert errors(model.find(grey), points[:, 2:]).max() < 1.5 and model.accuracy is None


@pytest.mark.parametrize(
    ("count", "chosen", "message"),
    [
        (2, {}, "at least 3 labels of each landmark.*left_dot has 2"),
        (5, {"scale": (0.1, 1)}, "too small for this bank"),
        (5, {"bank": {"frequencies": 8, "spacing": 2}}, "would span over 40 times"),
    ],
)
def test_what_cannot_be_trained_says_why(count, chosen, message):
    with pytest.raises(GabormarkError, match=message):
        fit(training_scenes(count), **chosen)


def test_landmarks_that_never_share_an_object_are_refused():
    scenes = [
        (grey, np.where(np.eye(3, dtype=bool)[..., None], points, np.nan))
        for grey, points in training_scenes(4)
    ]
    with pytest.raises(GabormarkError, match="No object shows left_dot together with another"):
        fit(scenes)


@pytest.mark.parametrize(("step", "least"), [(1, (0.60, 0.90)), (12, (0.35, 0.65))])
def test_real_faces_from_all_the_labels_and_from_ten(shared_data, step, least):
    train, test = (read_labels(shared_data / "faces_studio" / f"{split}.csv") for split in ("train", "test"))
    chosen = Settings(preset="paper", folds=0)
    model, _ = fit_paper(train.images[::step], train.landmarks, chosen, LocalWorkspace(read_grey))
    found = [model.find(read_grey(image.location)) for image in test.images]
    eyes = test.landmarks.index("left_eye_center"), test.landmarks.index("right_eye_center")
    measures = measure([image.points for image in test.images], found, eyes)
    assert measures.within(0.05) >= least[0] and measures.within(0.10) >= least[1]
