"""The options of every command. The command line, the Python API and the flows are made from these records.

A new option is one field here. `--help` imports this module, so it uses only the standard library.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any, Literal

from gabormark.commands.record import Argument, Option, Record
from gabormark.data.storage import Location
from gabormark.errors import UsageError

if TYPE_CHECKING:
    from gabormark.method.models.settings import Settings

SOME_INPUTS_UNREADABLE = 3  # The exit status of a run that is done, but not for every input.
CAMERA_IN_TROUBLE = 4


def _size(text: str) -> tuple[int, int]:
    if not (size := re.fullmatch(r"\s*([1-9]\d{0,3})\s*[x×,]\s*([1-9]\d{0,3})\s*", text.lower())):
        raise ValueError("a width and a height below 10000, such as 320x240")
    return int(size[1]), int(size[2])


def _least_and_greatest(text: str) -> tuple[float, float]:
    try:
        least, greatest = map(float, text.split(","))
    except ValueError:
        raise ValueError("two numbers, such as 0.8,1.6") from None
    return least, greatest


ModelArgument = Annotated[Location, Argument("A trained model: a path, an s3:// URL or @name.", "MODEL")]
ModelOption = Annotated[Location, Option("The model file to write.", "MODEL")]
ResultsArgument = Annotated[
    Location, Argument("The results of `score`: a path, an s3:// URL or @name.", "RESULTS")
]
ResultsOption = Annotated[Location, Option("The folder of Parquet results to make, or add to.", "RESULTS")]
ArchiveArgument = Annotated[
    Location, Argument("Stills and videos: a folder, a glob, a file, an s3:// URL or @name.", "ARCHIVE")
]
LabelsArgument = Annotated[
    Location,
    Argument(
        "A CSV, or a tool's export: COCO, CVAT, Label Studio, LabelMe, YOLO, VOC, VIA and more.", "LABELS"
    ),
]
CropSize = Annotated[
    tuple[int, int] | None, Option("A crop's size in pixels. Default: as labelled.", "WxH", parse=_size)
]


# The groups of options that several commands share.


@dataclass(frozen=True, kw_only=True)
class OnCluster(Record):
    workers: Annotated[int | None, Option("Local Dask workers. Default: one a core.", "N", least=1)] = None
    scheduler: Annotated[str | None, Option("Use this Dask cluster instead of a local one.", "ADDRESS")] = (
        None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.workers is not None and self.scheduler is not None:
            raise UsageError(
                "Give --workers for a local cluster or --scheduler for an existing one, not both."
            )


@dataclass(frozen=True, kw_only=True)
class ReadsLabels(Record):
    images: Annotated[Location | None, Option("Where the images are. Default: beside the labels.", "DIR")] = (
        None
    )
    kind: Annotated[
        str | None,
        Option("The object's kind, where the labels have several: NAME, A,B or '*' for all.", "NAME"),
    ] = None


@dataclass(frozen=True, kw_only=True)
class Trains(ReadsLabels, OnCluster):
    preset: Annotated[
        Literal["auto", "paper"] | None,
        Option("auto, the default, finds whole objects; paper is the published method."),
    ] = None
    rotation: Annotated[
        float | None,
        Option("Search this far either way. Default: the labels' range.", "DEG", least=0, most=180),
    ] = None
    scale: Annotated[
        tuple[float, float] | None,
        Option(
            "Sizes to search, relative to the labels' median. Default: the labels' range.",
            "MIN,MAX",
            parse=_least_and_greatest,
        ),
    ] = None
    settings: Annotated[
        Location | Mapping[str, Any] | Settings | None, Option("Further settings, as YAML.", "FILE")
    ] = None


@dataclass(frozen=True, kw_only=True)
class ReadsArchive(OnCluster):
    every: Annotated[int, Option("Take every Nth frame of a video.", "N", least=1)] = 1
    since: Annotated[
        str | date | None, Option("Only sources from this date or time on, or 2d for two days ago.", "TIME")
    ] = None
    until: Annotated[str | date | None, Option("Only sources before this date or time.", "TIME")] = None
    timeout: Annotated[
        float, Option("Give up on a frame after this long.", "SECONDS", least=0.001, most=1_000_000)
    ] = 120

    def exit_status(self, summary: Any) -> int:
        return SOME_INPUTS_UNREADABLE if summary.is_incomplete else 0


@dataclass(frozen=True, kw_only=True)
class Scores(ReadsArchive):
    top_k: Annotated[int, Option("Candidates to keep for each landmark.", "K", least=1)] = 5
    min_confidence: Annotated[float, Option("Drop candidates below this.", "C", least=0, most=1)] = 0.0
    objects_only: Annotated[bool, Option("Keep only the candidates that belong to objects.")] = False
    each_frame: Annotated[bool, Option("Search all of every frame of a video, not just what changed.")] = (
        False
    )
    sizes: Annotated[
        tuple[float, float] | None,
        Option(
            "The least and the greatest object, in pixels. Default: as needed.",
            "MIN,MAX",
            parse=_least_and_greatest,
        ),
    ] = None
    on_change: Annotated[
        Literal["keep", "rescore"] | None,
        Option("What to do with rows made by another model or other settings."),
    ] = None
    retry_failed: Annotated[bool, Option("Try the failed sources again.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sizes and not 4 <= self.sizes[0] <= self.sizes[1] <= 100_000:
            raise UsageError("--sizes takes the least and the greatest object in pixels, such as 30,200.")


@dataclass(frozen=True, kw_only=True)
class ShowsResults(Record):
    archive: Annotated[
        Location | None, Option("Where the archive is now, if it has moved since `score`.", "DIR")
    ] = None


class ListsUnreadable(Record):
    def exit_status(self, summary: Any) -> int:
        return SOME_INPUTS_UNREADABLE if summary.unreadable else 0


# The commands.


@dataclass(frozen=True)
class SampleOptions(Record):
    """Render a synthetic traffic camera: frames, video, labels and a catalog.

    Example: gabormark sample demo
    """

    directory: Annotated[Location, Argument("A new folder: a path or an s3:// URL.", "DIR")]
    _: KW_ONLY
    frames: Annotated[int, Option("Frames in the archive.", "N", least=0)] = 120
    train: Annotated[int, Option("Labelled images for training.", "N", least=1)] = 60
    test: Annotated[int, Option("Labelled images for evaluation.", "N", least=1)] = 40
    passes: Annotated[int, Option("Vehicles that drive through the video.", "N", least=0)] = 5
    size: Annotated[
        tuple[int, int] | None, Option("The size of a frame in pixels. Default: 960x540.", "WxH", parse=_size)
    ] = None
    seed: Annotated[int, Option("Another seed gives other traffic.", "N", least=0)] = 0


@dataclass(frozen=True)
class CheckLabelsOptions(ReadsLabels):
    """Count the labels, name the doubtful ones, and draw a contact sheet.

    The exit status is 1 if anything must be fixed before training, such as a missing image.

    Example: gabormark labels check export.json --images photos/
    """

    labels: LabelsArgument
    _: KW_ONLY
    sheet: Annotated[Location, Option("Where to draw the contact sheet, as .jpg or .png.", "FILE")] = (
        "contact-sheet.jpg"
    )

    def exit_status(self, summary: Any) -> int:
        return 1 if summary.faults else 0


@dataclass(frozen=True)
class ConvertLabelsOptions(ReadsLabels):
    """Write labels of any format as our CSV, which then needs neither --images nor --kind.

    Several sources are merged. Where they share an image, the last one's labels count.

    Example: gabormark labels convert annotations.xml labels.csv --kind plate
    """

    sources: Annotated[list[Location], Argument("Labels in any format.", "SOURCE...")]
    target: Annotated[Location, Argument("The file to write.", "TARGET.csv")]
    _: KW_ONLY
    replace: Annotated[bool, Option("Write over the target if it is there.")] = False
    boxes: Annotated[bool, Option("Take the upright box of each polygon and mask.")] = False


@dataclass(frozen=True)
class PickFramesOptions(ListsUnreadable):
    """Pick varied frames of an archive to label, before there is a model.

    Example: gabormark labels pick frames/ --out to-label/ --limit 30
    """

    archive: ArchiveArgument
    out: Annotated[Location, Option("The folder to write the stills to.", "DIR")] = "to-label"
    _: KW_ONLY
    limit: Annotated[int, Option("The most frames to write.", "N", least=1, most=10_000)] = 30


@dataclass(frozen=True)
class TrainOptions(Trains):
    """Learn landmarks from labelled images.

    Example: gabormark train labels.csv --out plates.model --rotation 30 --scale 0.7,1.5
    """

    labels: LabelsArgument
    out: ModelOption
    _: KW_ONLY
    keep_cubes: Annotated[
        Location | None, Option("Keep the training cubes and samples here.", "CUBES.zarr")
    ] = None


@dataclass(frozen=True)
class TuneOptions(Trains):
    """Choose the filters by cross-validation, and write the best model. Run it again to go on.

    Example: gabormark tune labels.csv --out plates.model --minutes 20
    """

    labels: LabelsArgument
    out: ModelOption
    _: KW_ONLY
    minutes: Annotated[float, Option("The time to spend.", "M", least=0)] = 8


@dataclass(frozen=True)
class EvaluateOptions(ReadsLabels, OnCluster, ListsUnreadable):
    """Measure a model against labels that it was not trained on.

    Example: gabormark evaluate plates.model test.csv --report evaluation.html
    """

    prints_json = True

    model: ModelArgument
    labels: LabelsArgument
    _: KW_ONLY
    unit: Annotated[
        str | Sequence[str] | None,
        Option("The landmarks that are one unit apart. Default: the farthest two.", "A,B"),
    ] = None
    report: Annotated[Location | None, Option("Also write a page with the worst misses.", "FILE.html")] = None


@dataclass(frozen=True)
class ScoreOptions(Scores):
    """Find the landmarks in every frame of an archive, and write them as Parquet.

    Run it again to resume, or to score what is new or has changed.

    Example: gabormark score plates.model frames/ --out results/
    """

    model: ModelArgument
    archive: ArchiveArgument
    out: ResultsOption
    _: KW_ONLY
    dry_run: Annotated[bool, Option("Show the work and an estimate, and write nothing.")] = False


@dataclass(frozen=True)
class StatusOptions(Record):
    """Show what is done, failed and pending, what made the rows, and how each camera is doing.

    Example: gabormark status results/
    """

    prints_json = True

    results: ResultsArgument
    _: KW_ONLY
    pending: Annotated[bool, Option("List the archive, to count what is not scored yet.")] = True
    check: Annotated[bool, Option("Only name the cameras in trouble, and exit with 4 if there is any.")] = (
        False
    )

    def exit_status(self, summary: Any) -> int:
        return CAMERA_IN_TROUBLE if self.check and summary.troubles else 0


@dataclass(frozen=True)
class PruneOptions(Record):
    """Remove old frames from results, with all that was found in them. They are not scored again.

    Example: gabormark prune results/ --before 30d
    """

    results: ResultsArgument
    before: Annotated[str | date, Option("A date, a time, or 30d for thirty days ago.", "TIME")]
    _: KW_ONLY
    dry_run: Annotated[bool, Option("Count the frames, and remove nothing.")] = False


@dataclass(frozen=True)
class CubesOptions(ReadsArchive):
    """Store each frame's Gabor responses in Zarr, for xarray.

    Run it again to resume, or to add new and changed sources.

    Example: gabormark cubes plates.model frames/ --out cubes.zarr
    """

    model: ModelArgument
    archive: ArchiveArgument
    out: Annotated[Location, Option("The Zarr store to write, or to add to.", "CUBES.zarr")]


@dataclass(frozen=True)
class ReportOptions(ShowsResults):
    """Write one HTML page of counts, failures and galleries, that works offline.

    Example: gabormark report results/ --out report.html
    """

    results: ResultsArgument
    out: Annotated[Location, Option("The page to write.", "FILE.html")] = "report.html"


@dataclass(frozen=True)
class CropsOptions(ShowsResults, OnCluster, ListsUnreadable):
    """Cut out each object, upright and at one size, ready for OCR or recognition.

    Run it again to cut only what is new. Crops in RESULTS/crops are pruned with their rows.

    Example: gabormark crops results/ --out crops/ --best 3 --size 240x64
    """

    results: ResultsArgument
    out: Annotated[Location, Option("The folder to write to.", "DIR")] = "crops"
    _: KW_ONLY
    best: Annotated[int | None, Option("Only each track's N best views.", "N", least=1)] = None
    since: Annotated[
        str | date | None, Option("Only objects from this date or time on, or 2d for two days ago.", "TIME")
    ] = None
    size: CropSize = None
    margin: Annotated[
        float | None,
        Option(
            "Room on each side, as a share of the longer side. Default: 0 for four corners, else 0.25.",
            "SHARE",
            least=0,
            most=5,
        ),
    ] = None
    min_probability: Annotated[float, Option("Leave out less probable objects.", "P", least=0, most=1)] = 0.0
    format: Annotated[Literal["png", "jpg"], Option("The crops' file type.")] = "png"


@dataclass(frozen=True)
class ExportOptions(ShowsResults, ListsUnreadable):
    """Write predictions for a labelling tool to correct: varied frames, the least certain first.

    Example: gabormark export results/ --out next.json --format label-studio --limit 200
    """

    results: ResultsArgument
    out: Annotated[Location, Option("The file to write.", "FILE.json")] = "predictions.json"
    _: KW_ONLY
    format: Annotated[Literal["coco", "label-studio"], Option("COCO keypoints, or pre-annotations.")] = "coco"
    limit: Annotated[int, Option("The most frames to write.", "N", least=1)] = 10_000
    without: Annotated[Location | None, Option("Leave out the frames that these labels have.", "LABELS")] = (
        None
    )
    copy_images: Annotated[bool, Option("Copy the images to a folder beside the file.")] = False
    kind: Annotated[str, Option("What the tool should call the object.", "NAME")] = "object"
    document_root: Annotated[
        Location, Option("Label Studio's LOCAL_FILES_DOCUMENT_ROOT, where its paths start.", "DIR")
    ] = "/"


# In the order of --help: the words of each command, the name of its module and function, and its record.
COMMANDS: dict[str, tuple[str, type[Record]]] = {
    "sample": ("sample", SampleOptions),
    "labels pick": ("pick_frames", PickFramesOptions),
    "labels check": ("check_labels", CheckLabelsOptions),
    "labels convert": ("convert_labels", ConvertLabelsOptions),
    "train": ("train", TrainOptions),
    "tune": ("tune", TuneOptions),
    "evaluate": ("evaluate", EvaluateOptions),
    "score": ("score", ScoreOptions),
    "status": ("status", StatusOptions),
    "prune": ("prune", PruneOptions),
    "cubes": ("cubes", CubesOptions),
    "report": ("report", ReportOptions),
    "crops": ("crops", CropsOptions),
    "export": ("export", ExportOptions),
}
