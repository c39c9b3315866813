"""The labels that the models which never saw them disagree with most."""

from collections.abc import Iterator, Sequence

import numpy as np

from gabormark.method.auto.fit.validation import HeldOut, lookalike_score
from gabormark.method.auto.model import AutoModel, Calibration
from gabormark.method.models.workspace import Labelled
from gabormark.method.shapes.alignment import as_complex

MOST_NAMED = 10
_MISPLACED = 5.0  # median errors
_LEAST_ERROR = 0.2  # radii


def suspect_labels(images: Sequence[Labelled], trials: Sequence[HeldOut], model: AutoModel) -> list[str]:
    """The worst first."""
    errors = [
        abs(points - trial.frame.shapes[match]) / abs(trial.frame.poses[match])
        for trial in trials
        for points, match in zip(trial.found.points, trial.matches, strict=True)
        if match >= 0
    ]
    limit = max(_LEAST_ERROR, _MISPLACED * float(np.median(errors))) if errors else np.inf
    landmarks, calibration = model.landmarks, model.calibration
    # With two hands, what looks like an unlabelled object may be a labelled one's mirror image.
    sure = (
        np.inf
        if model.two_handed
        else max(lookalike_score(trials), calibration.score_of(calibration.threshold))
    )
    suspects = [
        (weight, f"{image.name}: {text}")
        for image, trial in zip(images, trials, strict=True)
        for weight, text in _doubts(as_complex(image.points), landmarks, trial, calibration, limit, sure)
    ]
    lines = [line for _, line in sorted(suspects, key=lambda suspect: -suspect[0])]
    return (
        lines if len(lines) <= MOST_NAMED else [*lines[:MOST_NAMED], f"and {len(lines) - MOST_NAMED:,} more"]
    )


def _doubts(
    labels: np.ndarray,
    landmarks: Sequence[str],
    trial: HeldOut,
    calibration: Calibration,
    limit: float,
    sure: float,
) -> Iterator[tuple[float, str]]:
    frame, scores = trial.frame, trial.found.scores
    unlabelled = trial.found.points[(trial.matches < 0) & (scores >= sure)]
    for index, label in enumerate(labels):
        which = f"object {index + 1}: " if len(labels) > 1 else ""
        odd = not frame.trusted[index] and frame.shown[index].sum() > 1
        left_out = "; left out of training" if odd else ""
        found = np.flatnonzero((trial.matches == index) & (calibration(scores) >= 0.5))
        if len(found):
            points = trial.found.points[found[0]]
            radius = np.std(points) or abs(frame.poses[index])
            errors = np.nan_to_num(abs(label - points))
            if errors.max() > limit * radius:
                yield (
                    errors.max() / radius + odd,
                    which + _difference(label, points, errors, landmarks) + left_out,
                )
                continue
        if odd:
            yield 2.0, f"{which}its shape, size or angle is unlike the others'{left_out}"
        elif frame.trusted[index] and not len(found) and len(unlabelled):
            yield 1.0, f"{which}an object was found elsewhere, and none here"
    if (trial.matches >= 0).sum() == len(labels):
        for points in unlabelled:
            yield (
                0.3,
                f"an object near {points.real.mean():.0f}, {points.imag.mean():.0f} seems to have no label",
            )


def _difference(label: np.ndarray, points: np.ndarray, errors: np.ndarray, landmarks: Sequence[str]) -> str:
    worst = int(errors.argmax())
    other = int(abs(points - label[worst]).argmin())
    if (
        other != worst
        and abs(points[other] - label[worst]) + abs(points[worst] - label[other]) < errors[worst]
    ):
        return f"{landmarks[min(worst, other)]} and {landmarks[max(worst, other)]} seem swapped"
    return f"{landmarks[worst]} is {errors[worst]:.0f} px from where it was found"
