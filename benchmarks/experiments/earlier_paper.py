"""The earlier paper, on evidence extraction: Table 1, and the images with three correct evidences."""

import numpy as np

from benchmarks.experiments.curves import face_bank, train
from benchmarks.experiments.data import load, pose_factor
from gabormark.commands.training import read_grey
from gabormark.data.training.settings_file import read_settings
from gabormark.method.gabor.jets import Shifts, normalise
from gabormark.method.mixtures.classifier import Classifier
from gabormark.method.models.measure import places, unit_lengths
from gabormark.method.paper.fit.classes import Samples, assign_classes, fit_classes

BANK = face_bank(4, 4, 2, 4)
CLASSIFIERS = {"1-NN": "nearest_neighbour", "SCC": "subcluster"}
# Each column's greatest scale and angle of a test image, and the shifts that are searched.
COLUMNS = {
    "unchanged": (1, 0, Shifts()),
    "turned": (1, 45, Shifts()),
    "turned, with shifts": (1, 45, Shifts(rotations=(0, 1, 2, 3))),
    "scaled": (2, 0, Shifts()),
    "scaled, with a shift": (2, 0, Shifts(scales=(0, 1))),
}
POINT_SETS = 200
EVIDENCES = 3
TOLERANCE = 0.05  # the paper's 5 pixels


def classification_table(limit: int | None) -> dict[str, list[float]]:
    """Each classifier's share of labelled points that it puts in the right one of five classes."""
    data = load("faces_studio", limit)
    bank = read_settings({"bank": BANK}, preset="paper").bank.for_size(data.unit_length)
    classes = np.array(assign_classes(data.landmarks, merge=True))
    examples = _magnitudes(np.concatenate([data.jets(image, bank) for image in data.train]))
    owners = np.tile(classes, len(data.train))
    groups = np.repeat(np.unique([image.group for image in data.train], return_inverse=True)[1], len(classes))
    samples = [Samples(examples[:, None], groups)[owners == index] for index in np.unique(classes)]
    classifiers = {}
    for name, kind in CLASSIFIERS.items():
        fitted = fit_classes(samples, read_settings({"classifier": {"kind": kind}}, preset="paper"))
        classifiers[name] = Classifier(*zip(*fitted, strict=True))
    table: dict[str, list[float]] = {name: [] for name in CLASSIFIERS}
    for scale, angle, shifts in COLUMNS.values():
        random, wider = np.random.default_rng(0), shifts.bank_for(bank)
        poses = [pose_factor(random.uniform(1, scale), random.uniform(0, angle)) for _ in data.test]
        jets = np.concatenate(
            [data.jets(image, wider, pose) for image, pose in zip(data.test, poses, strict=True)]
        )
        for name, classifier in classifiers.items():
            scores = np.max(
                [classifier.scores(_magnitudes(shifts.apply(jets, *p))) for p in shifts.pairs], axis=0
            )
            table[name].append(float((scores.argmax(axis=0) == np.tile(classes, len(data.test))).mean()))
    return table


def point_sets_needed(features: str, limit: int | None) -> np.ndarray:
    """For each test image, the rank by which three landmarks have been hit; infinite if they never are."""
    data = load("faces_studio", limit)
    settings = {"bank": BANK, "features": features, "classifier": {"kind": "subcluster", "merge": True}}
    model = train(data, settings | {"jitter": {"scale": 0, "rotation": 0, "position": 0.25}})
    needed = []
    for image in data.test:
        found = model.find(read_grey(image.location), top_k=POINT_SETS).candidates
        errors = np.linalg.norm(places(found) - image.points[0, found["landmark"]], axis=1)
        hits = found[errors <= TOLERANCE * unit_lengths(image.points, data.unit)]
        first_hits = np.full(len(data.landmarks), np.inf)
        np.minimum.at(first_hits, hits["landmark"], hits["rank"])
        needed.append(np.sort(first_hits)[EVIDENCES - 1])
    return np.array(needed)


def _magnitudes(jets: np.ndarray) -> np.ndarray:
    return normalise(jets, 0, magnitude=True)[0]
