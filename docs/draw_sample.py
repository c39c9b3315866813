"""Draw sample.jpg: frames of the sample, with the landmarks that a model finds, above their crops.

After `make demo`: python docs/draw_sample.py demo/plates.model
"""

import sys
from pathlib import Path

import numpy as np

import gabormark
from gabormark.method.models.measure import object_points
from gabormark.report.pictures import Thumbnail, encode, sheet
from gabormark.report.rectify import Rectifier
from gabormark.sample import render_frame

SCENES = [(11, 0, False), (14, 1, False), (17, 0, True)]  # a seed, a camera, and whether it is night
FRAME, CROP = (484, 272), (240, 60)

locator = gabormark.load(sys.argv[1])
rectify = Rectifier.of(locator.landmarks, locator.model.shape, CROP, None)
frames, crops = [], []
for seed, camera, night in SCENES:
    pixels = render_frame(seed, camera=camera, vehicles=2, night=night).pixels[..., ::-1].copy()
    findings, view = locator.locate(pixels).findings, Thumbnail.whole(pixels, FRAME)
    objects = [object_points(findings, number, 4) for number in findings.objects["object"]]
    for points in sorted(objects, key=lambda points: points[0, 0]):
        view.dots(points)
        crops.append(rectify(pixels, points))
    frames.append(view.pixels)
picture = np.vstack([sheet(frames, 3)[:-4], sheet(crops, 6)])
Path(__file__).with_name("sample.jpg").write_bytes(encode(picture, quality=88))
