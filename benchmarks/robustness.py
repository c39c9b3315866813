"""The default model on empty frames, turned and enlarged ones, mosaics, and with a landmark covered."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from benchmarks.against_dlib import in_turns
from benchmarks.common import Row, at_least, at_most, data_folder, finish, use_one_core
from benchmarks.real_sets import HOLD_OUT_HELP, RealSet, real_sets
from gabormark.commands.training import read_grey
from gabormark.data.labels.records import LabelledImage
from gabormark.locator import Locator
from gabormark.method.models.model import Model

COVER = 0.2  # the side of the square that covers a landmark, in units
MOSAICS = 30


def painted_out(image: LabelledImage) -> np.ndarray:
    grey, corners = read_grey(image.location), image.points[0]
    wider = corners.mean(axis=0) + 1.15 * (corners - corners.mean(axis=0))
    mask = cv2.fillConvexPoly(np.zeros_like(grey), cv2.convexHull(wider.astype(np.int32)), 255)
    return cv2.inpaint(grey, cv2.dilate(mask, np.ones((9, 9), np.uint8)), 3, cv2.INPAINT_TELEA)


def frames_without(data: RealSet, sets: dict[str, RealSet]) -> dict[str, Iterator[np.ndarray]]:
    """Passers-by are rare and tiny in the plate photos, so those count as holding no face."""
    others = ["faces_studio", "faces_office", "wings"] if data.folder == "plates" else ["plates", "wings"]
    frames = {"the other sets": (read_grey(image.location) for name in others for image in sets[name].test)}
    if data.folder == "plates":
        return frames | {"plates painted out": map(painted_out, data.test)}
    video = av.open(str(data_folder("video") / "carpark.mp4")).decode(video=0)
    return frames | {"the video": (frame.to_ndarray(format="gray") for frame in video)}


def turned(image: LabelledImage, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The whole frame, at any angle and up to √2 larger, on a canvas that holds it."""
    grey = read_grey(image.location)
    matrix = cv2.getRotationMatrix2D((0, 0), random.uniform(-180, 180), 2 ** random.uniform(0, 0.5))
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * grey.shape[::-1] @ matrix[:, :2].T
    matrix[:, 2] = -corners.min(axis=0)
    size = np.ceil(np.ptp(corners, axis=0)).astype(int)
    points = image.points @ matrix[:, :2].T + matrix[:, 2]
    return cv2.warpAffine(grey, matrix, size, flags=cv2.INTER_CUBIC), points


def rotation_rows(data: RealSet, model: Model) -> list[Row]:
    free, random = data.model(rotation=180.0, scale=(0.8, 1.6)), np.random.default_rng(0)
    found, truth = zip(
        *((free.find(grey), points) for grey, points in (turned(image, random) for image in data.test)),
        strict=True,
    )
    upright = data.measure(model.find(read_grey(image.location)) for image in data.test).within(0.05)
    loss = 100 * (upright - data.measure(found, truth).within(0.05))
    files = [Path(image.location).read_bytes() for image in data.test[:60]]
    default, any_angle = in_turns(
        [Locator(model).locate, Locator(data.model(rotation=180.0)).locate], files, 3
    )
    return [
        at_most(f"{data}: points lost when turned and enlarged", loss, 3, "{:.1f}"),
        at_most(f"{data}: time of --rotation 180, in the default's", any_angle / default, 8, "{:.1f}"),
    ]


def mosaic_row(data: RealSet, model: Model) -> Row:
    found, truth = [], []
    for start in range(0, min(4 * MOSAICS, len(data.test) - 3), 4):
        images = data.test[start : start + 4]
        greys = [read_grey(image.location) for image in images]
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * greys[0].shape[::-1]
        found.append(model.find(np.block([greys[:2], greys[2:]])))
        truth.append(
            np.concatenate([image.points + corner for image, corner in zip(images, corners, strict=True)])
        )
    measures = data.measure(found, truth)
    exact = measures.found.reshape(-1, 4).all(axis=1) & (measures.false_alarms == 0)
    return at_least(
        f"{data}: percent of mosaics with exactly their four objects", 100 * exact.mean(), 85, "{:.0f}"
    )


def cover_rows(data: RealSet, model: Model) -> list[Row]:
    random, landmarks = np.random.default_rng(0), data.labels.landmarks
    found, plain, truth, flagged, wrongly = [], [], [], [], []
    for image in data.test:
        grey = read_grey(image.location)
        points = image.points[0].copy()
        landmark = random.integers(len(landmarks))
        plain.append(model.find(grey))
        wrongly += (~plain[-1].candidates["visible"][plain[-1].candidates["rank"] == 1]).tolist()
        half = COVER / 2 * np.linalg.norm(np.subtract(*points[[landmarks.index(end) for end in data.unit]]))
        low, high = np.rint([points[landmark] - half, points[landmark] + half]).astype(int).tolist()
        found.append(model.find(cv2.rectangle(grey.copy(), low, high, int(random.integers(256)), cv2.FILLED)))
        best = found[-1].candidates[found[-1].candidates["rank"] == 1]
        flagged.append((~best["visible"][best["landmark"] == landmark]).any())
        points[(abs(points - points[landmark]) <= half).all(axis=1)] = np.nan
        truth.append(points[None])
    before, after = (100 * data.measure(findings, truth).within(0.1) for findings in (plain, found))
    return [
        at_least(f"{data}: percent of covered landmarks not visible", 100 * np.mean(flagged), 90, "{:.1f}"),
        at_most(f"{data}: percent of uncovered landmarks not visible", 100 * np.mean(wrongly), 2, "{:.1f}"),
        at_most(f"{data}: points within 0.10 that the other landmarks lose", before - after, 3, "{:.1f}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["plates", "faces_studio", "faces_office"])
    parser.add_argument("--hold-out", action="store_true", help=HOLD_OUT_HELP)
    parser.add_argument(
        "--upright-only", action="store_true", help="leave out the turned frames, which take longest"
    )
    options = parser.parse_args()
    use_one_core()
    sets, rows = real_sets(options.hold_out), []
    for data in (sets[name] for name in options.sets):
        model = data.model()
        reported = data.measure(model.find(read_grey(image.location)) for image in data.test).objects_found
        rows.append(at_least(f"{data}: percent of objects reported", 100 * reported, 98, "{:.1f}"))
        for what, frames in frames_without(data, sets).items():
            alarms = 100 * np.mean([len(model.find(grey).objects) for grey in frames])
            rows.append(at_most(f"{data}: false objects in 100 frames of {what}", alarms, 2, "{:.1f}"))
        rows += [mosaic_row(data, model), *cover_rows(data, model)]
        rows += [] if options.upright_only else rotation_rows(data, model)
    finish(rows)


if __name__ == "__main__":
    main()
