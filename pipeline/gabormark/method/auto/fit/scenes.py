"""The pictures in which training looks for hard negatives: places that the search wrongly likes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from gabormark.method.auto.fit import clutter
from gabormark.method.auto.fit.batches import ImageBatch, TrainingImage
from gabormark.method.auto.fit.collage import collage, material
from gabormark.method.auto.fit.degradation import degraded, shrunk_part
from gabormark.method.auto.layout import Layout
from gabormark.method.auto.screen import DetectionWindow
from gabormark.method.auto.suppression import lies_on
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.models.workspace import ReadGrey
from gabormark.method.shapes.geometry import SIZE_STEP

_MOST_FRAMES = 240
_FEWEST_SCENES = 160  # with few frames, each is searched in more ways
_CLUTTER_FRAMES = 40
_COLLAGES = 400
_MOST_PIXELS = 500_000
_PART_SIDE = 360  # pixels
_PART_SIZES = 5  # that are searched, from the smallest
_CLEARANCE = 0.12  # radii around an object's landmarks
_CLEAR_OF_DOUBT = 1.5  # radii from a label that cannot be trusted


@dataclass(frozen=True, eq=False)
class Scene:
    """A pyramid and how to search it. Clutter has no `frame`. In a `turned` scene no object is upright.

    A `doubtful` one might show an object that has no label. An `unchanged` one is a frame as it came.
    """

    pyramid: Pyramid
    window: DetectionWindow
    frame: TrainingImage | None
    doubtful: bool
    turned: bool = False
    unchanged: bool = False

    def is_negative(self, centres: np.ndarray, poses: np.ndarray, tolerance: float) -> np.ndarray:
        """Which poses are more than `tolerance` radii from every labelled object's.

        Those that lie on an object in a turned scene are not, for it may look the same upside down.
        """
        if self.frame is None:
            return np.ones(len(centres), bool)
        frame = self.frame
        shifts = abs(centres[:, None] - frame.centres) / abs(frame.poses)
        ratios = poses[:, None] / frame.poses
        distances = np.hypot(shifts, abs(np.log(abs(ratios) if self.turned else ratios)))
        return np.where(frame.trusted, distances > tolerance, shifts > _CLEAR_OF_DOUBT).all(axis=1)

    def is_wrong(self, layout: Layout, shapes: np.ndarray, tolerance: float) -> np.ndarray:
        """The same for refined shapes, (N, points), whose landmarks tell more than their poses."""
        if self.frame is None or self.turned:
            return self.is_negative(*layout.fit(shapes), tolerance)
        return self.frame.distances(shapes[:, : layout.landmarks]).min(axis=1, initial=np.inf) > tolerance

    def is_clear(self, layout: Layout, shapes: np.ndarray) -> np.ndarray:
        """Which shapes, (N, points), neither lie on a labelled object nor hold one."""
        if self.frame is None:
            return np.ones(len(shapes), bool)
        frame, (centres, poses) = self.frame, layout.fit(shapes)
        on_it = lies_on(centres, frame.shapes, frame.poses, _CLEARANCE)
        holds_it = lies_on(frame.centres, shapes[:, : layout.landmarks], poses, _CLEARANCE).T
        in_doubt = ~frame.trusted & (
            abs(centres[:, None] - frame.centres) < _CLEAR_OF_DOUBT * abs(frame.poses)
        )
        return ~(on_it | holds_it | in_doubt).any(axis=1)


@dataclass(frozen=True, eq=False)
class SceneBatch:
    """Each of the `frames` is searched as it is, and in so many `variants`."""

    number: int
    fold: int
    frames: list[TrainingImage]
    variants: int
    clutter: int
    collages: int
    reversed_share: float

    @property
    def count(self) -> int:
        return len(self.frames) * (1 + self.variants) + self.clutter

    def first_few(self) -> SceneBatch:
        return replace(self, frames=self.frames[:4], clutter=1)

    def scenes(
        self,
        window: DetectionWindow,
        read_grey: ReadGrey,
        random: np.random.Generator,
        *,
        thorough: bool = False,
    ) -> Iterator[Scene]:
        """A `thorough` search of a frame takes in smaller sizes too, as far as `_MOST_PIXELS` allows, and
        goes on to the `collages`.
        """
        materials = []
        for frame in self.frames:
            pyramid, own = Pyramid.of(read_grey(frame.location)), window
            if thorough:
                step = max(1.0, pyramid.levels[0].size / _MOST_PIXELS) ** 0.5
                own = window.covering(min(step * window.radius, window.radii[0]), window.radii[1])
                materials.append(material(pyramid.levels[0], frame, _typical_radius(window), random))
            yield (whole := Scene(pyramid, own, frame, frame.has_objects, unchanged=True))
            for variant in range(self.variants):
                if variant % 2 and not window.all_round:
                    yield _turned(whole, random)
                else:
                    yield degraded_part(pyramid, frame, window, random, self.reversed_share)
        for _ in range(self.clutter):
            yield clutter_scene(window, random)
        for _ in range(self.collages if materials else 0):
            yield _made_up(collage(materials, random), window, doubtful=True)


def degraded_part(
    pyramid: Pyramid,
    frame: TrainingImage,
    window: DetectionWindow,
    random: np.random.Generator,
    reversed_share: float,
    around: complex | None = None,
    radius: float | None = None,
) -> Scene:
    """Part of a frame as a poor camera would show it, searched at the smallest sizes.

    It is shrunk so that an object of `radius`, by default a typical one, is at one of those sizes or larger.
    """
    sizes = window.radius * SIZE_STEP ** (np.arange(_PART_SIZES) + 0.5)
    typical = _typical_radius(window) if radius is None else radius
    steps = np.log(np.maximum(typical / sizes[[-1, 0]], 1))
    step = float(np.exp(random.uniform(0 if radius is None else steps[0], steps[1])))
    grey, corner = shrunk_part(pyramid, step, _PART_SIDE, random, around)
    grey = degraded(~grey if random.random() < reversed_share else grey, sizes[2], random)
    return Scene(Pyramid.of(grey), window.at_sizes(sizes), frame.moved(corner, step), frame.has_objects)


def _typical_radius(window: DetectionWindow) -> float:
    return float(np.sqrt(np.prod(window.radii)))


def _turned(scene: Scene, random: np.random.Generator) -> Scene:
    poses = (
        np.unique(abs(scene.window.poses).round(3))
        * 1j ** random.integers(1, 4)
        * SIZE_STEP ** (random.integers(3) / 3)
    )
    return Scene(scene.pyramid, replace(scene.window, poses=poses), scene.frame, doubtful=False, turned=True)


def clutter_scene(window: DetectionWindow, random: np.random.Generator) -> Scene:
    return _made_up(clutter.clutter(random), window, doubtful=False)


def _made_up(grey: np.ndarray, window: DetectionWindow, *, doubtful: bool) -> Scene:
    poses = clutter.RADIUS * SIZE_STEP ** np.arange(-2, 3) + 0j
    return Scene(Pyramid.of(grey), replace(window, poses=poses, all_round=False), None, doubtful)


def scene_batches(
    batches: Sequence[ImageBatch], effort: float, reversed_share: float, random: np.random.Generator
) -> list[SceneBatch]:
    """A seeded sample of the frames, in one or two batches a fold."""
    folds = batches[-1].fold + 1
    parts = 2 * folds if folds < 8 else folds
    chosen = []
    for fold in range(folds):
        frames = [frame for batch in batches if batch.fold == fold for frame in batch.frames]
        order = random.permutation(len(frames))[: ceil(effort * _MOST_FRAMES / folds)]
        chosen += [
            (fold, [frames[index] for index in part])
            for part in np.array_split(np.sort(order), parts // folds)
        ]
    variants = int(np.clip(2 * effort * _FEWEST_SCENES // sum(len(frames) for _, frames in chosen), 2, 10))
    cluttered, collages = (ceil(effort * count / parts) for count in (_CLUTTER_FRAMES, _COLLAGES))
    return [
        SceneBatch(number, fold, frames, variants, cluttered, collages, reversed_share)
        for number, (fold, frames) in enumerate(chosen)
    ]
