import json
from dataclasses import replace

import numpy as np
import pytest

import gabormark
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS, LabelSet
from gabormark.data.labels.write import labels_csv
from gabormark.errors import GabormarkError, UsageError
from tests.report.planted import MARKUP

UNIT = "top_left,bottom_right"
MODELS = {"paper": "ready_paper_model", "auto": "ready_model"}


@pytest.fixture
def labels(small_sample):
    """Six images of one plate each and an empty one, named by their whole paths."""
    images = [replace(image, name=image.location) for image in read_labels(small_sample / "test.csv").images]
    single, empty = ([image for image in images if len(image.points) == count] for count in (1, 0))
    return LabelSet(CORNERS, (*single[:6], empty[0]))


def saved(labels, folder):
    (folder / "labels.csv").write_bytes(labels_csv(labels))
    return folder / "labels.csv"


@pytest.mark.parametrize("preset", MODELS)
def test_the_figures_are_those_of_locate(preset, labels, tmp_path, request, command, scheduler):
    model = request.getfixturevalue(MODELS[preset])
    done = command(
        "evaluate", model, saved(labels, tmp_path), "--unit", UNIT, "--json", "--scheduler", scheduler
    )

    locator, errors = gabormark.load(model), []
    for image in labels.images[:6]:
        (points,) = image.points
        first = locator.locate(image.location).candidates.to_pandas().query("rank == 1").set_index("landmark")
        offsets = first.reindex(CORNERS)[["x", "y"]].to_numpy() - points
        errors += np.nan_to_num(
            np.hypot(*offsets.T) / np.hypot(*(points[0] - points[2])), nan=np.inf
        ).tolist()
    figures = json.loads(done.stdout)
    assert (done.returncode, figures["images"], figures["empty_images"]) == (0, 7, 1)
    assert figures["within"]["0.05"][0] == np.mean(np.array(errors) <= 0.05) > 0
    assert figures["median_error"] == pytest.approx(np.median(errors), abs=1e-5)
    assert (figures["objects_found"] is None) == (preset == "paper")


@pytest.mark.parametrize("preset", MODELS)
def test_the_page_in_a_browser(preset, labels, renamed, tmp_path, request, browse, scheduler):
    landmarks = (MARKUP, *CORNERS[1:])
    model = renamed(request.getfixturevalue(MODELS[preset]), landmarks)
    labels.images[2].points[0, 0] -= 5000
    location = saved(replace(labels, landmarks=landmarks), tmp_path)

    unit = (landmarks[1], landmarks[3])
    evaluation = gabormark.evaluate(
        model, location, unit=unit, report=tmp_path / "a.html", scheduler=scheduler
    )

    page = browse(tmp_path / "a.html")
    assert page.locator(".figures b").first.inner_text() == f"{evaluation.measures.within(0.05):.1%}"
    assert page.locator("#landmarks td").first.inner_text() == MARKUP
    assert (
        page.locator("#misses figcaption")
        .first.inner_text()
        .startswith(f"{labels.images[2].name}\n{MARKUP} ")
    )
    assert [page.locator(f"#{section} img").count() for section in ("ranks", "bank", "maps")] == [1, 1, 16]


def test_an_unreadable_image_counts_as_a_miss(labels, ready_paper_model, tmp_path, command, scheduler):
    lost = replace(labels.images[0], name="lost.jpg")
    location = saved(replace(labels, images=(lost, labels.images[1])), tmp_path)

    done = command(
        "evaluate", ready_paper_model, location, "--report", tmp_path / "a.html", "--scheduler", scheduler
    )

    assert done.returncode == 3
    assert "2 objects, 8 points" in done.stdout and "counted as misses: 1. lost.jpg" in done.stdout
    with pytest.raises(GabormarkError, match="Is --images right"):
        gabormark.evaluate(
            ready_paper_model, saved(replace(labels, images=(lost,)), tmp_path), scheduler=scheduler
        )


def test_landmarks_are_matched_by_name(labels, ready_paper_model, tmp_path, scheduler):
    labels = replace(labels, images=labels.images[:2])

    def evaluated(*landmarks, **options):
        location = saved(replace(labels, landmarks=landmarks), tmp_path)
        return gabormark.evaluate(ready_paper_model, location, scheduler=scheduler, **options)

    exact, loose = evaluated(*CORNERS, unit=UNIT), evaluated("Top Left", "screw", *CORNERS[2:], unit=UNIT)
    assert loose.ignored == ("screw",)
    np.testing.assert_array_equal(
        np.delete(loose.measures.errors, 1, 1), np.delete(exact.measures.errors, 1, 1)
    )
    with pytest.raises(GabormarkError, match="labels a, b, c, d, but the model finds top_left"):
        evaluated(*"abcd")
    with pytest.raises(UsageError, match="--unit takes two of the model's landmarks"):
        evaluated(*CORNERS, unit="top_left,nose")
