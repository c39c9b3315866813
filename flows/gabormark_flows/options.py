"""The options that only flows have. All their others are those of gabormark's commands."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from gabormark.commands.options import (
    ArchiveArgument,
    CropSize,
    LabelsArgument,
    ModelOption,
    ResultsOption,
    ScoreOptions,
    Scores,
    Trains,
)
from gabormark.commands.record import Option, Record
from gabormark.data.storage import Location

_TEST_LABELS = Option("Labels kept out of training, to evaluate on.", "LABELS")


@dataclass(frozen=True, kw_only=True)
class ShowsFinds(Record):
    gallery: Annotated[
        bool, Option("Keep pictures in Prefect, where `prune` cannot reach.", negatable=True)
    ] = False
    report: Annotated[Location | None, Option("Also write an HTML report here.", "FILE.html")] = None
    crops: Annotated[
        int | None, Option("Cut each track's N best views into RESULTS/crops.", "N", least=1)
    ] = None
    crop_size: CropSize = None


@dataclass(frozen=True)
class ScoreFlowOptions(ScoreOptions, ShowsFinds):
    __doc__ = ScoreOptions.__doc__


@dataclass(frozen=True)
class TrainAndScoreOptions(Trains, Scores, ShowsFinds):
    """Train a model, evaluate it if there are test labels, then score an archive with it.

    Example: train-and-score train.csv frames/ --model plates.model --out results/
    """

    labels: LabelsArgument
    archive: ArchiveArgument
    _: KW_ONLY
    model: ModelOption
    out: ResultsOption
    test_labels: Annotated[Location | None, _TEST_LABELS] = None


@dataclass(frozen=True)
class RetrainOptions(Trains):
    """Train a new model, and put it in use only if it evaluates at least as well as the one in use.

    Example: retrain train.csv --model plates.model --test-labels test.csv
    """

    labels: LabelsArgument
    _: KW_ONLY
    model: Annotated[Location, Option("The model in use.", "MODEL")]
    test_labels: Annotated[Location, _TEST_LABELS]
