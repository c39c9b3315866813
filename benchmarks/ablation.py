"""What each part of the default model gives: plates_mixed's model without it, at one rate of false alarms."""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.common import print_table, use_one_core
from benchmarks.real_sets import DIAGONAL, HOLD_OUT_HELP, RealSet
from gabormark.commands.training import read_grey
from gabormark.method.auto.fit import model as fitting
from gabormark.method.auto.fit.copies import Kind
from gabormark.method.auto.model import AutoModel
from gabormark.method.auto.network import Network
from gabormark.method.models.measure import MATCH_TOLERANCE
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.shapes import looks
from gabormark.method.shapes.alignment import as_complex

FALSE_ALARMS = 0.03  # a frame
Case = tuple[np.ndarray, np.ndarray]  # a frame, and its object's landmarks


def changed(model: AutoModel, **changes: object) -> AutoModel:
    return replace(
        model, looks=tuple(replace(look, detector=replace(look.detector, **changes)) for look in model.looks)
    )


def variants(data: RealSet) -> Iterator[tuple[str, AutoModel]]:
    def trained() -> AutoModel:
        return fitting.fit_auto(data.train, data.labels.landmarks, Settings(), LocalWorkspace(read_grey))[0]

    model = data.model()
    verifier, scoring = model.looks[0].detector.network, model.looks[0].detector.scoring
    first = Network(
        *(tuple(values[:1] for values in own) for own in (verifier.network.layers, verifier.network.biases))
    )
    yield "the whole model", model
    yield "without the network", changed(model, network=None)
    yield "with one network, not four", changed(model, network=replace(verifier, network=first))
    yield "with the mixtures in the score", changed(model, scoring=replace(scoring, ratio=0.1))
    with patch.object(looks, "_MOST_LOOKS", 1):
        yield "with one look", trained()
    with patch.dict(fitting._COPIES, {Kind.DEGRADED: 0, Kind.REVERSED: 0}):
        yield "without degraded copies", trained()
    with patch.dict(fitting._COPIES, {Kind.ERASED: 0}):
        yield "without erased copies", trained()


def from_a_poor_camera(data: RealSet) -> Iterator[Case]:
    """Each photo shrunk until its object is 32 to 70 px wide, blurred and compressed."""
    random = np.random.default_rng(0)
    for image in data.test:
        points = as_complex(image.points[0])
        shrink = random.uniform(32, 70) / np.ptp(points.real)
        grey = cv2.resize(read_grey(image.location), None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        grey = cv2.GaussianBlur(grey, (0, 0), random.uniform(0.3, 1.3))
        encoded = cv2.imencode(".webp", grey, [cv2.IMWRITE_WEBP_QUALITY, int(random.integers(10, 60))])[1]
        yield cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), points * shrink


def found_at_the_rate(model: AutoModel, cases: list[Case]) -> float:
    """The percent of objects that score above all but `FALSE_ALARMS` a frame."""
    right, wrong = [], []
    for grey, truth in cases:
        found = model.search(model.prepare(grey), least_probability=0.02)
        on_it = np.median(abs(found.points - truth), axis=1) < MATCH_TOLERANCE * abs(truth[2] - truth[0])
        right.append(found.scores[on_it].max(initial=-np.inf))
        wrong += found.scores[~on_it].tolist()
    return 100 * np.mean(right > np.sort(wrong)[::-1][int(FALSE_ALARMS * len(cases)) :].max(initial=-np.inf))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hold-out", action="store_true", help=HOLD_OUT_HELP)
    options = parser.parse_args()
    use_one_core()
    mixed, other = (RealSet(name, DIAGONAL, None, options.hold_out) for name in ("plates_mixed", "plates"))
    plain = [(read_grey(image.location), as_complex(image.points[0])) for image in mixed.test]
    poor = [list(from_a_poor_camera(data)) for data in (mixed, other)]
    rows = [
        [
            name,
            *(
                f"{found_at_the_rate(*each):.1f}"
                for each in ((model, plain), *((model.at_all_sizes, own) for own in poor))
            ),
        ]
        for name, model in variants(mixed)
    ]
    print_table(["model", "plates_mixed", "from a poor camera", "plates, from a poor camera"], rows)


if __name__ == "__main__":
    main()
