"""The `auto` preset's model: constellations become objects, and their points candidates."""

from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np

from gabormark.method.auto.appearance import Visibility, unit_jets
from gabormark.method.auto.chirality import doubled, folded, without_twins
from gabormark.method.auto.detector import Detector
from gabormark.method.auto.ranking import ranked
from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.pyramid import Pyramid
from gabormark.method.gabor.view import View
from gabormark.method.mixtures.confidence import Confidence
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.models.model import EvidenceMaps, Model

_SPARE_SHAPES = 2  # beyond K, since some of their points fall outside the frame
_MAP_PLACES = 300_000


@dataclass(frozen=True)
class Calibration:
    """A constellation's probability is the logistic of slope · score + intercept. From `threshold` up, it
    is an object.
    """

    slope: float
    intercept: float
    threshold: float

    @cached_property
    def least_score(self) -> float:
        return (float(np.log(self.threshold / (1 - self.threshold))) - self.intercept) / self.slope

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return 0.5 + 0.5 * np.tanh((self.slope * scores + self.intercept) / 2)

    def objects(self, scores: np.ndarray) -> np.ndarray:
        """The probabilities of those that are objects."""
        return self(scores[scores >= self.least_score])


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoModel(Model):
    """`radius` is the landmarks' root-mean-square radius at scale 1, in pixels."""

    radius: float
    detector: Detector
    confidences: tuple[Confidence, ...]
    visibility: Visibility
    calibration: Calibration
    twins_apart: float = 0.6  # radii between the centres of one object, as it is found in either hand

    @property
    def bank(self) -> Bank:
        stencil = self.detector.appearance.stencil
        finest, second = stencil.wavelengths[:2]
        highest = min(1 / (finest * self.radius), 0.5)
        layout = highest, len(stencil.wavelengths), stencil.orientations, second / finest
        return Bank(*layout, gamma=stencil.bandwidth, eta=stencil.bandwidth)

    @property
    def lone_size(self) -> float:
        return 2 * self.radius

    def find(self, grey: np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        pyramid, width = Pyramid.of(doubled(grey) if self.two_handed else grey), grey.shape[1]
        searched = found = self.detector(pyramid, self.calibration.least_score, total=top_k + _SPARE_SHAPES)
        if not len(found.points):
            return Findings(np.empty(0, CANDIDATE), np.empty(0, OBJECT))
        if self.two_handed:
            searched = without_twins(searched, width, self.twins_apart)
            found = folded(searched, width)
        probabilities, inside = self.calibration.objects(found.scores), _inside(found.points, grey.shape)
        confidence = np.empty_like(found.likelihood)
        for landmark, confidence_of in enumerate(self.confidences):
            confidence[:, landmark] = confidence_of(found.likelihood[:, landmark])
        # The other shapes' points stand for themselves, and are not inferred.
        visible, leading = inside.copy(), slice(max(len(probabilities), 1))
        visible[leading] &= self.visibility(View(pyramid), searched.points[leading], searched.poses[leading])
        return ranked(
            found,
            probabilities,
            confidence=confidence,
            visible=visible,
            offered=inside & found.has_contrast & (confidence >= min_confidence),
            radius=self.radius,
            top_k=top_k,
        )

    def evidence_maps(self, grey: np.ndarray) -> EvidenceMaps:
        """In the pose of the best constellation, and for the commoner hand alone."""
        pyramid = Pyramid.of(grey)
        pose = np.append(self.detector(pyramid, np.inf).poses, self.radius)[:1].astype(np.complex64)
        finest = abs(pose[0]) * self.detector.appearance.stencil.wavelengths[0]
        stride = ceil(max(finest / 12, (grey.size / _MAP_PLACES) ** 0.5))
        x, y = (np.arange(0, side, stride, dtype=np.float32) for side in grey.shape[::-1])
        view, stencil = View(pyramid), self.detector.appearance.stencil
        rows = [
            unit_jets(stencil, view, (x + 1j * line)[None].astype(np.complex64), pose)[0][0] for line in y
        ]
        densities = self.detector.appearance.scorer(np.concatenate(rows)).reshape(-1, len(y), len(x))
        confidence = [self.confidences[landmark](density) for landmark, density in enumerate(densities[:-1])]
        return EvidenceMaps(densities[:-1] - densities[-1], np.stack(confidence), x, y)


def _inside(points: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    offsets = points - complex(size[1] - 1, size[0] - 1) / 2
    return (abs(offsets.real) <= size[1] / 2) & (abs(offsets.imag) <= size[0] / 2)
