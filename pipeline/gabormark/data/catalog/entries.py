"""What each kind of catalog entry may hold."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    model_validator,
)

from gabormark.data.archive.listing import Polygon, Region
from gabormark.data.archive.pattern import PathPattern
from gabormark.data.archive.times import parse_duration

if TYPE_CHECKING:
    from gabormark.data.labels.records import LabelSet

_SHAPES = "list boxes as [x_min, y_min, x_max, y_max], and polygons as [[x, y], [x, y], [x, y]]"


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(f"{name} is not a time zone; use a name such as UTC or Europe/Helsinki") from None
    return name


def _ordered(region: Region) -> Region:
    if not (0 <= region.x_min < region.x_max and 0 <= region.y_min < region.y_max):
        raise ValueError("write it as [x_min, y_min, x_max, y_max] in pixels, each minimum below its maximum")
    return region


def _polygons(shapes: Any) -> list[Any]:
    """Boxes and polygons as polygons. A single one needs no list around it."""
    match shapes:
        case [int() | float(), *_] | [[int() | float(), int() | float()], *_]:
            return [_polygon(shapes)]
        case list():
            return list(map(_polygon, shapes))
    raise ValueError(_SHAPES)


def _polygon(shape: Any) -> Any:
    match shape:
        case [[_, _], [_, _], [_, _], *_]:
            return shape
        case [int() | float(), _, _, _] if all(isinstance(side, int | float) for side in shape):
            left, top, right, bottom = _ordered(Region(*shape))
            return (left, top), (right, top), (right, bottom), (left, bottom)
    raise ValueError(_SHAPES)


def _in_pixels(polygon: Polygon) -> Polygon:
    if any(max(axis) - min(axis) <= 1 for axis in zip(*polygon, strict=True)):
        raise ValueError("it covers no more than a pixel; write it in pixels, not in shares of the frame")
    return polygon


def _least_and_greatest(sizes: tuple[float, float]) -> tuple[float, float]:
    if not 4 <= sizes[0] <= sizes[1]:
        raise ValueError("write it as [least, greatest] in pixels, from 4 up")
    return sizes


def _valid_cron(cron: str) -> str:
    from cronsim import CronSim, CronSimError

    try:
        if len(cron.split()) != 5:
            raise CronSimError("it needs five fields")
        CronSim(cron, datetime.now())
    except CronSimError as error:
        raise ValueError(f'{str(error).lower()}; write it like "*/10 * * * *"') from None
    return cron


PathText = Annotated[str, Field(min_length=1)]
ZoneName = Annotated[str, AfterValidator(_known_zone)]
FlowName = Literal["train", "score", "cubes", "tune", "train-and-score", "retrain"]
type Point = tuple[FiniteFloat, FiniteFloat]
Polygons = Annotated[
    tuple[Annotated[tuple[Point, ...], AfterValidator(_in_pixels)], ...], BeforeValidator(_polygons)
]
_CheckedSizes = Annotated[tuple[FiniteFloat, FiniteFloat], AfterValidator(_least_and_greatest)]
Duration = Annotated[timedelta, BeforeValidator(lambda value: parse_duration(str(value)))]


class _Described(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    description: str = ""


class PathEntry(_Described):
    """A model, a cubes store or results."""

    path: PathText


class LabelsEntry(PathEntry):
    """Labels, with the folder of their images and the kind of object to take from them."""

    images: PathText | None = None
    kind: str | None = None

    def read(self, *, held_out: bool = False, boxes: bool = False, strict: bool = True) -> LabelSet:
        from gabormark.data.labels.read import read_labels  # Most uses of a catalog need none of its readers.

        return read_labels(
            self.path, images=self.images, kind=self.kind, held_out=held_out, boxes=boxes, strict=strict
        )


class ArchiveEntry(PathEntry):
    """A folder, glob or file of stills and videos, and how to read its paths."""

    pattern: str | None = None
    timezone: ZoneName = "UTC"
    lookback: Duration | None = None
    regions: dict[str, Annotated[Region, AfterValidator(_ordered)]] = {}
    ignore: dict[str, Polygons] = {}
    sizes: dict[str, _CheckedSizes] = {}

    def path_pattern(self) -> PathPattern | None:
        return PathPattern(self.pattern, ZoneInfo(self.timezone)) if self.pattern else None

    @model_validator(mode="after")
    def _pattern_suffices(self) -> Self:
        try:
            pattern = self.path_pattern()
        except ValueError as error:
            raise ValueError(f"in its pattern, {error}") from None
        if self.lookback and not (pattern and pattern.has_time):
            raise ValueError("lookback needs a pattern with a date in it, such as {camera}/%Y-%m-%d/*")
        if {*self.regions, *self.ignore, *self.sizes} - {"*"} and not (pattern and pattern.has_camera):
            raise ValueError('naming a camera needs a pattern with {camera} in it; "*" means every camera')
        return self


class JobEntry(_Described):
    """A flow with its parameters, and when to run it."""

    flow: Annotated[FlowName, BeforeValidator(lambda name: str(name).lower().replace("_", "-"))]
    cron: Annotated[str, AfterValidator(_valid_cron)] | None = None
    timezone: ZoneName = "UTC"
    parameters: dict[str, Any] = {}


SECTIONS: dict[str, type[_Described]] = {
    "archives": ArchiveEntry,
    "labels": LabelsEntry,
    "models": PathEntry,
    "cubes": PathEntry,
    "results": PathEntry,
    "jobs": JobEntry,
}
