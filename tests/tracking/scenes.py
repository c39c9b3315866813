"""Small videos in which the backs of cars go exactly where a test says, and what tracking makes of them."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from gabormark.method.tracking.linking import link
from gabormark.method.tracking.records import Moment
from gabormark.method.tracking.tracker import Tracker
from gabormark.sample import render_frame
from gabormark.sample.video import Pass, render_video

WIDTH, HEIGHT = 400, 240
START = datetime(2026, 3, 2, 8, tzinfo=UTC)
_CARS = {1: 7, 2: 2, 3: 9, 4: 13}  # seeds of cars whose plates the small ready model is sure of
_GRAIN = np.random.default_rng(0).standard_normal((HEIGHT + 64, WIDTH + 64), np.float32)


@cache
def road(camera=0):
    return (
        render_frame(0, (WIDTH, HEIGHT), camera=camera, vehicles=0, night=False).pixels[..., 1].astype("f4")
    )


@cache
def back(car):
    """111 × 55 pixels, with a plate about 75 wide in the middle."""
    (frame,) = render_video([Pass((_CARS[car],), 0.0)], range(17, 18), (320, 240))
    return cv2.getRectSubPix(frame.pixels[..., 1], (111, 55), frame.points[0].mean(0), patchType=cv2.CV_32F)


def picture(number, cars, camera=0, noise=2.0):
    """`cars` maps each car's number to the place of its plate, x + jy. `number` decides the noise."""
    pixels = road(camera).copy()
    for car, place in cars.items():
        shift = np.array([[1, 0, place.real - 55], [0, 1, place.imag - 27]])
        cv2.warpAffine(back(car), shift, (WIDTH, HEIGHT), pixels, borderMode=cv2.BORDER_TRANSPARENT)
    x, y = np.random.default_rng(number).integers(64, size=2)
    return (pixels + noise * _GRAIN[y : y + HEIGHT, x : x + WIDTH]).clip(0, 255).astype(np.uint8)


def crossing(number):
    """Where a car is that crosses the picture in 40 frames, whole all the way."""
    return 70 + 6.5 * number + 1j * (90 + number)


def film(count, cars_in, **options):
    return [picture(number, cars_in(number), **options) for number in range(count)]


def tracked(model, frames, source="a.mp4", rate=25, start=0.0, first=0, **options):
    """The frames that a tracker hands back, and its shots. The first frame is `start` seconds after START."""
    tracker, done = Tracker(model, **options), []
    for index, pixels in enumerate(frames):
        time = None if start is None else START + timedelta(seconds=start + index / rate)
        done += tracker.add(pixels, Moment(source, first + index, (first + index) / rate, time))
    return done + tracker.finish(), tracker.shots


def reported(shots):
    return sorted((track for track in link(shots)[0] if track.reported), key=lambda track: track.key)


class Outcome(NamedTuple):
    """`paths` has, for each reported track, its objects' centres by frame."""

    frames: list
    tracks: list
    paths: list


def outcome(model, frames, **options):
    done, shots = tracked(model, frames, **options)
    keys, paths = {number: key for (_, _, number), key in link(shots)[1].items()}, defaultdict(dict)
    for frame in done:
        for row, number in zip(frame.findings.objects, frame.tracklets, strict=True):
            centre = complex(row["x_min"] + row["x_max"], row["y_min"] + row["y_max"]) / 2
            paths[keys[number]][frame.moment.frame] = centre
    tracks = reported(shots)
    return Outcome(done, tracks, [paths[track.key] for track in tracks])
