"""One landmark shows neither a size nor an angle."""

from dataclasses import replace

import numpy as np
import pytest

import gabormark
from gabormark.commands.check_labels import check_labels
from gabormark.commands.export import export
from gabormark.data.labels.read import read_labels
from gabormark.data.labels.records import LabelSet
from gabormark.data.labels.write import labels_csv
from gabormark.data.results.rows import ScoredFrame
from gabormark.report.rectify import Rectifier
from tests.labels.snippets import blank_image
from tests.report.planted import findings, plant


def test_labels_are_checked_measured_and_exported(small_sample, tmp_path, scheduler):
    images = read_labels(small_sample / "train.csv").images[:10]
    images = [replace(image, name=image.location, points=image.points[:, :1]) for image in images]
    labels, model, settings = (tmp_path / name for name in ("a.csv", "a.model", "a.yaml"))
    labels.write_bytes(labels_csv(LabelSet(("corner",), tuple(images))))
    settings.write_text("{preset: paper, folds: 0, object_size: 80}")
    assert check_labels(labels, sheet=tmp_path / "a.jpg").doubts == ()
    gabormark.train(labels, model, settings=settings, scheduler=scheduler)

    evaluation = gabormark.evaluate(model, labels, report=tmp_path / "a.html", scheduler=scheduler)

    assert "One unit is 80 pixels" in (tmp_path / "a.html").read_text()
    assert evaluation.measures.within(0.10, rank=5) > 0.5
    points = np.array([[[10.0, 20.0]], [[50.0, 20.0]]])
    frame = ScoredFrame("a.jpg", width=99, height=99, findings=findings(points, [0.9, 0.8]))
    blank_image(tmp_path / "archive/a.jpg", 99, 99)
    results = plant(tmp_path / "results", model, tmp_path / "archive", [frame])
    for format in ("coco", "label-studio"):
        read = read_labels(export(results, tmp_path / "a.json", format=format).location)
        assert (read.landmarks, read.points.tolist()) == (("corner",), points.tolist())


def test_the_crop_is_a_square_around_the_point():
    frame = np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8)
    crop = Rectifier.around_point(20, None, None)(frame, np.array([[44.5, 64.5]]))
    assert crop == pytest.approx(frame[50:80, 30:60], abs=1)
