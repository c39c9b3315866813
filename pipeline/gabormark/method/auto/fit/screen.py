"""The screen's template: first from random places, and then from the peaks that it wrongly likes."""

from collections.abc import Sequence
from math import ceil, log

import numpy as np

from gabormark.method.auto.fit.augmentation import Augmented, complex_noise
from gabormark.method.auto.fit.crops import read_crops
from gabormark.method.auto.fit.logistic import Examples, fit_logistic
from gabormark.method.auto.fit.scenes import Scene, SceneBatch
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.screen import DetectionWindow, Screen
from gabormark.method.gabor import dense
from gabormark.method.gabor.dense import CELL
from gabormark.method.models.workspace import ReadGrey, Shelf, Workspace
from gabormark.method.shapes.alignment import as_points
from gabormark.method.shapes.geometry import SIZE_STEP

_AREA = 330.0  # pixels that the object covers on a sheet
_CONTEXT = 1.3  # cells around it
_NEGATIVES = 3000  # in each round
_ROUNDS = 2
_TOLERANCE = 0.5
_PENALTY = 0.02
_BELOW_THRESHOLD = 0.2  # of the objects: the more degraded, which pass only among the best peaks


def screen_window(places: np.ndarray, poses: np.ndarray, contrast_floor: float) -> DetectionWindow:
    """`places` cover the object. Every object gets about as many cells, whatever its proportions."""
    spreads = np.linalg.eigvalsh(np.cov(places.real, places.imag))
    radius = float(np.sqrt(_AREA / (12 * np.sqrt(spreads.prod()))))
    covered = places * radius / CELL
    steps = np.arange(-40, 41)
    grid = (steps + 1j * steps[:, None]).ravel()
    grid = grid[abs(grid) < abs(covered).max() + _CONTEXT]
    cells = grid[abs(grid[:, None] - covered).min(axis=1) <= _CONTEXT]
    reach = -covered.real.min(), -covered.imag.min(), covered.real.max(), covered.imag.max()
    left, top, right, bottom = (0.7 * float(side) for side in reach)
    angles = np.degrees(np.angle(poses)).round(3)
    all_round = angles.max() == 180
    drawn = poses[(angles >= -30) & (angles < 60)] if all_round else poses
    return DetectionWindow(
        radius,
        as_points(cells).astype(int),
        (left, top, right, bottom),
        drawn,
        bool(all_round),
        contrast_floor,
    )


def fit_screens(
    window: DetectionWindow,
    layout: Layout,
    views: Sequence[Augmented],
    scenes: Sequence[SceneBatch],
    effort: float,
    seed: int,
    workspace: Workspace,
) -> list[Screen]:
    """A screen without each fold, and last, one of all the data."""
    negatives, folds = int(effort * _NEGATIVES), scenes[-1].fold + 1
    parts = list(
        workspace.map(_positives, views, window, layout, seed, workspace.shelf, description="Screening")
    )
    screens = [Screen(window, np.zeros(parts[0].features.shape[1], np.float32), 0.0)] * (folds + 1)
    for number in range(_ROUNDS + 1):
        jobs = [(batch if number else batch.first_few(), screens[-1]) for batch in scenes]
        mining = negatives // len(jobs), [seed, number], workspace.read_grey
        parts += workspace.map(_negatives, jobs, *mining, description="Screening")
        samples = Examples.joined(parts)
        templates = fit_logistic(samples, folds, _PENALTY)
        threshold = float(np.quantile(samples.held_out(templates)[samples.positive], _BELOW_THRESHOLD))
        screens = [Screen(window, template, threshold) for template in templates]
    return screens


def _positives(
    views: Augmented, window: DetectionWindow, layout: Layout, seed: int, shelf: Shelf
) -> Examples:
    """Each object as the nearest cell, size and angle of a search might show it."""
    random, count = np.random.default_rng([seed, views.batch]), len(views.truth)
    reach = abs(window.cells).max(axis=0) + 2
    width, height = (2 * reach + 1) * CELL
    centres, poses = layout.fit(views.truth)
    steps = poses / window.radius * np.exp(complex_noise(random, count, log(SIZE_STEP) / 3.5 + 0.1j))
    corners = centres - steps * CELL * (complex(*reach) + random.uniform(-0.5, 0.5, (count, 2)) @ [1, 1j])
    tiles = np.empty((count, height, width), np.uint8)
    views.into(read_crops(shelf, views.batch)).draw(np.column_stack([corners, steps, 1j * steps]), tiles)
    channels = dense.channels(tiles.reshape(-1, width), window.contrast_floor)
    cells = np.arange(count) * (width * height // CELL**2) + reach @ [1, width // CELL]
    return Examples.of(_features(window, channels, cells), True, views.fold)


def _negatives(job: tuple[SceneBatch, Screen], count: int, seed: list[int], read_grey: ReadGrey) -> Examples:
    batch, screen = job
    random = np.random.default_rng([*seed, batch.number])
    each = ceil(2 * count / batch.count)
    found = [
        _hard_negatives(scene, screen, each, random)
        for scene in batch.scenes(screen.window, read_grey, random)
    ]
    scores, features, doubtful = map(np.concatenate, zip(*found, strict=True))
    worst = np.argsort(-scores, kind="stable")[:count]
    return Examples.of(features[worst], False, batch.fold, doubtful[worst])


def _hard_negatives(
    scene: Scene, screen: Screen, count: int, random: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """The best wrong peaks. Before there is a template, every place is one, and chance decides."""
    scores, features = np.empty(0), np.empty((0, len(screen.template)), np.float32)
    screen = screen.through(scene.window)
    for sheet, channels in scene.window.scan(scene.pyramid):
        cells, own, centres, steps = screen.peaks(sheet, channels)
        own = own + random.uniform(0, 1e-3, len(own))
        best = np.argsort(-own)[: 2 * count + 20]
        best = best[scene.is_negative(centres[best], steps[best] * screen.window.radius, _TOLERANCE)][:count]
        scores = np.concatenate([scores, own[best]])
        features = np.concatenate([features, _features(scene.window, channels, cells[best])])
        kept = np.argsort(-scores)[:count]
        scores, features = scores[kept], features[kept]
    return scores, features, np.full(len(scores), scene.doubtful)


def _features(window: DetectionWindow, channels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    offsets, signs = window.offsets(*channels.shape[1:])
    turns, cells = np.divmod(cells, channels[0].size)
    values = channels.take(cells[:, None] + offsets[turns]) * signs[turns]
    return np.pad(values, ((0, 0), (0, 1)), constant_values=1)
