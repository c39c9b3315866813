"""The page of `evaluate --report`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from gabormark.data.labels.pixels import read_image
from gabormark.data.labels.records import LabelledImage
from gabormark.method.models.findings import Findings
from gabormark.method.models.measure import Measures, object_points, places
from gabormark.method.models.model import Model
from gabormark.report import charts
from gabormark.report.page import GalleryItem, render_page
from gabormark.report.pictures import Thumbnail

_MISSES, _FALSE_ALARMS, _MAPPED_LANDMARKS = 12, 8, 12
_MAP_SIZE = (480, 300)
# The paper's density quantiles: at or above this confidence lies the rest of the probability.
_REGIONS = {"50% confidence region": 0.5, "95% confidence region": 0.05}


def evaluation_page(
    model: Model,
    images: Sequence[LabelledImage],
    found: Sequence[Findings | None],
    measures: Measures,
    figures: dict[str, Any],
    warnings: Sequence[str],
) -> bytes:
    """An image's findings are None if it could not be read."""
    shown = (image for image, findings in zip(images, found, strict=True) if findings and len(image.points))
    example = next(shown, None)
    return render_page(
        "evaluation.html",
        model.landmarks,
        figures=figures,
        warnings=warnings,
        rank_chart=charts.rank_curves(figures["within"]),
        bank=charts.bank_filters(model.bank),
        misses=list(_worst_misses(model, images, found, measures)),
        false_alarms=list(_false_alarms(images, found, measures)),
        maps=list(_maps(model, example)) if example else [],
    )


def _worst_misses(
    model: Model, images: Sequence[LabelledImage], found: Sequence[Findings | None], measures: Measures
) -> Iterator[GalleryItem]:
    errors = np.nan_to_num(measures.errors[..., 0], nan=-1, posinf=np.inf)
    readable = np.array([findings is not None for findings in found])[measures.image]
    worst = np.where(readable, errors.max(axis=1), -1)
    for index in np.argsort(-worst, kind="stable")[:_MISSES]:
        number = measures.image[index]
        image, findings = images[number], found[number]
        if findings is None or worst[index] < 0:
            return
        labelled = image.points[index - np.searchsorted(measures.image, number)]
        answers = _nearest_answers(labelled, findings, len(image.points))
        thumbnail = Thumbnail.around(_pixels(image), np.array([labelled, answers]))
        thumbnail.lines(labelled, answers)
        thumbnail.dots(labelled, filled=False)
        thumbnail.dots(answers)
        off = f"is {worst[index]:.3f} units off" if np.isfinite(worst[index]) else "was not found"
        yield GalleryItem(image.name, f"{model.landmarks[errors[index].argmax()]} {off}", thumbnail.pixels)


def _nearest_answers(labelled: np.ndarray, findings: Findings, objects: int) -> np.ndarray:
    """For each labelled point, the nearest of the candidates that count as its first rank."""
    answers = np.full_like(labelled, np.nan)
    for landmark in np.flatnonzero(~np.isnan(labelled[:, 0])):
        first = findings.candidates[findings.candidates["landmark"] == landmark][:objects]
        if len(first):
            answers[landmark] = min(places(first), key=lambda place: math.dist(place, labelled[landmark]))
    return answers


def _false_alarms(
    images: Sequence[LabelledImage], found: Sequence[Findings | None], measures: Measures
) -> Iterator[GalleryItem]:
    for number in np.flatnonzero(measures.false_alarms)[:_FALSE_ALARMS]:
        image, findings = images[number], found[number]
        assert findings
        thumbnail = Thumbnail.whole(_pixels(image))
        for points in image.points:
            thumbnail.dots(points, filled=False)
        for reported in findings.objects["object"]:
            thumbnail.dots(object_points(findings, reported, image.points.shape[1]))
        yield GalleryItem(
            image.name, f"{len(findings.objects)} reported, {len(image.points)} labelled", thumbnail.pixels
        )


def _maps(model: Model, image: LabelledImage) -> Iterator[tuple[str, list[GalleryItem]]]:
    maps, frame = model.evidence_maps(read_image(image.location)), _pixels(image)
    plain = Thumbnail.around(frame, image.points, _MAP_SIZE, context=4)
    for landmark, name in enumerate(model.landmarks[:_MAPPED_LANDMARKS]):
        score, confidence = (
            _on_thumbnail(values[landmark], maps.x, maps.y, plain) for values in (maps.score, maps.confidence)
        )
        pictures = {"Labels": plain.pixels.copy(), "Score: bright is high": _heat(score)}
        for title, least in _REGIONS.items():
            pictures[title] = _highlighted(plain.pixels, confidence >= least)
        for pixels in pictures.values():
            for points in image.points:
                only = np.where(np.arange(len(points))[:, None] == landmark, points, np.nan)
                Thumbnail(pixels, plain.zoom, plain.shift).dots(only, filled=False)
        details = {"Labels": image.name}
        yield name, [GalleryItem(title, details.get(title, ""), pixels) for title, pixels in pictures.items()]


def _on_thumbnail(values: np.ndarray, x: np.ndarray, y: np.ndarray, thumbnail: Thumbnail) -> np.ndarray:
    """A map over frame positions x and y, at each of the thumbnail's pixels; NaN outside the map."""
    height, width = thumbnail.pixels.shape[:2]
    columns, rows = (
        np.interp((np.arange(count) - shift) / thumbnail.zoom, grid, np.arange(len(grid)), np.nan, np.nan)
        for count, shift, grid in ((width, thumbnail.shift[0], x), (height, thumbnail.shift[1], y))
    )
    nearest = values[np.ix_(*(np.nan_to_num(axis).round().astype(int) for axis in (rows, columns)))]
    return np.where(np.isnan(rows[:, None] + columns), np.nan, nearest)


def _heat(score: np.ndarray) -> np.ndarray:
    """The top fifth of the scores spans the colours."""
    finite = score[np.isfinite(score)]
    low, high = np.percentile(finite, (80, 100)) if finite.size else (0, 1)
    level = np.nan_to_num(np.clip((score - low) / max(high - low, 1e-9), 0, 1))
    return cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1].copy()


def _highlighted(pixels: np.ndarray, region: np.ndarray) -> np.ndarray:
    return np.where(region[..., None], pixels // 3 + np.array([170, 150, 0], np.uint8), pixels // 2)


def _pixels(image: LabelledImage) -> np.ndarray:
    return read_image(image.location, colour=True)
