"""Ilonen et al.: correct landmarks against rank, for a bank and a few settings."""

from collections.abc import Callable
from math import sqrt
from typing import Any

import numpy as np

from benchmarks.experiments.data import PAPERS_EYE_DISTANCE, Data, load, pose_factor, warp
from gabormark.commands.training import read_grey
from gabormark.data.training.settings_file import read_settings
from gabormark.method.models.findings import Findings
from gabormark.method.models.measure import TOLERANCES, measure
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.paper.fit.model import fit_paper
from gabormark.method.paper.model import PaperModel

RANKS = 10


def face_bank(frequencies: int, orientations: int, spacing: float, wavelength: float) -> dict[str, Any]:
    return {
        "frequencies": frequencies,
        "orientations": orientations,
        "spacing": spacing,
        "finest_wavelength": wavelength / PAPERS_EYE_DISTANCE,
    }


OLD, TUNED, BANCA = face_bank(3, 4, sqrt(2), 30), face_bank(4, 6, sqrt(3), 40), face_bank(3, 6, sqrt(3), 25)


def train(data: Data, settings: dict[str, Any]) -> PaperModel:
    """As in the papers: pixels are ranked, sizes are in units, and no shift is searched unasked."""
    as_published = {"candidates": "pixels", "object_size": data.unit_length, "rotation": 0, "scale": (1, 1)}
    chosen = read_settings(as_published | settings, preset="paper", folds=0)
    return fit_paper(data.train, data.landmarks, chosen, LocalWorkspace(read_grey))[0]


def curve(data: Data, find: Callable[[np.ndarray], Findings], *, turned: bool = False) -> np.ndarray:
    """The mean number of correct landmarks in a test image: (tolerances, ranks)."""
    random, truth, found = np.random.default_rng(0), [], []
    for image in data.test:
        if turned:
            grey, points = warp(image, pose_factor(random.uniform(1, sqrt(2)), random.uniform(-45, 45)))
        else:
            grey, points = read_grey(image.location), image.points[0]
        truth.append(points[None])
        found.append(find(grey))
    measures = measure(truth, found, data.unit, ranks=RANKS)
    shares = [[measures.within(tolerance, rank + 1) for rank in range(RANKS)] for tolerance in TOLERANCES]
    return len(data.landmarks) * np.array(shares)


def gabor_curve(name: str, settings: dict[str, Any], turned: bool, limit: int | None) -> np.ndarray:
    data = load(name, limit)
    model = train(data, settings)
    return curve(data, lambda grey: model.find(grey, top_k=RANKS), turned=turned)


def eye_corner_responses(limit: int | None) -> np.ndarray:
    """The normalised responses of the one filter that best parts the outer eye corners: (2, images)."""
    data = load("faces_studio", limit)
    bank = read_settings({"bank": TUNED}, preset="paper").bank.for_size(data.unit_length)
    corners = [data.landmarks.index(f"{side}_eye_outer") for side in ("left", "right")]
    jets = np.stack([data.jets(image, bank)[corners] for image in data.train], axis=1)
    jets = jets.reshape(2, len(data.train), -1)
    jets /= np.linalg.norm(jets, axis=2, keepdims=True)
    left, right = jets
    return jets[
        ..., (abs(left.mean(axis=0) - right.mean(axis=0)) ** 2 / jets.var(axis=1).sum(axis=0)).argmax()
    ]
