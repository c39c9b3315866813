import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

from gabormark.commands.promote import judge, promote
from gabormark.data.model_file.container import read_model, write_model
from gabormark.errors import GabormarkError
from gabormark.method.models.measure import Measures


@pytest.fixture
def contest(tmp_path, scheduler, few_labels):
    def hold(challenger, in_use, labels=few_labels):
        shutil.copy(challenger, tmp_path / "new")
        if in_use:
            shutil.copy(in_use, tmp_path / "model")
        return promote(tmp_path / "new", tmp_path / "model", labels, scheduler=scheduler)

    return hold


def renamed(model, rename, out):
    loaded = read_model(str(model))
    write_model(replace(loaded, landmarks=tuple(rename(loaded.landmarks))), str(out))
    return out


@pytest.fixture
def muddled_model(ready_paper_model, tmp_path_factory):
    """It takes each corner for another."""
    return renamed(ready_paper_model, reversed, tmp_path_factory.mktemp("muddled") / "model")


def test_better_model_takes_over_and_the_old_one_is_kept(contest, ready_paper_model, muddled_model, tmp_path):
    promotion = contest(ready_paper_model, muddled_model)
    assert promotion.challenger.within_005 > promotion.in_use.within_005
    assert (tmp_path / "model").read_bytes() == ready_paper_model.read_bytes()
    assert (tmp_path / "model.previous").read_bytes() == muddled_model.read_bytes()
    assert not (tmp_path / "new").exists()


def test_a_model_with_the_same_landmarks_but_fewer_objects_stays_out(contest, ready_model, tmp_path):
    model = read_model(str(ready_model))
    shy = replace(model, calibration=replace(model.calibration, intercept=-1000.0))
    write_model(shy, str(tmp_path / "shy"))
    promotion = contest(tmp_path / "shy", ready_model)
    assert promotion.challenger.within_005 == promotion.in_use.within_005
    assert not promotion.replaced and "more missed and false objects" in promotion.lines()[-1]
    assert (tmp_path / "model").read_bytes() == ready_model.read_bytes()


def test_first_model_and_an_equal_one_take_over(contest, ready_paper_model, tmp_path):
    assert contest(ready_paper_model, None).replaced
    assert contest(ready_paper_model, ready_paper_model).replaced
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_nothing_is_replaced_on_missing_test_images(
    contest, ready_paper_model, muddled_model, few_labels, tmp_path
):
    labels = tmp_path / "labels.csv"
    labels.write_text(few_labels.read_text() + "missing.jpg\n")
    with pytest.raises(GabormarkError, match=r"cannot be compared|missing\.jpg"):
        contest(ready_paper_model, muddled_model, labels)
    assert (tmp_path / "model").read_bytes() == muddled_model.read_bytes()


def test_model_with_other_landmarks_never_takes_over(contest, ready_paper_model, tmp_path):
    with pytest.raises(GabormarkError, match="other landmarks"):
        contest(renamed(ready_paper_model, lambda _: "abcd", tmp_path / "other"), ready_paper_model)
    assert (tmp_path / "model").read_bytes() == ready_paper_model.read_bytes()


def measured(missed=(), false=(), far=()):
    """Of a hundred images with an object each: which are missed, have a false alarm, or have far points."""
    images = np.arange(100)
    errors = np.where(np.isin(images, far), 0.06, 0.01)[:, None, None] * np.ones((4, 1))
    return Measures(errors, images, ~np.isin(images, missed), np.bincount(list(false), minlength=100))


@pytest.mark.parametrize(
    ("new", "old", "replaced", "reason"),
    [
        (measured(far=range(30)), measured(missed=range(5)), True, "5 fewer missed and false objects"),
        (measured(false=[0] * 4), measured(far=range(30)), False, "4 more missed and false objects"),
        (measured(missed=range(6)), measured(missed=range(6, 10)), True, r"differ by \+2, which chance"),
        (measured(far=range(12)), measured(far=range(12, 20)), True, "as good, within chance"),
        (measured(far=range(30)), measured(far=range(8)), False, "22.0% fewer points"),
    ],
)
def test_mistakes_decide_before_points_and_neither_by_noise(new, old, replaced, reason):
    verdict, why = judge(new, old)
    assert verdict == replaced and re.search(reason, why), why
