"""Which of the search's mistakes training believes."""

import cv2
import numpy as np

import gabormark
from gabormark.method.auto.fit.batches import TrainingImage
from gabormark.method.auto.fit.network import patch_around
from gabormark.method.auto.fit.scenes import SceneBatch
from gabormark.method.auto.fit.verifiers import _Mining, _negatives
from gabormark.method.models.workspace import MemoryShelf
from gabormark.method.shapes.alignment import as_complex
from gabormark.sample import render_frame


def test_a_part_of_a_labelled_object_never_passes_for_one_without_a_label(ready_model):
    (look,) = gabormark.load(ready_model).model.looks
    rendered = render_frame((99, 1), (320, 240), vehicles=1, night=False)
    grey, plate = cv2.cvtColor(rendered.pixels, cv2.COLOR_BGR2GRAY), as_complex(rendered.points)
    mining = _Mining("mined", 20, patch_around(look.shape), None, [0], MemoryShelf(), lambda _: grey)

    def doubtful(shapes):
        poses, yes = shapes @ look.shape.conj() / 4, np.ones(1, bool)
        frame = TrainingImage(0, "", shapes, shapes.mean(axis=1), poses, np.ones((1, 4), bool), yes, yes)
        return _negatives((SceneBatch(0, 0, [frame], 0, 0, 0, 0.0), look.detector), mining)[0].doubtful

    assert doubtful(plate + 1000).all()
    around_it = doubtful(plate.mean() + 2 * (plate - plate.mean()))
    assert around_it.any() and not around_it.all()
