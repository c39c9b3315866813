"""The `paper` preset's model: each landmark's best places by appearance alone (Algorithm 2)."""

from dataclasses import dataclass

import numpy as np

from gabormark.method.gabor.bank import Bank
from gabormark.method.gabor.cube import Cube
from gabormark.method.gabor.jets import Shifts
from gabormark.method.mixtures.classifier import Classifier
from gabormark.method.models.findings import CANDIDATE, NO_OBJECT, OBJECT, Findings
from gabormark.method.models.model import EvidenceMaps, Model
from gabormark.method.paper.evidence import ClassifiedFrame
from gabormark.method.paper.peaks import best_peaks, best_pixels, ranks


@dataclass(frozen=True, eq=False, kw_only=True)
class PaperModel(Model):
    """`standard_bank` made the training jets. `classes` gives each landmark's class in the classifier."""

    standard_bank: Bank
    shifts: Shifts
    classifier: Classifier
    classes: tuple[int, ...]

    @property
    def bank(self) -> Bank:
        return self.shifts.bank_for(self.standard_bank)

    def find(self, grey: np.ndarray, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        return self.find_in_cube(self.cube(grey), top_k=top_k, min_confidence=min_confidence)

    def find_in_cube(self, cube: Cube, *, top_k: int = 5, min_confidence: float = 0.0) -> Findings:
        evidence = self.evidence(cube)
        places = (best_peaks if self.settings.candidates == "peaks" else best_pixels)(evidence, top_k)
        found = self._candidates(evidence, places)
        confident = found["confidence"] >= min_confidence  # the rest are the garbage class
        by_landmark = [found[confident & (places["class"] == index)] for index in self.classes]
        candidates = np.concatenate(by_landmark)
        candidates["landmark"] = np.repeat(np.arange(len(by_landmark)), [len(rows) for rows in by_landmark])
        candidates["rank"] = ranks(candidates["landmark"])
        return Findings(candidates, np.empty(0, OBJECT))

    def evidence_maps(self, grey: np.ndarray) -> EvidenceMaps:
        evidence = self.evidence(self.cube(grey))
        scores, poses = evidence.maps()
        confidence = np.zeros_like(scores)
        for index, best in enumerate(poses):
            features, _ = evidence.posed_features(evidence.jets, best.ravel())
            confidence[index] = self.classifier.confidence(features, index).reshape(best.shape)
        confidence[scores == -np.inf] = 0
        classes = list(self.classes)
        return EvidenceMaps(scores[classes], confidence[classes], evidence.cube.x, evidence.cube.y)

    def evidence(self, cube: Cube) -> ClassifiedFrame:
        return ClassifiedFrame(cube, self.sampling, self.shifts, self.classifier, self.settings)

    def _candidates(self, evidence: ClassifiedFrame, places: np.ndarray) -> np.ndarray:
        found = np.zeros(len(places), CANDIDATE)
        if not len(places):
            return found
        for column in ("x", "y", "score"):
            found[column] = places[column]
        jets = evidence.interpolator.at(places["x"], places["y"])
        features, _ = evidence.posed_features(jets, places["pose"])
        for index in np.unique(places["class"]):
            chosen = places["class"] == index
            found["confidence"][chosen] = self.classifier.confidence(features[chosen], index)
        scales, rotations = np.array(self.shifts.pairs)[places["pose"]].T
        found["scale"] = self.standard_bank.spacing ** scales.astype(float)
        found["rotation"] = rotations * 180 / self.standard_bank.orientation_count
        found["object"], found["visible"] = NO_OBJECT, True
        return found
