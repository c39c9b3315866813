from types import SimpleNamespace

import numpy as np
import pytest

from gabormark.method.auto.fit.validation import HeldOut, Validation, calibrate


def trial(scores, matches):
    frame = SimpleNamespace(shapes=np.zeros((matches.count(0), 4)))
    return HeldOut(frame, SimpleNamespace(scores=np.array(scores)), np.array(matches))


def trials(objects, mistakes):
    return [trial(pair, [0, -1]) for pair in zip(objects, mistakes, strict=True)]


def least_score(objects, mistakes):
    calibration = calibrate(Validation(trials(objects, mistakes), [], [-8.0]))
    return calibration.score_of(calibration.threshold)


def test_probabilities_are_those_of_the_scores():
    """Two unit normals at 1.5 and 2.5 have log odds of the score less two."""
    random = np.random.default_rng(0)
    mistakes = [trial(score, [-1]) for score in random.normal(1.5, 1, (4000, 1))]
    objects = [trial(score, [0]) for score in random.normal(2.5, 1, (4000, 1))]
    calibration = calibrate(Validation([*objects, *mistakes], [], []))
    assert (calibration.slope, calibration.intercept) == pytest.approx((1, -2), abs=0.1)


def test_the_threshold_lies_in_the_gap():
    random = np.random.default_rng(0)
    assert -4 < least_score(random.uniform(6, 20, 200), random.uniform(-12, -4, 200)) < 6


def test_held_out_models_that_know_nothing_do_not_make_everything_an_object():
    random = np.random.default_rng(0)
    assert least_score(random.normal(-14, 5, 20), random.normal(-12, 5, 20)) >= 0


def test_unlabelled_objects_do_not_raise_the_threshold():
    random = np.random.default_rng(0)
    objects, mistakes = random.uniform(6, 20, 200), random.uniform(-12, -4, 200)
    without = least_score(objects, mistakes)
    mistakes[:40] = random.uniform(9, 20, 40)
    assert least_score(objects, mistakes) == pytest.approx(without, abs=0.3)
