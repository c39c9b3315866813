"""Accuracy as objects get smaller: the same sets, shrunk for training and for measuring."""

import argparse
from dataclasses import replace

import cv2
import numpy as np

from benchmarks.common import print_table, use_one_core
from benchmarks.real_sets import HOLD_OUT_HELP, RealSet, real_sets
from gabormark.commands.training import read_grey
from gabormark.method.models.settings import Settings
from gabormark.method.models.workspace import LocalWorkspace
from gabormark.method.presets import fit_model
from gabormark.method.shapes.alignment import as_complex, mean_shape


def at_radius(data: RealSet, radius: float) -> list[str]:
    factor = radius / as_complex(mean_shape(data.labels.points)).std()

    def read(location: str) -> np.ndarray:
        return cv2.resize(read_grey(location), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)

    train, test = (
        [replace(image, points=(image.points + 0.5) * factor - 0.5) for image in images]
        for images in (data.train, data.test)
    )
    model, _ = fit_model(train, data.labels.landmarks, Settings(), LocalWorkspace(read))
    found = (model.find(read(image.location)) for image in test)
    measures = data.measure(found, [image.points for image in test])
    return [
        f"{100 * share:.1f}"
        for share in (measures.objects_found, measures.within(0.05), measures.within(0.1))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hold-out", action="store_true", help=HOLD_OUT_HELP)
    sets = real_sets(parser.parse_args().hold_out)
    use_one_core()
    rows = [
        [name, radius, *at_radius(sets[name], radius)]
        for name in ("plates", "faces_studio")
        for radius in (16, 8)
    ]
    print_table(["set", "median radius, px", "objects reported", "within 0.05", "within 0.10"], rows)


if __name__ == "__main__":
    main()
