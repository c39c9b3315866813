"""The flows. Each stage is one of gabormark's commands, and leaves its summary as an artifact."""

from prefect import Flow

import gabormark
from gabormark.commands.crops import crops
from gabormark.commands.cubes import cubes as store_cubes
from gabormark.commands.options import CubesOptions, TrainOptions, TuneOptions
from gabormark.commands.promote import promote
from gabormark.commands.report import gallery, report
from gabormark.data.catalog.catalog import resolve
from gabormark.report.crop_folder import own_folder
from gabormark_flows.artifacts import publish_gallery
from gabormark_flows.health import announce_troubles
from gabormark_flows.options import RetrainOptions, ScoreFlowOptions, ShowsFinds, TrainAndScoreOptions
from gabormark_flows.stages import FlowSummary, Stages, as_task, flow_of


@flow_of(TrainOptions)
def train(options: TrainOptions, stages: Stages) -> None:
    stages.run(gabormark.train)


@flow_of(TuneOptions)
def tune(options: TuneOptions, stages: Stages) -> None:
    stages.run(gabormark.tune)


@flow_of(CubesOptions)
def cubes(options: CubesOptions, stages: Stages) -> None:
    stages.run(store_cubes)


@flow_of(ScoreFlowOptions)
def score(options: ScoreFlowOptions, stages: Stages) -> None:
    if options.dry_run:
        stages.run(gabormark.score)
    else:
        _score_and_show(options, stages)


@flow_of(TrainAndScoreOptions)
def train_and_score(options: TrainAndScoreOptions, stages: Stages) -> None:
    stages.run(gabormark.train, out=options.model)
    if options.test_labels:
        stages.run(gabormark.evaluate, labels=options.test_labels, report=None)
    _score_and_show(options, stages)


@flow_of(RetrainOptions)
def retrain(options: RetrainOptions, stages: Stages) -> None:
    challenger = resolve(options.model, "models") + ".challenger"
    stages.run(gabormark.train, out=challenger)
    stages.run(promote, challenger=challenger, labels=options.test_labels)


def _score_and_show(options: ShowsFinds, stages: Stages) -> None:
    summary = stages.run(gabormark.score)
    if troubles := as_task(announce_troubles)(summary.location):
        stages.tell("health", troubles)
    if options.crops:
        cut = {"out": own_folder(summary.location), "best": options.crops, "size": options.crop_size}
        stages.run(crops, results=summary.location, archive=None, since=None, **cut)
    if options.gallery and summary.frames and (jpeg := as_task(gallery)(summary.location)):
        publish_gallery(jpeg)
    if options.report:
        stages.run(report, results=summary.location, out=options.report, archive=None)


FLOWS: dict[str, Flow[..., FlowSummary]] = {
    each.name: each for each in (train, score, cubes, tune, train_and_score, retrain)
}
