import json

import numpy as np
import pytest

from gabormark.errors import GabormarkError
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.models.measure import farthest_pair, measure, unit_lengths

SHAPE = np.array([[0.0, 0.0], [100.0, 0.0], [50.0, 30.0]])
UNIT = (0, 1)
NOTHING = np.empty((0, 3, 2))


def findings(*guesses, objects=0):
    """Each guess is a place for every landmark, best first. The first `objects` of them are objects."""
    candidates = [
        (landmark, rank, *guess[landmark], 0, 0, 1, 0, rank if rank <= objects else 0, True)
        for landmark in range(3)
        for rank, guess in enumerate(guesses, 1)
    ]
    reported = [(number + 1, 1, 0, 0, 0, 0, 1, 0) for number in range(objects)]
    return Findings(np.array(candidates, CANDIDATE), np.array(reported, OBJECT))


def test_errors_are_in_each_objects_own_unit_and_fall_with_rank():
    offsets = np.array([[4, 0], [0, 8], [15, 0]])
    truth = [SHAPE[None], 2 * SHAPE[None]]
    measures = measure(truth, [findings(SHAPE + offsets, SHAPE), findings(2 * SHAPE + offsets)], UNIT)

    assert [measures.within(tolerance) for tolerance in (0.05, 0.10, 0.20)] == [3 / 6, 5 / 6, 1]
    assert measures.within(0.05, rank=2) == 5 / 6
    assert measures.within(0.05, landmark=1) == 0.5
    assert measures.mean_error() == pytest.approx(0.405 / 6)
    assert measures.median_error() == pytest.approx((0.04 + 0.075) / 2)


def test_a_miss_is_wrong_and_a_hidden_point_is_not_counted():
    partly = SHAPE.copy()
    partly[2] = np.nan
    measures = measure([partly[None], SHAPE[None]], [findings(SHAPE, objects=1), findings()], UNIT)
    figures = json.loads(json.dumps(measures.to_dict("abc"), allow_nan=False))

    assert figures["within"]["0.20"] == [2 / 5] * 5
    assert (figures["points"], figures["points_without_candidate"]) == (5, 3)
    assert (figures["objects_found"], figures["median_error"], figures["mean_error"]) == (0.5, None, 0)


def test_each_of_several_objects_has_its_own_first_rank():
    truth = np.array([SHAPE, SHAPE + 500])
    assert measure([truth], [findings(*truth[::-1], objects=2)], UNIT).within(0.05) == 1

    measures = measure([truth], [findings(truth[1], SHAPE + 900, truth[0], objects=2)], UNIT)
    assert (measures.within(0.05), measures.within(0.05, rank=2)) == (0.5, 1)
    assert (measures.found.tolist(), measures.false_alarms.tolist()) == ([False, True], [1])


def test_one_report_does_not_count_for_two_objects():
    measures = measure([np.array([SHAPE, SHAPE + 2])], [findings(SHAPE, objects=1)], UNIT)
    assert (measures.within(0.05), measures.objects_found) == (0.5, 0.5)


def test_repeats_and_reports_in_empty_images_are_false_alarms():
    truth = [SHAPE[None], NOTHING, NOTHING, NOTHING]
    found = [findings(SHAPE, SHAPE + 1, objects=2), findings(SHAPE, objects=1), findings(SHAPE), findings()]
    figures = measure(truth, found, UNIT).to_dict("abc")
    assert (figures["false_alarms_per_frame"], figures["false_alarms_in_empty_images"]) == (0.5, 1)
    assert (figures["empty_images"], figures["objects_found"]) == (3, 1)


def test_a_hidden_end_of_the_unit_is_estimated_from_the_other_points():
    partly = 3 * SHAPE
    partly[0] = np.nan
    assert unit_lengths(np.array([SHAPE, partly]), UNIT) == pytest.approx([100, 300])
    assert unit_lengths(partly[None], UNIT, SHAPE) == pytest.approx([300])
    with pytest.raises(GabormarkError, match="both landmarks of the unit"):
        unit_lengths(partly[None], UNIT)


def test_the_default_unit_is_the_farthest_pair():
    assert farthest_pair(SHAPE[::-1]) == (1, 2)
