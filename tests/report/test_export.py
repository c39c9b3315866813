import json
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

from gabormark.commands.convert_labels import convert_labels
from gabormark.commands.export import export
from gabormark.data import storage
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import CORNERS
from gabormark.data.results.rows import ScoredFrame
from gabormark.errors import GabormarkError
from tests.labels.snippets import blank_image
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
    blank_image(tmp_path / "archive/miss.jpg", 99, 99)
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
    for frame in frames:
        blank_image(tmp_path / "archive" / frame.source, 99, 99)
    results = plant(tmp_path / "results", ready_paper_model, tmp_path / "archive", frames)
    labels = read_labels(export(results, tmp_path / "a.json", format=format, limit=1).location)
    assert (Path(labels.images[0].location).name, labels.points.tolist()) == ("b.jpg", (QUAD + 1).tolist())


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_replaces_only_an_untouched_export(format, scored, tmp_path):
    for each in (*FORMATS, format):
        summary = export(scored.results, tmp_path / "a.json", format=each)
    for path in map(Path, filter(None, (summary.config, summary.location))):
        corrected = path.read_text().replace("top_left", "nose", 1)
        path.write_text(corrected)
        with pytest.raises(GabormarkError, match=rf"{path.name} is there already"):
            export(scored.results, tmp_path / "a.json", format=format)
        assert path.read_text() == corrected


def test_corrected_frames_of_a_video_are_not_offered_again(scored_clip, tmp_path):
    first = export(scored_clip, tmp_path / "a.json", limit=2).location
    convert_labels([first], tmp_path / "done/all.csv")
    later = export(scored_clip, tmp_path / "b.json", without=tmp_path / "done/all.csv")
    assert later.available == 3 and later.frames and not set(names(first)) & set(names(later.location))


def test_a_picked_still_is_not_offered_again_but_its_namesake_is(scored, tmp_path):
    storage.write_bytes(
        f"{tmp_path}/to-label/north/b.jpg", storage.read_bytes(f"{scored.archive}/north/b.jpg")
    )
    blank_image(tmp_path / "to-label/north/a.jpg")
    rows = "".join(f"to-label/north/{name}.jpg,top_left,5,6\n" for name in "ab")
    (tmp_path / "done.csv").write_text(f"image,landmark,x,y\n{rows}")
    summary = export(scored.results, tmp_path / "a.json", without=tmp_path / "done.csv")
    assert names(summary.location) == LEAST_CERTAIN_FIRST[1:]


def test_label_studio_gets_no_point_off_the_image(score_scenes, tmp_path):
    blank_image(tmp_path / "archive/edge.jpg", 80, 99)
    scored = score_scenes(
        tmp_path, more=[ScoredFrame("edge.jpg", width=80, height=99, findings=findings(QUAD, [0.1]))]
    )
    summary = export(scored.results, tmp_path / "a.json", format="label-studio", limit=1)
    assert read_labels(summary.location).landmarks == ("bottom_left", "top_left")


@pytest.mark.parametrize("copy", [False, True])
def test_a_source_that_changed_since_it_was_scored_is_left_out(copy, scored, scenes, tmp_path):
    Path(scored.archive, "north/b.jpg").write_bytes(scenes["north/a.jpg"].jpeg())
    summary = export(scored.results, tmp_path / "a.json", copy_images=copy)
    assert (summary.frames, list(summary.unreadable)) == (4, ["north/b.jpg"])
    assert "north/b.jpg" not in names(summary.location)


def test_label_studios_paths_start_at_its_document_root(scored, tmp_path):
    summary = export(scored.results, tmp_path / "out/a.json", format="label-studio", document_root=tmp_path)
    tasks = json.loads(Path(summary.location).read_text())
    assert tasks[0]["data"]["image"] == "/data/local-files/?d=archive/north/b.jpg"
    assert all(storage.exists(image.location) for image in read_labels(summary.location).images)
    with pytest.raises(GabormarkError, match="below --document-root"):
        export(scored.results, tmp_path / "b.json", format="label-studio", document_root=scored.archive)


@pytest.mark.parametrize(("format", "copy"), [("coco", False), ("label-studio", False), ("coco", True)])
def test_odd_names_pass_through_export_and_convert(format, copy, score_scenes, scenes, tmp_path):
    odd, scene = ["a\rb.jpg", "a\\b.jpg", " a.jpg"], scenes["north/a.jpg"]
    for name in odd:
        storage.write_bytes(f"{tmp_path}/archive/{name}", scene.jpeg())
    size = {"width": scene.pixels.shape[1], "height": scene.pixels.shape[0]}
    scored = score_scenes(
        tmp_path, more=[ScoredFrame(name, **size, findings=findings(QUAD, [0.1])) for name in odd]
    )

    exported = export(scored.results, tmp_path / "a.json", format=format, copy_images=copy, limit=3)
    labels = read_labels(convert_labels([exported.location], tmp_path / "a.csv").location)

    assert [storage.exists(image.location) for image in labels.images] == [True] * 3
    assert copy or {image.name for image in labels.images} == {f"archive/{name}" for name in odd}
    assert export(scored.results, tmp_path / "b.json", without=tmp_path / "a.csv").available == 5


def test_results_with_no_frames_are_refused(ready_model, tmp_path):
    with pytest.raises(GabormarkError, match="no scored frame"):
        export(plant(tmp_path / "results", ready_model, tmp_path, []), tmp_path / "a.json")
