"""The flows. Each stage is one of gabormark's jobs, and leaves its summary as an artifact."""

from typing import Any

from prefect import Flow, flow

from gabormark_flows import parameters as p
from gabormark_flows.stages import Outcome, Stages


@flow(name="train")
def train(
    labels: p.Labels,
    *,
    out: p.Model,
    images: p.Images = None,
    kind: p.Kind = None,
    preset: p.Preset = None,
    rotation: p.Rotation = None,
    scale: p.Scale = None,
    settings: p.Settings = None,
    keep_cubes: p.KeepCubes = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Learn a model from labelled images."""
    stages = Stages(workers, scheduler, images, kind)
    stages.train(labels, out, settings, keep_cubes, preset=preset, rotation=rotation, scale=scale)
    return stages.outcome


@flow(name="tune")
def tune(
    labels: p.Labels,
    *,
    out: p.Model,
    images: p.Images = None,
    kind: p.Kind = None,
    preset: p.Preset = None,
    rotation: p.Rotation = None,
    scale: p.Scale = None,
    settings: p.Settings = None,
    minutes: p.Minutes = 8,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Search for the best settings by cross-validation, and train with them."""
    stages = Stages(workers, scheduler, images, kind)
    stages.tune(labels, out, settings, preset=preset, rotation=rotation, scale=scale, minutes=minutes)
    return stages.outcome


@flow(name="score")
def score(
    model: p.Model,
    archive: p.Archive,
    *,
    out: p.Results,
    top_k: p.TopK = 5,
    min_confidence: p.MinConfidence = 0.0,
    objects_only: p.ObjectsOnly = False,
    every: p.Every = 1,
    since: p.Since = None,
    until: p.Until = None,
    timeout: p.Timeout = 120,
    on_change: p.OnChange = None,
    retry_failed: p.RetryFailed = False,
    gallery: p.Gallery = True,
    report: p.Report = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Find the landmarks in what is new in an archive."""
    stages = Stages(workers, scheduler)
    rows = {"top_k": top_k, "min_confidence": min_confidence, "objects_only": objects_only}
    sources = {
        "every": every,
        "since": since,
        "until": until,
        "timeout": timeout,
        "retry_failed": retry_failed,
    }
    stages.score(model, archive, out, pictures=gallery, page=report, on_change=on_change, **rows, **sources)
    return stages.outcome


@flow(name="cubes")
def cubes(
    model: p.Model,
    archive: p.Archive,
    *,
    out: p.Cubes,
    every: p.Every = 1,
    since: p.Since = None,
    until: p.Until = None,
    timeout: p.Timeout = 120,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Store the Gabor responses of what is new in an archive."""
    stages = Stages(workers, scheduler)
    stages.cubes(model, archive, out, every=every, since=since, until=until, timeout=timeout)
    return stages.outcome


@flow(name="train-and-score")
def train_and_score(
    labels: p.Labels,
    archive: p.Archive,
    *,
    model: p.Model,
    out: p.Results,
    test_labels: p.OptionalTestLabels = None,
    images: p.Images = None,
    kind: p.Kind = None,
    preset: p.Preset = None,
    rotation: p.Rotation = None,
    scale: p.Scale = None,
    settings: p.Settings = None,
    top_k: p.TopK = 5,
    min_confidence: p.MinConfidence = 0.0,
    objects_only: p.ObjectsOnly = False,
    every: p.Every = 1,
    on_change: p.OnChange = None,
    gallery: p.Gallery = True,
    report: p.Report = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Train a model, evaluate it if there are test labels, then score an archive with it."""
    stages = Stages(workers, scheduler, images, kind)
    stages.train(labels, model, settings, preset=preset, rotation=rotation, scale=scale)
    if test_labels:
        stages.evaluate(model, test_labels)
    rows = {"top_k": top_k, "min_confidence": min_confidence, "objects_only": objects_only, "every": every}
    stages.score(model, archive, out, pictures=gallery, page=report, on_change=on_change, **rows)
    return stages.outcome


@flow(name="retrain")
def retrain(
    labels: p.Labels,
    *,
    model: p.Model,
    test_labels: p.TestLabels,
    images: p.Images = None,
    kind: p.Kind = None,
    preset: p.Preset = None,
    rotation: p.Rotation = None,
    scale: p.Scale = None,
    settings: p.Settings = None,
    workers: p.Workers = None,
    scheduler: p.Scheduler = None,
) -> Outcome:
    """Train a new model, and put it in use only if it evaluates at least as well as the one in use."""
    stages = Stages(workers, scheduler, images, kind)
    challenger = stages.challenger_of(model)
    stages.train(labels, challenger, settings, preset=preset, rotation=rotation, scale=scale)
    stages.promote(challenger, model, test_labels)
    return stages.outcome


FLOWS: dict[str, Flow[..., Any]] = {
    each.name: each for each in (train, score, cubes, tune, train_and_score, retrain)
}
