import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from gabormark.commands.export import export
from gabormark.data import storage
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError
from tests.report.planted import MARKUP, findings, plant

FORMATS = ["coco", "label-studio"]
LEAST_CERTAIN_FIRST = [
    "north/b.jpg",
    f"north/{MARKUP}.jpg",
    "south/late/a.jpg",
    "north/a.jpg",
    "south/empty.jpg",
]
QUAD = np.array([[[10, 20], [90, 20], [90, 40], [10, 40]]], float)


def names(path):
    return [image["file_name"] for image in json.loads(Path(path).read_text())["images"]]


@pytest.mark.parametrize(("format", "copy"), [("coco", False), ("label-studio", False), ("coco", True)])
def test_predictions_read_back_unchanged(format, copy, score_scenes, anywhere):
    scored = score_scenes(anywhere)

    summary = export(scored.results, f"{anywhere}/next/a.json", format=format, copy_images=copy)

    labels = read_labels(summary.location)
    assert summary.images == (f"{anywhere}/next/a-images" if copy else scored.archive)
    assert (labels.landmarks, len(labels.images)) == (CORNERS, 5)
    for image, source in zip(labels.images, sorted(scored.points), strict=True):
        assert image.location.startswith(summary.images) and (copy or image.location.endswith(source))
        assert storage.read_bytes(image.location) == storage.read_bytes(f"{scored.archive}/{source}")
        np.testing.assert_array_equal(image.points, scored.points[source].astype(float).round(3))


def test_coco_is_least_certain_first_and_marks_inferred_points(scored, tmp_path, command):
    done = command("export", scored.results, cwd=tmp_path)
    assert done.stdout.startswith("Wrote 5 of 5 frames, least certain first, with 5 objects")
    assert names(tmp_path / "predictions.json") == LEAST_CERTAIN_FIRST
    first, second = json.loads((tmp_path / "predictions.json").read_text())["annotations"][:2]
    assert (first["keypoints"][2::3], second["keypoints"][2::3]) == ([2, 2, 2, 2], [1, 2, 2, 2])
    assert (first["score"], second["score"]) == pytest.approx((0.97, 0.6))


def test_label_studios_tasks_fit_the_interface_that_comes_with_them(
    score_scenes, renamed, ready_model, tmp_path
):
    scored = score_scenes(tmp_path, renamed(ready_model, [MARKUP, "b", "c", "d"]))
    summary = export(scored.results, tmp_path / "a.json", format="label-studio", kind="plate")

    predictions = [task["predictions"][0] for task in json.loads((tmp_path / "a.json").read_text())]
    assert [prediction["score"] for prediction in predictions] == pytest.approx([0.6, 0.8, 0.9, 0.99, 1])
    interface = ElementTree.parse(summary.config)
    for region in predictions[0]["result"]:
        control = interface.find(f"*[@name='{region['from_name']}']")
        assert (control.tag.lower(), control.get("toName")) == (region["type"], region["to_name"])
        assert region["value"][region["type"]][0] in [label.get("value") for label in control]
    assert MARKUP in read_labels(summary.location, kind="plate").landmarks


def test_a_frame_that_looks_like_a_miss_comes_first_and_labelled_ones_are_left_out(score_scenes, tmp_path):
    miss = ScoredFrame("miss.jpg", width=99, height=99, findings=findings(QUAD, score=7))
    scored = score_scenes(tmp_path, more=[miss])
    (tmp_path / "done.csv").write_text("image,landmark,x,y\narchive/north/b.jpg,top_left,1,2\n")

    summary = export(scored.results, tmp_path / "a.json", limit=3)
    assert (summary.available, names(summary.location)) == (6, ["miss.jpg", *LEAST_CERTAIN_FIRST[:2]])
    export(scored.results, tmp_path / "a.json", limit=3, without=tmp_path / "done.csv")
    assert names(summary.location) == ["miss.jpg", *LEAST_CERTAIN_FIRST[1:3]]


def test_a_videos_frames_are_written_as_images(scored_clip, scenes, tmp_path):
    labels = read_labels(export(scored_clip, tmp_path / "a.json").location)
    for image, scene in zip(labels.images, scenes.values(), strict=True):
        np.testing.assert_array_equal(cv2.imread(image.location), scene.pixels)
        assert len(image.points) == len(scene.points)


@pytest.mark.parametrize("format", FORMATS)
def test_the_paper_presets_first_candidates_are_its_prediction(format, ready_paper_model, tmp_path):
    frames = [
        ScoredFrame(f"{name}.jpg", width=99, height=99, findings=findings(QUAD + score, score=score))
        for name, score in (("a", 2), ("b", 1))
    ]
    results = plant(tmp_path / "results", ready_paper_model, tmp_path / "archive", frames)
    labels = read_labels(export(results, tmp_path / "a.json", format=format, limit=1).location)
    assert (Path(labels.images[0].location).name, labels.points.tolist()) == ("b.jpg", (QUAD + 1).tolist())


def test_an_export_replaces_only_an_export(scored, tmp_path):
    for format in FORMATS * 2:
        export(scored.results, tmp_path / "a.json", format=format)
    (tmp_path / "a.json").write_text('{"images": []}')
    with pytest.raises(GabormarkError, match="is not an export"):
        export(scored.results, tmp_path / "a.json")


def test_results_with_no_frames_are_refused(ready_model, tmp_path):
    with pytest.raises(GabormarkError, match="no scored frame"):
        export(plant(tmp_path / "results", ready_model, tmp_path, []), tmp_path / "a.json")
