"""The default model, on the sample's plates."""

import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import gabormark
from gabormark.method.auto.detector import Restarts
from gabormark.method.auto.screen import Proposals
from gabormark.method.models.findings import NO_OBJECT
from gabormark.method.models.measure import measure, object_points
from gabormark.method.shapes.alignment import as_complex
from gabormark.sample import render_frame


@pytest.fixture(scope="module")
def model(auto_model):
    return gabormark.load(auto_model).model


def frame(seed, vehicles=1):
    rendered = render_frame((99, seed), vehicles=vehicles, night=False)
    return cv2.cvtColor(rendered.pixels, cv2.COLOR_BGR2GRAY), rendered.points


def test_each_plate_is_found_once_and_exactly(model):
    greys, truth = zip(*(frame(seed, seed % 3) for seed in range(18)), strict=True)
    measures = measure(truth, [model.find(grey) for grey in greys], (0, 2))
    assert measures.objects_found == 1 and not measures.false_alarms.any()
    assert measures.within(0.05) > 0.95 and measures.median_error() < 0.01


def test_a_crowd_is_found_whole_and_kept_past_k(model):
    crops = []
    for grey, points in map(frame, range(48)):
        crops.append(cv2.getRectSubPix(grey, (200, 90), points[0].mean(axis=0).round().tolist()))
    findings = model.find(np.block([crops[start : start + 6] for start in range(0, 48, 6)]), top_k=2)
    count = len(findings.objects)
    assert 46 <= count <= 48 and (np.diff(findings.objects["probability"]) <= 0).all()
    assert (
        findings.candidates["object"].tolist()
        == findings.candidates["rank"].tolist()
        == [*range(1, count + 1)] * 4
    )


def test_candidates_put_objects_first_and_the_rest_by_score(model):
    findings = model.find(frame(1)[0], top_k=7)
    table = findings.candidates.reshape(4, 7)
    assert (table["rank"] == np.arange(1, 8)).all() and (np.arange(4) == table["landmark"].T).all()
    assert (table["object"][:, 0] == 1).all() and (table["object"][:, 1:] == NO_OBJECT).all()
    assert (np.diff(table["score"][:, 1:]) <= 0).all() and (table["score"][:, 0] > 0).all()
    (found,) = findings.objects
    assert (found["x_min"], found["y_max"]) == (table["x"][:, 0].min(), table["y"][:, 0].max())
    assert found == model.find(frame(1)[0], top_k=1).objects[0]
    strict = model.find(frame(1)[0], min_confidence=1.0).candidates
    assert strict["object"].tolist() == [1] * 4


def test_confidence_is_spread_evenly_over_true_landmarks(model):
    candidates = np.concatenate([model.find(frame(seed)[0], top_k=1).candidates for seed in range(40)])
    low, middle, high = np.quantile(candidates["confidence"], [0.05, 0.5, 0.95])
    assert 0.02 < low < 0.4 and 0.35 < middle < 0.8 < high < 1


def test_pose_is_relative_to_the_median_size_and_anticlockwise(model):
    grey, points = frame(2)
    matrix = cv2.getRotationMatrix2D(points[0].mean(axis=0).tolist(), 8, 1.2)
    before, after = (
        model.find(image).objects[0] for image in (grey, cv2.warpAffine(grey, matrix, grey.shape[::-1]))
    )
    assert after["rotation"] - before["rotation"] == pytest.approx(8, abs=1)
    assert after["scale"] / before["scale"] == pytest.approx(1.2, rel=0.03)


def test_a_second_look_mends_shapes_that_stopped_short(model):
    detector, cases = model.looks[0].detector, [frame(seed) for seed in range(12)]

    def exact(doubtful):
        found = 0
        for grey, (points,) in cases:
            truth = as_complex(points)
            pose = truth[1] - truth[0]
            pose *= truth.std() / abs(pose)
            peak = Proposals(
                np.array([truth.mean() + 0.3 * pose]), np.array([0.68 * pose]), np.zeros(1, np.float32)
            )
            best = replace(detector, restarts=Restarts(doubtful))(
                model.prepare(grey).view, peak, np.inf
            ).points[0]
            found += abs(best - truth).max() < 0.1 * abs(pose)
        return found

    assert exact((-np.inf, np.inf)) >= exact((0, 0)) + 2


@pytest.mark.parametrize("textured", [False, True])
def test_a_covered_landmark_is_not_visible_and_the_rest_hold(model, textured):
    flagged, errors = [], []
    for seed in range(12):
        (grey, (points,)), covered = frame(seed), seed % 4
        size = np.linalg.norm(points[0] - points[2])
        disc = cv2.circle(
            np.zeros_like(grey), points[covered].round().astype(int).tolist(), int(0.13 * size), 1, -1
        )
        grey = np.where(disc, np.roll(grey, 150, axis=0) if textured else 20 * seed, grey)
        findings = model.find(grey, top_k=1)
        flagged.append(np.flatnonzero(~findings.candidates["visible"]).tolist() == [covered])
        errors += np.delete(
            np.linalg.norm(object_points(findings, 1, 4) - points, axis=1) / size, covered
        ).tolist()
    assert sum(flagged) >= 10 and np.mean(np.less(errors, 0.05)) > 0.9


@pytest.mark.parametrize(
    "degrade",
    [lambda grey: grey // 8, lambda grey: ~grey, lambda grey: cv2.blur(grey, (9, 1))],
    ids=["dim", "reversed", "smeared"],
)
def test_plates_are_reported_in_conditions_that_the_labels_did_not_show(model, degrade):
    greys, truth = zip(*map(frame, range(20)), strict=True)
    measures = measure(truth, [model.find(degrade(grey)) for grey in greys], (0, 2))
    assert measures.objects_found >= 0.85 and measures.false_alarms.sum() <= 1


def test_small_objects_are_found_at_all_sizes_and_widen_a_survey(model):
    greys, truth = [], []
    for grey, points in map(frame, range(10)):
        shrink = 32 / np.ptp(points[0, :, 0])
        greys.append(cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA))
        truth.append((points + 0.5) * shrink - 0.5)
    assert model.sizes[0] > 45 and model.all_sizes[0] == 30
    assert measure(truth, list(map(model.at_all_sizes.find, greys)), (0, 2)).objects_found >= 0.9
    assert model.sizes_for(greys) == (30, model.sizes[1])
    assert model.sizes_for([frame(0)[0], frame(1, vehicles=0)[0]]) == model.sizes


def test_a_box_is_searched_alone_and_an_object_followed_with_no_search(model):
    grey, (points,) = frame(5)
    prepared, truth = model.prepare(grey), as_complex(points)
    (left, top), (right, bottom) = (
        (points.min(axis=0) - 30).astype(int),
        (points.max(axis=0) + 30).astype(int),
    )
    boxed, followed = (
        model.search(prepared, [(left, top, right, bottom)]),
        model.follow(prepared, truth[None] + 4 - 2j),
    )
    for found in boxed, followed:
        assert abs(found.points[0] - truth).max() < 2 and found.probabilities[0] > 0.9
    assert (model.search(prepared, [(0, 0, grey.shape[1], top)]).probabilities < 0.5).all()


def test_with_no_object_the_best_constellation_still_leads(model):
    findings = model.find(frame(3, vehicles=0)[0])
    assert not len(findings.objects) and len(findings.candidates)
    assert (findings.candidates["object"] == NO_OBJECT).all()


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (900, 2), (9, 31), (300, 400)])
def test_flat_and_tiny_frames_hold_nothing(model, size):
    findings = model.find(np.full(size, 90, np.uint8))
    assert not len(findings.objects) and not len(findings.candidates)


def test_evidence_maps_are_high_at_the_landmarks(model):
    peaks = []
    for grey, (points,) in map(frame, range(5)):
        left, top = corner = (points.min(axis=0) - 60).clip(0).astype(int)
        maps = model.evidence_maps(grey[top : top + 160, left : left + 240])
        for score, (x, y) in zip(maps.score, points - corner, strict=True):
            peaks.append(score[abs(maps.y - y) < 3][:, abs(maps.x - x) < 3].max())
            assert peaks[-1] > np.quantile(score, 0.8)
    assert np.quantile(peaks, 0.1) > 0  # a few true landmarks in a hundred are likelier as background


def test_locating_imports_no_cluster_or_learning_library(auto_model):
    code = (
        "import sys, numpy, gabormark; gabormark.load(sys.argv[1]).locate(numpy.eye(300));"
        "print(sorted({'dask', 'distributed', 'prefect', 'sklearn', 'zarr'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, auto_model], text=True).strip() == "[]"


def test_arrays_that_would_lead_a_compiled_loop_astray_are_refused(model):
    stage = model.looks[0].detector.stages[0]
    with pytest.raises(ValueError, match="do not fit"):
        replace(stage, moves=stage.moves[:, :10])
    with pytest.raises(ValueError, match="disagree"):
        replace(stage.descriptor.layout, probes=np.array([0, 10**6]))
