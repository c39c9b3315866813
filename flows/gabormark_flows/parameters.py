"""The flows' parameters. One declaration gives Prefect its form and checks, and the command its options."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from prefect import Flow
from prefect.exceptions import ParameterTypeError
from pydantic import Field

from gabormark.data.catalog.entries import without_secrets
from gabormark.errors import UsageError

Labels = Annotated[str, Field(description="The labels to learn from: a path, an s3:// URL or @name.")]
TestLabels = Annotated[str, Field(description="Labels kept out of training, to evaluate on.")]
OptionalTestLabels = Annotated[str | None, Field(description="Labels kept out of training, to evaluate on.")]
Model = Annotated[str, Field(description="The model file.")]
Archive = Annotated[str, Field(description="A folder, glob or file of stills and videos, or @name.")]
Results = Annotated[str, Field(description="The folder of the Parquet results.")]
Cubes = Annotated[str, Field(description="The Zarr store to write, or to add to.")]
Report = Annotated[str | None, Field(description="Also write an HTML report here.")]

Images = Annotated[str | None, Field(description="The labelled images' folder, if not beside the labels.")]
Kind = Annotated[str | None, Field(description="The kind of object to take, where the labels have several.")]
Preset = Annotated[
    Literal["auto", "paper"] | None,
    Field(description="auto, the default, finds objects; paper is as published."),
]
Rotation = Annotated[float | None, Field(ge=0, le=180, description="Degrees to search, either way.")]
Scale = Annotated[
    tuple[float, float] | None,
    Field(description="The least and greatest size, relative to the labelled median."),
]
Settings = Annotated[str | None, Field(description="A YAML file of further training settings.")]
KeepCubes = Annotated[
    str | None, Field(description="Keep the training cubes and samples in this Zarr store.")
]
Minutes = Annotated[float, Field(ge=0, description="The time budget for the trials.")]

TopK = Annotated[int, Field(ge=1, description="Candidates to keep for each landmark.")]
MinConfidence = Annotated[float, Field(ge=0, le=1, description="Drop candidates below this confidence.")]
ObjectsOnly = Annotated[bool, Field(description="Keep only the candidates that belong to objects.")]
Every = Annotated[int, Field(ge=1, description="Take every Nth frame of a video.")]
Since = Annotated[
    str | None, Field(description="Only sources from this date or time on, or 2d for two days.")
]
Until = Annotated[str | None, Field(description="Only sources before this date or time.")]
Timeout = Annotated[float, Field(gt=0, description="Give up on a frame after this many seconds.")]
OnChange = Annotated[
    Literal["keep", "rescore"] | None,
    Field(description="What to do with rows made by another model or other settings."),
]
RetryFailed = Annotated[bool, Field(description="Try the failed sources again.")]
Gallery = Annotated[bool, Field(description="Send pictures of what was found to Prefect, as an artifact.")]

Workers = Annotated[int | None, Field(ge=1, description="Local Dask workers. Default: one a core.")]
Scheduler = Annotated[str | None, Field(description="The address of a Dask cluster to use instead.")]


def checked(flow: Flow[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Parameters as the flow takes them. Prefect's own check comes only after it has stored them."""
    for name, value in given.items():
        try:
            without_secrets(str(value))
        except ValueError as error:
            raise UsageError(f"`{name}`: {error}.") from None
    try:
        valid = flow.validate_parameters(dict(given))
    except ParameterTypeError as error:
        raise UsageError(" ".join(str(error).split())) from None
    return {name: valid[name] for name in given}
