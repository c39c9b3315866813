"""Each experiment of Ilonen et al. as named runs: a function that gives a curve, and its arguments."""

from typing import Any

from benchmarks.experiments.curves import BANCA, OLD, TUNED, gabor_curve
from benchmarks.experiments.other_features import BinaryPatterns, Steerable, other_curve

Run = tuple[Any, ...]

# For each ranking, the bank that cross-validated best on the plates' training split.
PLATES_BY_LIKELIHOOD = {"frequencies": 5, "orientations": 8, "finest_wavelength": 0.18}
PLATES_BY_RATIO = {"frequencies": 5, "finest_wavelength": 0.09}


def _run(bank: dict[str, Any], data: str = "faces_studio", *, turned: bool = False, **settings: Any) -> Run:
    return gabor_curve, data, {"bank": bank, **settings}, turned


def _both_banks(suffix: str = "", **settings: Any) -> dict[str, Run]:
    return {f"old{suffix}": _run(OLD, **settings), f"tuned{suffix}": _run(TUNED, **settings)}


def _one_step(bank: dict[str, Any]) -> dict[str, Any]:
    return {"scale": (1, bank["spacing"]), "rotation": 180 / bank["orientations"]}


EXPERIMENTS: dict[str, dict[str, Run]] = {
    "banks": _both_banks() | {"tuned, distinct peaks": _run(TUNED, candidates="peaks")},
    "features": {
        "Gabor, tuned": _run(TUNED),
        "local binary patterns": (other_curve, BinaryPatterns()),
        "steerable filters": (other_curve, Steerable()),
    },
    "magnitude": _both_banks(", complex") | _both_banks(", magnitude", features="magnitude"),
    "posterior": _both_banks(", likelihood") | _both_banks(", posterior", ranking="posterior"),
    "turned": _both_banks(", no shifts", turned=True)
    | {
        "old, shifts": _run(OLD, turned=True, **_one_step(OLD)),
        "tuned, shifts": _run(TUNED, turned=True, **_one_step(TUNED)),
    },
    "classifiers": {
        "Figueiredo-Jain": _run(TUNED),
        "EM": _run(TUNED, density={"fitter": "em"}),
        "EM, 3 components": _run(TUNED, density={"fitter": "em", "components": 3}),
        "greedy EM": _run(TUNED, density={"fitter": "greedy_em"}),
        "one-class SVM": _run(TUNED, classifier={"kind": "svm"}),
    },
    "office": {
        "BANCA bank, one scale shift": _run(BANCA, "faces_office", scale=_one_step(BANCA)["scale"]),
        "BANCA bank, no shift": _run(BANCA, "faces_office"),
        "tuned bank": _run(TUNED, "faces_office"),
    },
    "plates": {
        "default bank": _run({}, "plates"),
        "tuned for plates": _run(PLATES_BY_LIKELIHOOD, "plates"),
        "tuned, ratio to a background": _run(PLATES_BY_RATIO, "plates", ranking="ratio"),
    },
}
