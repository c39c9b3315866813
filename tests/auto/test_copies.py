"""Whatever is done to a copy, its labels must stay on their landmarks."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from gabormark.method.auto.fit.collage import collage, material
from gabormark.method.auto.fit.copies import Kind, make_copy
from gabormark.method.gabor.pyramid import Pyramid

SHAPE = 200 + 150j + np.array([-60 - 30j, 60 - 30j, 60 + 30j, -60 + 30j])
OUTLINE = SHAPE.mean() + 1.5 * (SHAPE - SHAPE.mean())


def copies(kind, grey, outline=OUTLINE, warp=0.07):
    frame, random = Pyramid.of(grey), np.random.default_rng(0)
    return [make_copy(kind, frame, SHAPE, SHAPE.std() + 0j, outline, warp, random) for _ in range(40)]


@pytest.mark.parametrize("kind", [Kind.WARPED, Kind.DEGRADED])
def test_labels_follow_their_landmarks(kind):
    grey, errors = np.full((300, 400), 40, np.uint8), []
    for point in SHAPE:
        cv2.circle(grey, (int(point.real), int(point.imag)), 6, 250, cv2.FILLED)
    for copy in copies(kind, grey):
        (height, width), radius = copy.grey.shape, abs(copy.pose)
        places = np.arange(width) + 1j * np.arange(height)[:, None]
        inside = (abs(copy.shape.real - (width - 1) / 2) <= width / 2) & (
            abs(copy.shape.imag - (height - 1) / 2) <= height / 2
        )
        assert (copy.hidden == ~inside).all()
        for point in copy.shape[inside]:
            near = abs(places - point) < 0.3 * radius
            bright = near & (copy.grey > 0.7 * np.ptp(copy.grey[near]) + copy.grey[near].min())
            errors.append(abs(places[bright].mean() - point) / radius)
    assert np.median(errors) < 0.015 and np.quantile(errors, 0.9) < 0.05


def test_an_object_that_bends_is_also_turned_as_a_relief_is():
    """Its middle then moves against its corners, by more than the smooth warp alone would move it."""
    grey = cv2.circle(np.full((300, 400), 40, np.uint8), (200, 150), 6, 250, cv2.FILLED)

    def parallax(copy):
        y, x = np.nonzero(copy.grey > copy.grey.min() + 0.7 * np.ptp(copy.grey))
        return abs(complex(x.mean(), y.mean()) - copy.shape.mean()) / abs(copy.pose)

    assert np.median([parallax(copy) for copy in copies(Kind.WARPED, grey)]) > 0.09
    assert np.median([parallax(copy) for copy in copies(Kind.WARPED, grey, warp=0)]) < 0.01


def test_an_object_that_is_blank_inside_is_never_taught_as_erased():
    card = cv2.rectangle(np.full((300, 400), 40, np.uint8), (140, 120), (260, 180), 230, cv2.FILLED)
    assert not any(copies(Kind.ERASED, card, SHAPE))
    assert all(copies(Kind.ERASED, cv2.putText(card, "AB12", (150, 165), 0, 1.3, 0, 4), SHAPE))


def test_a_transplanted_object_keeps_its_inside_and_loses_its_surroundings():
    grey = cv2.GaussianBlur(np.random.default_rng(1).integers(0, 256, (300, 400), np.uint8), (0, 0), 3)
    grey = cv2.equalizeHist(grey)

    def likeness(copy, offset):
        """To the original, around a place that is `offset` pixels from the object's centre."""
        step = SHAPE.std() / abs(copy.pose)
        here, there = copy.shape.mean() + offset / step, SHAPE.mean() + offset
        seen = cv2.resize(
            cv2.getRectSubPix(copy.grey, (round(30 / step),) * 2, (here.real, here.imag)), (30, 30)
        )
        original = cv2.getRectSubPix(grey, (40, 40), (there.real, there.imag))
        return cv2.matchTemplate(original, seen, cv2.TM_CCOEFF_NORMED).max()

    made = copies(Kind.TRANSPLANTED, grey, SHAPE, warp=0)
    assert np.median([likeness(copy, 0) for copy in made]) > 0.8
    assert np.median([likeness(copy, 85) for copy in made]) < 0.6


def test_collages_are_cut_from_the_background_and_never_from_an_object():
    random, grey = np.random.default_rng(0), np.full((300, 400), 90, np.uint8)
    grey[80:120, 60:160] = random.integers(0, 256, (40, 100))
    frame = SimpleNamespace(shapes=np.array([[60 + 80j, 160 + 80j, 160 + 120j, 60 + 120j]]), poses=[54 + 0j])
    assert np.ptp(material(grey, frame, 54, random).levels[0]) == 0
    grey[200:, 300:] = 250
    assert (material(grey, frame, 54, random).levels[0][210:, 310:] == 250).all()


@pytest.mark.parametrize("size", [(1, 1), (9, 2000), (3000, 2000)])
def test_a_frame_of_any_size_gives_a_collage(size):
    random, empty = np.random.default_rng(0), SimpleNamespace(shapes=[], poses=[])
    cut = material(random.integers(0, 256, size, np.uint8), empty, 20, random)
    assert max(cut.levels[0].shape) <= 1200
    assert collage([cut], random).shape == (352, 352)
