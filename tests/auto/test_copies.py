"""Whatever is done to a copy, its labels must stay on their landmarks."""

import cv2
import numpy as np
import pytest

from gabormark.method.auto.fit.copies import Kind, make_copy
from gabormark.method.gabor.pyramid import Pyramid

SHAPE = 200 + 150j + np.array([-60 - 30j, 60 - 30j, 60 + 30j, -60 + 30j])
OUTLINE = SHAPE.mean() + 1.5 * (SHAPE - SHAPE.mean())


def copies(kind, grey, outline=OUTLINE):
    frame, random = Pyramid.of(grey), np.random.default_rng(0)
    return [make_copy(kind, frame, SHAPE, SHAPE.std() + 0j, outline, 0.07, random) for _ in range(40)]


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

    made = copies(Kind.TRANSPLANTED, grey, SHAPE)
    assert np.median([likeness(copy, 0) for copy in made]) > 0.8
    assert np.median([likeness(copy, 85) for copy in made]) < 0.6
