"""Measure a model against labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gabormark.commands.options import EvaluateOptions
from gabormark.commands.outputs import page_file
from gabormark.commands.record import command
from gabormark.data import storage
from gabormark.data.catalog.catalog import open_labels, resolve
from gabormark.data.labels.pixels import read_images
from gabormark.data.labels.records import LabelledImage, LabelSet, folded
from gabormark.data.model_file.container import read_model
from gabormark.engine.cluster import open_cluster
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.auto.model import AutoModel
from gabormark.method.models.findings import CANDIDATE, OBJECT, Findings
from gabormark.method.models.measure import Measures, candidates_needed, farthest_pair, measure
from gabormark.method.models.model import Model
from gabormark.method.shapes.alignment import longer_sides
from gabormark.report.text import percent, table, unit_sentence, units

_BATCH = 8
_NOTHING = Findings(np.empty(0, CANDIDATE), np.empty(0, OBJECT))


@dataclass(frozen=True)
class Evaluation:
    """`unreadable` gives the reason for each image that could not be read; its points count as misses.

    `ignored` are labelled landmarks that the model does not have.
    """

    model: str
    preset: str
    labels: str
    landmarks: tuple[str, ...]
    unit: tuple[str, str] | float  # two landmarks, or pixels for a model that has only one
    measures: Measures
    unreadable: dict[str, str]
    ignored: tuple[str, ...]
    report: str | None = None

    def to_dict(self) -> dict[str, Any]:
        figures = self.measures.to_dict(self.landmarks)
        if self.preset == "paper":  # it ranks candidates, and never reports an object
            figures |= {name: None for name in figures if name.startswith(("objects_found", "false_alarms"))}
        about = {"model": self.model, "preset": self.preset, "labels": self.labels, "unit": self.unit}
        return {**about, **figures, "unreadable": self.unreadable, "ignored": list(self.ignored)}

    def lines(self) -> list[str]:
        figures = self.to_dict()
        tolerances = [f"within {tolerance}" for tolerance in figures["within"]]
        ranks = enumerate(zip(*figures["within"].values(), strict=True), 1)
        rows = [*figures["landmarks"].items(), ("all", figures)]
        return [
            "{images} images ({empty_images} empty), {objects} objects, {points} points.".format(**figures),
            unit_sentence(self.unit),
            "",
            *table(["rank", *tolerances], [[str(rank), *map(percent, shares)] for rank, shares in ranks]),
            "",
            *table(["at rank 1", *tolerances, "median error", "mean error"], [_row(*row) for row in rows]),
            *_object_lines(figures),
            *self.warnings(),
            *([f"Report: {self.report}"] if self.report else []),
        ]

    def warnings(self) -> list[str]:
        warnings = []
        if self.ignored:
            warnings.append(f"The model has no {', '.join(self.ignored)}, so that is not measured.")
        if self.unreadable:
            name, reason = next(iter(self.unreadable.items()))
            warnings.append(f"Unreadable images, counted as misses: {len(self.unreadable)}. {name}: {reason}")
        return warnings


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Evaluation:
    """`unit` is a pair of names, or "A,B"."""
    report = page_file(options.report, "--report") if options.report else None
    trained = read_model(resolve(options.model, "models"))
    ends = _unit(trained, options.unit)
    entry = open_labels(options.labels, images=options.images, kind=options.kind)
    cases, ignored = _in_models_order(entry.read(held_out=True), trained.landmarks, entry.path)
    outcomes = _find_everywhere(trained, cases, options.workers, options.scheduler)
    unreadable = {image.name: why for image, why in zip(cases, outcomes, strict=True) if isinstance(why, str)}
    if len(unreadable) == len(cases):
        raise GabormarkError(f"No image of {entry.path} can be read. {outcomes[0]} Is --images right?")
    found = [None if isinstance(outcome, str) else outcome for outcome in outcomes]
    truth = [image.points for image in cases]
    evaluation = Evaluation(
        model=trained.identity,
        preset=trained.settings.preset,
        labels=entry.path,
        landmarks=tuple(trained.landmarks),
        unit=(trained.landmarks[ends[0]], trained.landmarks[ends[1]]) if isinstance(ends, tuple) else ends,
        measures=measure(truth, [findings or _NOTHING for findings in found], ends, shape=trained.shape),
        unreadable=unreadable,
        ignored=ignored,
        report=report,
    )
    if evaluation.report:
        from gabormark.report.evaluation import evaluation_page  # matplotlib is slow to import

        figures, warnings = evaluation.to_dict(), evaluation.warnings()
        page = evaluation_page(trained, cases, found, evaluation.measures, figures, warnings)
        storage.write_bytes(evaluation.report, page)
    return evaluation


def _unit(model: Model, unit: str | Sequence[str] | None) -> tuple[int, int] | float:
    if len(model.landmarks) == 1:
        return model.lone_size
    if unit is None:
        return farthest_pair(model.shape)
    names = [name.strip() for name in (unit.split(",") if isinstance(unit, str) else unit)]
    if len(names) != 2 or names[0] == names[1] or not set(names) <= set(model.landmarks):
        raise UsageError(f"--unit takes two of the model's landmarks, as A,B: {', '.join(model.landmarks)}.")
    return model.landmarks.index(names[0]), model.landmarks.index(names[1])


def _in_models_order(
    labels: LabelSet, landmarks: Sequence[str], location: str
) -> tuple[list[LabelledImage], tuple[str, ...]]:
    """The images with a column for each of the model's landmarks, and the labels' names that have none."""
    columns = {spell(name): at for spell in (folded, str) for at, name in enumerate(labels.landmarks)}
    order = np.array([columns.get(name, columns.get(folded(name), -1)) for name in landmarks])
    if (order < 0).all():
        raise GabormarkError(
            f"{location} labels {', '.join(labels.landmarks)}, but the model finds {', '.join(landmarks)}. "
            "Use labels with the model's landmarks."
        )

    def reordered(image: LabelledImage) -> LabelledImage:
        points = np.where(order[:, None] < 0, np.nan, image.points[:, order])
        return replace(image, points=points[~np.isnan(points).all(axis=(1, 2))])

    ignored = tuple(name for at, name in enumerate(labels.landmarks) if at not in order)
    return list(map(reordered, labels.images)), ignored


def _find_everywhere(
    model: Model, images: list[LabelledImage], workers: int | None, scheduler: str | None
) -> list[Findings | str]:
    if isinstance(model, AutoModel):
        # The labels stand in for the survey by which `score` would find a camera's sizes.
        lengths = longer_sides(np.concatenate([image.points for image in images]))
        model = model.sized(*model.sizes_needed(lengths))
    batches = [images[start : start + _BATCH] for start in range(0, len(images), _BATCH)]
    with open_cluster(workers, scheduler) as cluster:
        results = cluster.map(_find_in_batch, batches, cluster.share(model), description="Evaluating")
        return [outcome for batch in results for outcome in batch]


def _find_in_batch(images: list[LabelledImage], model: Model) -> list[Findings | str]:
    """Each image's findings, or the reason why it cannot be read."""
    needed = {image.location: candidates_needed(image.points) for image in images}
    outcomes: dict[str, Findings | str] = {}
    for location, grey in read_images(needed):
        if isinstance(grey, GabormarkError):
            outcomes[location] = f"{grey}".removesuffix(".") + "."
        else:
            outcomes[location] = model.find(grey, top_k=needed[location])
    return [outcomes[image.location] for image in images]


def _row(name: str, figures: dict[str, Any]) -> list[str]:
    shares = [percent(by_rank[0]) for by_rank in figures["within"].values()]
    return [name, *shares, units(figures["median_error"]), units(figures["mean_error"])]


def _object_lines(figures: dict[str, Any]) -> Iterator[str]:
    yield ""
    if figures["objects_found"] is None:
        yield "The paper preset ranks candidates and reports no objects."
        return
    yield f"Objects found: {percent(figures['objects_found'])}."
    yield (
        "False alarms a frame: {false_alarms_per_frame:.3f} "
        "({false_alarms} in all, {false_alarms_in_empty_images} in empty images)."
    ).format(**figures)
