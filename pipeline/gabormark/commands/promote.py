"""Put a newly trained model in use, if it is at least as good as the one in use."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

from gabormark.commands.evaluate import evaluate
from gabormark.commands.options import LabelsArgument, OnCluster, ReadsLabels
from gabormark.commands.record import Argument, command
from gabormark.data import storage
from gabormark.data.catalog.catalog import Location, resolve
from gabormark.data.model_file.container import read_model
from gabormark.errors import GabormarkError
from gabormark.method.models.measure import farthest_pair
from gabormark.method.models.model import Model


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

    def matches(self, other: "Merit") -> bool:
        """Rank 1 says nothing of the threshold, so the objects must be no worse either."""
        mistakes, others = (merit.missed + merit.false_alarms for merit in (self, other))
        return self.within_005 >= other.within_005 and mistakes <= others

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

    @property
    def replaced(self) -> bool:
        return self.in_use is None or self.challenger.matches(self.in_use)

    def lines(self) -> list[str]:
        verdict = "The new model is now in use" if self.replaced else "It falls short, so the old one stays"
        return [
            f"New model: {self.challenger}",
            f"Model in use: {self.in_use or 'none'}",
            f"{verdict}: {self.location}",
        ]


@command(PromoteOptions)
def promote(options: PromoteOptions) -> Promotion:
    """The replaced model is kept beside the new one, as `MODEL.previous`."""
    new, old = resolve(options.challenger, "models"), resolve(options.model, "models")
    in_use = read_model(old) if storage.exists(old) else None
    if in_use and set(in_use.landmarks) != set(read_model(new).landmarks):
        raise GabormarkError(
            f"{new} has other landmarks than {old}, so results made with one cannot go on with the other. "
            "Give the new model a name of its own."
        )
    unit = _unit(in_use or read_model(new))  # each model's own default could differ
    promotion = Promotion(old, _merit(new, unit, options), _merit(old, unit, options) if in_use else None)
    if promotion.replaced:
        if in_use and in_use.identity != read_model(new).identity:
            storage.write_bytes(f"{old}.previous", storage.read_bytes(old))
        storage.write_bytes(old, storage.read_bytes(new))
        storage.delete(new)
    return promotion


def _unit(model: Model) -> tuple[str, str]:
    first, second = farthest_pair(model.shape)
    return model.landmarks[first], model.landmarks[second]


def _merit(model: str, unit: tuple[str, str], options: PromoteOptions) -> Merit:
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
    return Merit(measures.within(0.05), int((~measures.found).sum()), int(measures.false_alarms.sum()))
