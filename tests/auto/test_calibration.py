from types import SimpleNamespace

import numpy as np
import pytest

from gabormark.method.auto.fit.validation import HeldOut, calibrate


def trial(scores, matches):
    frame = SimpleNamespace(shapes=np.zeros((matches.count(0), 4)))
    return HeldOut(frame, SimpleNamespace(scores=np.array(scores)), np.array(matches))


def trials(objects, mistakes):
    return [trial(pair, [0, -1]) for pair in zip(objects, mistakes, strict=True)]


def least_score(objects, mistakes):
    calibration = calibrate(trials(objects, mistakes), [-8.0])
    return calibration.score_of(calibration.threshold)


def test_probabilities_are_those_of_the_scores():
    """Two unit normals at ±1.5 have log odds of three times the score."""
    random = np.random.default_rng(0)
    mistakes = [trial(score, [-1]) for score in random.normal(-1.5, 1, (4000, 1))]
    objects = [trial(score, [0]) for score in random.normal(1.5, 1, (4000, 1))]
    calibration = calibrate([*objects, *mistakes], [])
    assert (calibration.slope, calibration.intercept) == pytest.approx((3, 0), abs=0.2)


def test_the_threshold_lies_in_the_gap_and_nearer_the_mistakes():
    random = np.random.default_rng(0)
    objects, mistakes = random.uniform(6, 20, 200), random.uniform(-12, -4, 200)
    assert -4 < least_score(objects, mistakes) < 0


def test_unlabelled_objects_do_not_raise_the_threshold():
    random = np.random.default_rng(0)
    objects, mistakes = random.uniform(6, 20, 200), random.uniform(-12, -4, 200)
    mistakes[:40] = random.uniform(9, 20, 40)
    assert least_score(objects, mistakes) < 0
