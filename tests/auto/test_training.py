"""The `auto` preset on another object, and on labels as they really come."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import pytest

from gabormark.commands.train import train as train_job
from gabormark.commands.training import read_grey
from gabormark.data.labels.read import read_labels
from gabormark.errors import GabormarkError
from gabormark.method.models.measure import measure
from gabormark.method.models.settings import ObjectSettings, Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model
from tests.auto.beetles import LANDMARKS, scene, train
from tests.quick import LEAST


def measured(model, landmarks=slice(None), **options):
    greys, truth = zip(*(scene(1000 + seed, seed % 3, **options) for seed in range(24)), strict=True)
    return measure([points[:, landmarks] for points in truth], [model.find(grey) for grey in greys], (0, -1))


def test_free_rotation_threefold_sizes_and_faint_contrast_need_no_settings():
    poses = {"rotation": 180, "radii": (14, 42)}
    scenes = [scene(seed, **poses) for seed in range(24)]
    model, _ = train([(grey // 8 + 100, points) for grey, points in scenes])
    greys, truth = zip(*(scene(1000 + seed, **poses) for seed in range(20)), strict=True)
    measures = measure(truth, [model.find(grey // 8 + 100) for grey in greys], (0, 4))
    assert (
        measures.within(0.05) > 0.93 and measures.objects_found >= 0.95 and measures.false_alarms.sum() <= 1
    )
    assert model.accuracy.within_005 > 0.85


def test_bad_missing_and_hidden_labels_are_named_and_do_no_harm():
    scenes = [scene(seed, count) for seed, count in enumerate([1] * 12 + [2] * 10 + [0] * 3)]
    scenes[0][1][0, [0, 4]] = scenes[0][1][0, [4, 0]]
    scenes[1][1][0, 2] += 9
    scenes[2][1][0, 1] = scenes[3][1][0, 1:] = np.nan
    for number in range(12, 17):
        scenes[number] = scenes[number][0], scenes[number][1][:1]
    model, suspects = train(scenes)
    assert "0: head and tail seem swapped; left out of training" in suspects
    assert any(line.startswith("1: right_leg is 1") for line in suspects)
    unlabelled = {line.partition(":")[0] for line in suspects if line.endswith("seems to have no label")}
    assert len(unlabelled) >= 3 and unlabelled <= set(map(str, range(12, 17)))
    measures = measured(model)
    assert measures.within(0.05) > 0.95 and measures.objects_found == 1 and not measures.false_alarms.any()


def mirrored(grey, points):
    return grey[:, ::-1], points * (-1, 1) + (grey.shape[1] - 1, 0)


def test_objects_of_two_hands_are_each_found_once():
    model, suspects = train([mirrored(*scene(seed)) if seed % 3 else scene(seed) for seed in range(18)])
    assert model.two_handed and not suspects
    greys, truth = [], []
    for seed in range(1000, 1010):
        (left, own), (right, other) = scene(seed), mirrored(*scene(seed + 10))
        greys.append(np.vstack([left, right]))
        truth.append(np.concatenate([own, other + np.array([0, len(left)])]))
    found = [model.find(grey) for grey in greys]
    measures = measure(truth, found, (0, -1))
    assert measures.within(0.05) > 0.95 and measures.objects_found == 1 and not measures.false_alarms.any()
    assert (
        np.mean([findings.candidates["visible"][findings.candidates["object"] > 0] for findings in found])
        > 0.9
    )
    turns = [model.find(grey).objects[0]["rotation"] for grey in (left, left[:, ::-1])]
    assert turns[0] == pytest.approx(-turns[1], abs=1)


def test_two_looks_are_learned_and_each_object_is_found_once():
    def squat(grey, points):
        return cv2.resize(grey, None, fx=2.2, fy=1), (points + 0.5) * (2.2, 1) - 0.5

    scenes = [squat(*scene(seed)) if seed % 2 else scene(seed) for seed in (*range(20), *range(1000, 1016))]
    model, _ = train(scenes[:20])
    greys, truth = zip(*scenes[20:], strict=True)
    measures = measure(truth, [model.find(grey) for grey in greys], (0, -1))
    assert len(model.looks) == 2 and measures.objects_found == 1 and not measures.false_alarms.any()
    assert measures.within(0.05) > 0.9


def test_labels_that_lie_on_nothing_replace_no_model(small_sample, ready_model, tmp_path, scheduler):
    table = pd.read_csv(small_sample / "train.csv")
    table[["x", "y"]] /= 2
    table.to_csv(tmp_path / "labels.csv", index=False)
    out = Path(shutil.copy(ready_model, tmp_path))
    with pytest.raises(GabormarkError, match=r"learned nothing.*resized"):
        train_job(
            tmp_path / "labels.csv",
            out,
            images=small_sample,
            settings=LEAST | {"folds": 0},
            scheduler=scheduler,
        )
    assert out.read_bytes() == ready_model.read_bytes()


def test_real_plates_are_learned_from_twenty_photos(shared_data):
    labels = read_labels(shared_data / "plates" / "train.csv")
    settings, unseen = Settings(objects=ObjectSettings(effort=0.25), folds=4), labels.images[20:80]
    model, _ = fit_model(labels.images[:20], labels.landmarks, settings, LocalWorkspace(read_grey))
    found = [model.find(read_grey(image.location)) for image in unseen]
    measures = measure([image.points for image in unseen], found, (0, 2))
    assert measures.objects_found > 0.9 and measures.within(0.1) > 0.9 and measures.false_alarms.mean() < 0.1


def test_two_landmarks_are_enough():
    ends = [0, 4]
    model, _ = train([(grey, points[:, ends]) for grey, points in map(scene, range(10))], ("head", "tail"))
    assert measured(model, ends).within(0.1) > 0.9


def test_a_lone_landmark_is_found_too():
    model, _ = train([(grey, points[:, :1]) for grey, points in map(scene, range(10))], ("head",))
    errors = []
    for grey, points in map(scene, range(1000, 1010)):
        best = model.find(grey).candidates[0]
        errors.append(np.hypot(*(points[0, 0] - (best["x"], best["y"]))))
    assert np.median(errors) < 1.5 and model.accuracy is None


def test_too_few_labels_get_the_number_needed():
    with pytest.raises(GabormarkError, match=r"at least 5 labels of each landmark.*head has 4"):
        train([scene(seed) for seed in range(4)])


def test_labels_that_are_not_in_pixels_are_refused():
    with pytest.raises(GabormarkError, match="Are the labels in pixels"):
        train([(grey, points / 300) for grey, points in map(scene, range(6))], LANDMARKS)


def test_the_model_is_the_same_from_any_number_of_workers(sample_folder, tmp_path, scheduler):
    rows = (sample_folder / "train.csv").read_text().splitlines()
    (tmp_path / "labels.csv").write_text("\n".join(rows[:41]))
    options = {"images": sample_folder, "settings": LEAST}
    train_job(tmp_path / "labels.csv", tmp_path / "one", workers=1, **options)
    train_job(tmp_path / "labels.csv", tmp_path / "two", scheduler=scheduler, **options)
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()
