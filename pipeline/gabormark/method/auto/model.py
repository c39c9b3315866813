"""The `auto` preset's model: it searches a frame for each look, and turns what it finds into rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil, log

import numpy as np

from gabormark.method.auto.appearance import Visibility, unit_jets
from gabormark.method.auto.chirality import doubled, folded, in_mirrored_half, reflected
from gabormark.method.auto.detections import Detections
from gabormark.method.auto.detector import Constellations, Detector
from gabormark.method.auto.ranking import ranked
from gabormark.method.auto.screen import Box, Proposals, Screens
from gabormark.method.auto.suppression import Rivalry, lies_on
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View
from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.models.model import EvidenceMaps, Model
from gabormark.method.shapes.geometry import SIZE_STEP, SMALLEST_RADIUS

type Sizes = tuple[float, float]  # the least and the greatest length of an object, in pixels

_SPARE_SHAPES = 2  # beyond K, since some of their points fall outside the frame
_LEAST = 1e-12
_CERTAIN = 0.99
_SURE = 0.9  # the probability of an object that widens the sizes searched
_MAP_PLACES = 300_000


@dataclass(frozen=True)
class Calibration:
    """A constellation's probability is the logistic of slope · score + intercept. From `threshold` up, it
    is an object.
    """

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh((self.slope * scores + self.intercept) / 2)

    def score_of(self, probability: float) -> float:
        probability = min(max(probability, _LEAST), 1 - _LEAST)
        return (log(probability / (1 - probability)) - self.intercept) / self.slope


@dataclass(frozen=True, eq=False)
class Look:
    """One way in which the object appears, such as a plate of one line, or of two."""

    detector: Detector
    confidences: tuple[Confidence, ...]
    visibility: Visibility

    @property
    def shape(self) -> np.ndarray:
        """Its mean landmarks, (landmarks,), of unit radius."""
        return self.detector.layout.mean[: self.detector.layout.landmarks]

    def radius_of(self, length: float) -> float:
        return max(length / self.detector.layout.length, SMALLEST_RADIUS)

    def sized(self, least: float, greatest: float, step: float) -> Look:
        """For these lengths, on a ladder of sizes that has a sheet of this `step`."""
        screen = self.detector.screen
        rung = screen.window.at_sizes(np.array([step * screen.window.radius]))
        screen = screen.through(rung.covering(self.radius_of(least), self.radius_of(greatest)))
        return replace(self, detector=replace(self.detector, screen=screen))


@dataclass(frozen=True, eq=False)
class PreparedFrame:
    """A frame whose pyramid is built once, when it is first needed."""

    grey: np.ndarray
    two_handed: bool

    @cached_property
    def view(self) -> View:
        return View(Pyramid.of(doubled(self.grey) if self.two_handed else self.grey))


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoModel(Model):
    """`radius` is the landmarks' root-mean-square radius at scale 1, in pixels.

    It searches `sizes`, which at first are about those labelled. `all_sizes` are those that it can find.
    """

    radius: float
    looks: tuple[Look, ...]
    calibration: Calibration
    wider_sizes: Sizes | None = None  # None if the settings fixed the sizes
    rivalry: Rivalry = field(default_factory=Rivalry)

    @property
    def bank(self) -> Bank:
        stencil = self.looks[0].detector.appearance.stencil
        finest, second = stencil.wavelengths[:2]
        highest = min(1 / (finest * self.radius), 0.5)
        layout = highest, len(stencil.wavelengths), stencil.orientations, second / finest
        return Bank(*layout, gamma=stencil.bandwidth, eta=stencil.bandwidth)

    @property
    def lone_size(self) -> float:
        return 2 * self.radius

    @property
    def sizes(self) -> Sizes:
        lengths = [
            radius * look.detector.layout.length
            for look in self.looks
            for radius in look.detector.screen.window.radii
        ]
        return min(lengths), max(lengths)

    @property
    def all_sizes(self) -> Sizes:
        return self.wider_sizes or self.sizes

    @cached_property
    def at_all_sizes(self) -> AutoModel:
        return self.sized(*self.all_sizes)

    def sized(self, least: float, greatest: float) -> AutoModel:
        """The same model, searching for objects of these lengths in pixels."""
        if (least, greatest) == self.sizes:
            return self
        # The finest step decides the cost, so the looks' common ladder starts where the least size needs it.
        step = min(look.radius_of(least) / look.detector.screen.window.radius for look in self.looks)
        looks = tuple(look.sized(least, greatest, step * SIZE_STEP**0.5) for look in self.looks)
        return replace(self, looks=looks, wider_sizes=self.all_sizes)

    def sizes_for(self, greys: Iterable[np.ndarray]) -> Sizes:
        """The sizes that the sure objects in these frames need."""
        lengths = [np.empty(0)]
        for grey in greys if self.sizes != self.all_sizes else ():
            found = self.at_all_sizes.search(self.prepare(grey), least_probability=_SURE)
            lengths.append(self.lengths(found[found.probabilities >= _SURE]))
        return self.sizes_needed(np.concatenate(lengths))

    def sizes_needed(self, lengths: np.ndarray) -> Sizes:
        """`sizes`, widened to either end of `all_sizes` if one of these lengths lies out that way."""
        (least, greatest), (smallest, largest) = self.sizes, self.all_sizes
        has_smaller, has_larger = (lengths < least).any(), (lengths > greatest).any()
        return smallest if has_smaller else least, largest if has_larger else greatest

    def lengths(self, found: Detections) -> np.ndarray:
        """In pixels, (N,)."""
        return abs(found.poses) * np.array([look.detector.layout.length for look in self.looks])[found.looks]

    def find(self, grey: np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        frame = self.prepare(grey)
        found = self.search(frame, fewest=1, total=top_k + _SPARE_SHAPES)
        objects = int(np.count_nonzero(found.probabilities >= self.calibration.threshold))
        return self.findings(frame, found, objects=objects, top_k=top_k, min_confidence=min_confidence)

    def prepare(self, grey: np.ndarray) -> PreparedFrame:
        return PreparedFrame(grey, self.two_handed)

    def search(
        self,
        frame: PreparedFrame,
        boxes: Sequence[Box] | None = None,
        *,
        least_probability: float | None = None,
        fewest: int = 0,
        total: int = 0,
    ) -> Detections:
        """Each object once, best first, in the whole frame or in some boxes of it.

        They include all that reach `least_probability`, by default the model's threshold, and the `fewest`
        best in any case. Shapes that the search gave up on make the number up to `total`.
        """
        width = frame.grey.shape[1]
        if boxes is not None and self.two_handed:
            boxes = [*boxes, *((2 * width - x1, y0, 2 * width - x0, y1) for x0, y0, x1, y1 in boxes)]
        least = self.calibration.threshold if least_probability is None else least_probability
        least_score, sure_score = map(self.calibration.score_of, (least, _CERTAIN))
        proposed = {
            look: own for look, own in enumerate(self._screens(frame.view.pyramid, boxes)) if len(own.scores)
        }
        searched: dict[int, Constellations] = {}
        for look in sorted(proposed, key=lambda look: -proposed[look].scores[0]):
            # The likeliest look goes first, and the others leave alone what it is certain of.
            proposals = proposed[look]
            for scores, points, poses in searched.values():
                taken = lies_on(proposals.centres, points[scores > sure_score], poses[scores > sure_score])
                proposals = Proposals(*(values[~taken.any(axis=1)] for values in proposals))
            wanted = (0, 0) if searched else (fewest, total)
            searched[look] = self.looks[look].detector(frame.view, proposals, least_score, *wanted)
        found = self._detections(searched, width)
        if len(searched) > 1 or (searched and self.two_handed):
            found = self.rivalry(found)
        return self._shadowed(found, int(np.count_nonzero(found.scores > least_score)))

    def follow(self, frame: PreparedFrame, points: np.ndarray) -> Detections:
        """A detection for each expected object, (N, landmarks) complex, in their order, with no search."""
        width = frame.grey.shape[1]
        hands = [points, reflected(points, width)] if self.two_handed else [points]
        shapes = np.array([look.shape for look in self.looks]).conj().T  # centred, so a product is a fit
        choices = np.hstack([abs(hand @ shapes) for hand in hands]).argmax(axis=1)
        mirrored, looks = np.divmod(choices, len(self.looks))
        points = np.where(mirrored[:, None], hands[-1], points)
        followed = {
            number: self.looks[number].detector.follow(frame.view, points[looks == number])
            for number in sorted(set(looks.tolist()))
        }
        return self._detections(followed, width)[looks.argsort(kind="stable").argsort()]

    def findings(
        self,
        frame: PreparedFrame,
        found: Detections,
        *,
        objects: int,
        top_k: int = 5,
        min_confidence: float = 0.0,
    ) -> Findings:
        """The rows of a frame in which the first few of `found` are the `objects`."""
        if not len(found):
            return Findings(np.empty(0, CANDIDATE), np.empty(0, OBJECT))
        searched, inside = folded(found, frame.grey.shape[1]), _inside(found.points, frame.grey.shape)
        ratio, confidence = np.empty((2, *inside.shape), np.float32)
        visible, offered = inside.copy(), inside.copy()
        for number in set(found.looks.tolist()):
            look, (rows,) = self.looks[number], (found.looks == number).nonzero()
            points, poses = searched.points[rows], searched.poses[rows]
            likelihood, ratio[rows], has_contrast = look.detector.appearance(frame.view, points, poses)
            offered[rows] &= has_contrast
            confidence[rows] = np.array(
                [of(own) for of, own in zip(look.confidences, likelihood.T, strict=True)]
            ).T
            # The other shapes' points stand for themselves, and are not inferred.
            if leading := int(np.count_nonzero(rows < max(objects, 1))):
                visible[rows[:leading]] &= look.visibility(frame.view, points[:leading], poses[:leading])
        offered &= confidence >= min_confidence
        facts = {"ratio": ratio, "confidence": confidence, "visible": visible, "offered": offered}
        return ranked(found, objects, **facts, radius=self.radius, top_k=top_k)

    def evidence_maps(self, grey: np.ndarray) -> EvidenceMaps:
        """In the look and pose of the best constellation, and for the commoner hand alone."""
        frame = PreparedFrame(grey, two_handed=False)
        best = replace(self, two_handed=False).search(frame, fewest=1)
        look = self.looks[best.looks[0] if len(best) else 0]
        pose = np.append(best.poses, self.radius)[:1].astype(np.complex64)
        appearance = look.detector.appearance
        finest = abs(pose[0]) * appearance.stencil.wavelengths[0]
        stride = ceil(max(finest / 12, (grey.size / _MAP_PLACES) ** 0.5))
        x, y = (np.arange(0, side, stride, dtype=np.float32) for side in grey.shape[::-1])
        rows = [
            unit_jets(appearance.stencil, frame.view, (x + 1j * line)[None].astype(np.complex64), pose)[0][0]
            for line in y
        ]
        densities = appearance.scorer(np.concatenate(rows)).reshape(-1, len(y), len(x))
        confidence = [look.confidences[landmark](density) for landmark, density in enumerate(densities[:-1])]
        return EvidenceMaps(densities[:-1] - densities[-1], np.stack(confidence), x, y)

    @cached_property
    def _screens(self) -> Screens:
        return Screens(tuple(look.detector.screen for look in self.looks))

    def _shadowed(self, found: Detections, count: int) -> Detections:
        """Best first, once the first `count` have cast their shadows on each other."""
        if count < 2:
            return found
        scores = np.concatenate([self.rivalry.shadowed_scores(found[:count]), found.scores[count:]])
        found = replace(found, scores=scores, probabilities=self.calibration(scores))
        return found[np.argsort(-scores, kind="stable")]

    def _detections(self, by_look: dict[int, Constellations], width: int) -> Detections:
        parts = [
            Detections(
                points,
                poses,
                scores,
                self.calibration(scores),
                np.full(len(scores), look),
                in_mirrored_half(points, width) if self.two_handed else np.zeros(len(scores), bool),
            )
            for look, (scores, points, poses) in by_look.items()
        ]
        if not parts:
            return Detections.none(len(self.landmarks))
        return folded(Detections.joined(parts) if len(parts) > 1 else parts[0], width)


def _inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    offsets = points - complex(size[1] - 1, size[0] - 1) / 2
    return (abs(offsets.real) <= size[1] / 2) & (abs(offsets.imag) <= size[0] / 2)
