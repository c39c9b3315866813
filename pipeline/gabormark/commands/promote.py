"""Put a newly trained model in use, unless the test labels show it to be worse than the one in use."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from gabormark.commands.evaluate import evaluate
from gabormark.commands.options import LabelsArgument, OnCluster, ReadsLabels
from gabormark.commands.record import Argument, command
from gabormark.data import storage
from gabormark.data.catalog.catalog import resolve
from gabormark.data.model_file.container import read_model
from gabormark.data.storage import Location
from gabormark.errors import GabormarkError
from gabormark.method.models.measure import Measures, farthest_pair
from gabormark.method.models.model import Model

_CLOSE = 0.05  # of the unit
# A difference is taken for noise up to this many standard errors. Points matter less, so they get more room.
_MISTAKES_NOISE, _POINTS_NOISE = 1, 2


@dataclass(frozen=True)
class PromoteOptions(ReadsLabels, OnCluster):
    """Evaluate two models on the same labels, and move the new one over the one in use unless it is worse."""

    challenger: Annotated[Location, Argument("The new model.")]
    model: Annotated[Location, Argument("The model in use.")]
    labels: LabelsArgument


class Merit(NamedTuple):
    within_005: float
    missed: int
    false_alarms: int

    @classmethod
    def of(cls, measures: Measures) -> Merit:
        return cls(measures.within(_CLOSE), int((~measures.found).sum()), int(measures.false_alarms.sum()))

    def __str__(self) -> str:
        return (
            f"{self.within_005:.1%} within 0.05, objects not reported: {self.missed}, "
            f"false alarms: {self.false_alarms}"
        )


@dataclass(frozen=True)
class Promotion:
    """The comparison, at rank 1. `in_use` is None if there was no model yet."""

    location: str
    challenger: Merit
    in_use: Merit | None
    replaced: bool
    reason: str

    def lines(self) -> list[str]:
        verdict = "The new model is now in use" if self.replaced else "The old model stays"
        return [
            f"New model: {self.challenger}",
            f"Model in use: {self.in_use or 'none'}",
            f"{verdict}, because {self.reason}: {self.location}",
        ]


@command(PromoteOptions)
def promote(options: PromoteOptions) -> Promotion:
    """The replaced model is kept beside the new one, as `MODEL.previous`."""
    new, old = resolve(options.challenger, "models"), resolve(options.model, "models")
    challenger, in_use = read_model(new), read_model(old) if storage.exists(old) else None
    if in_use and set(in_use.landmarks) != set(challenger.landmarks):
        raise GabormarkError(
            f"{new} has other landmarks than {old}, so results made with one cannot go on with the other. "
            "Give the new model a name of its own."
        )
    unit = _unit(in_use or challenger)  # each model's own default could differ
    measures = _measure(new, unit, options)
    promotion = Promotion(old, Merit.of(measures), None, True, "there was none")
    if in_use:
        others = _measure(old, unit, options)
        promotion = Promotion(old, Merit.of(measures), Merit.of(others), *judge(measures, others))
    if promotion.replaced:
        if in_use and in_use.identity != challenger.identity:
            storage.write_bytes(f"{old}.previous", storage.read_bytes(old))
        storage.write_bytes(old, storage.read_bytes(new))
        storage.delete(new)
    return promotion


def judge(new: Measures, old: Measures) -> tuple[bool, str]:
    """Whether the new model takes over, and why. Both were measured on the same labels, so they are paired.

    Missed and false objects decide. Where the two models disagree on n of them, chance alone makes a
    difference of about √n (McNemar's test). Within that, the points decide, and a draw goes to the new.
    """
    changes = np.concatenate([old.found.astype(int) - new.found, new.false_alarms - old.false_alarms])
    more, noise = int(changes.sum()), _MISTAKES_NOISE * np.sqrt(np.abs(changes).sum())
    if abs(more) > noise:
        return more < 0, (
            f"the new one has {abs(more)} {'fewer' if more < 0 else 'more'} missed and false objects, "
            f"where chance explains {noise:.1f}"
        )
    draw = f"missed and false objects differ by {more:+}, which chance explains"
    # An object's points err together, so each object counts once.
    gains = _close_shares(new) - _close_shares(old)
    gain, noise = gains.mean(), _POINTS_NOISE * gains.std() / np.sqrt(max(len(gains) - 1, 1))
    if gain < -noise:
        return False, (
            f"{draw}, but the new one puts {-gain:.1%} fewer points within {_CLOSE}, "
            f"where chance explains {noise:.1%}"
        )
    points = "better" if gain > noise else "as good, within chance"
    return True, f"{draw}, and the new one's points are {points}"


def _close_shares(measures: Measures) -> np.ndarray:
    """For each labelled object, the share of its points whose first candidate is close."""
    errors = measures.errors[..., 0]
    return (errors <= _CLOSE).sum(axis=1) / np.maximum((~np.isnan(errors)).sum(axis=1), 1)


def _unit(model: Model) -> tuple[str, str]:
    first, second = farthest_pair(model.shape)
    return model.landmarks[first], model.landmarks[second]


def _measure(model: str, unit: tuple[str, str], options: PromoteOptions) -> Measures:
    evaluation = evaluate(
        model,
        options.labels,
        images=options.images,
        kind=options.kind,
        unit=unit,
        workers=options.workers,
        scheduler=options.scheduler,
    )
    measures = evaluation.measures
    if evaluation.unreadable or not len(measures.found):
        raise GabormarkError(
            f"The models cannot be compared on {options.labels}: it needs objects, and every image readable. "
            "Run `gabormark labels check` on it."
        )
    return measures
