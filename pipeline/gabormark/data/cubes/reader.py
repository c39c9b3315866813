"""Reading a Zarr store of cubes.

Frames of the first size met are in the root group, and each other size has a group such as `640x480`.
A group has `response` over (frame, frequency, orientation, y, x), and `COLUMNS` along `frame`.
The consolidated metadata says how many rows are complete; chunks past them belong to an unfinished run.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gabormark.data import storage
from gabormark.data.archive.source import Source, is_media
from gabormark.errors import GabormarkError
from gabormark.method.gabor.cube import Cube

if TYPE_CHECKING:
    from gabormark.method.models.model import Model

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "gabormark_cubes_version"
COLUMNS = {
    "source": str,
    "source_frame": np.int64,
    "offset_seconds": np.float64,
    "camera": str,
    "time": np.float64,
    "error": str,
    "source_version": str,
}
TIME_UNITS = "microseconds since 1970-01-01"
REPLACED = "the source has changed, and no longer has this frame"

_EPOCH, _MICROSECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class CubeRow(NamedTuple):
    """Where one frame's cube is, and what it is of. With an `error`, the cube is NaN."""

    group: str
    row: int
    width: int
    height: int
    source: str
    frame: int
    version: str  # the listed one, then a space and a digest of the bytes, which release 0.1.0 left out
    offset_seconds: float | None = None
    camera: str | None = None
    time: datetime | None = None
    error: str | None = None

    def values(self) -> tuple[Any, ...]:
        """The row as `COLUMNS` hold it."""
        offset = np.nan if self.offset_seconds is None else self.offset_seconds
        time = np.nan if self.time is None else (self.time - _EPOCH) // _MICROSECOND
        return self.source, self.frame, offset, self.camera or "", time, self.error or "", self.version


class StagedCube(NamedTuple):
    """A row that has no place yet, and the location of its chunk unless the frame failed."""

    row: CubeRow
    chunk: str | None


class Move(NamedTuple):
    """A stored source has a new name or age, and the same bytes."""

    old: str
    new: str
    version: str


def is_cubes(location: str) -> bool:
    """Whether there is a Zarr store here, as opposed to an archive."""
    return not is_media(location.rpartition("/")[2]) and storage.exists(storage.join(location, "zarr.json"))


@dataclass(frozen=True)
class CubeStore:
    """The complete rows of a cubes store. It is small when pickled: a worker opens the store for itself."""

    location: str
    attributes: dict[str, Any]

    @classmethod
    def open(cls, location: str) -> CubeStore:
        try:
            attributes = json.loads(storage.read_bytes(storage.join(location, "zarr.json")))["attributes"]
            version = attributes[VERSION_ATTRIBUTE]
        except ValueError, KeyError, TypeError, storage.NotFound:
            raise GabormarkError(f"{location} is not a store written by `gabormark cubes`.") from None
        if version != FORMAT_VERSION:
            raise GabormarkError(f"{location} has format version {version}. Upgrade gabormark to read it.")
        return cls(location, attributes)

    def __reduce__(self) -> tuple[Any, ...]:
        return CubeStore, (self.location, self.attributes)

    @cached_property
    def groups(self) -> dict[str, Any]:
        """Each Zarr group that holds cubes, by name."""
        import zarr

        with storage.explained("read", self.location):
            root = zarr.open_group(storage.zarr_store(self.location), mode="r")
        if root.metadata.consolidated_metadata is None:
            return {}
        return {name: group for name, group in [("", root), *root.groups()] if "response" in group}

    def check_bank(self, model: Model) -> None:
        if any(self.attributes[name] != value for name, value in filters_of(model).items()):
            raise GabormarkError(
                f"{self.location} was made with another bank or stride than this model's. "
                "Use the model that made it, or make new cubes elsewhere."
            )

    def check_model(self, model: Model) -> None:
        """Refuse a model that cannot score these cubes."""
        if model.settings.preset != "paper":
            raise GabormarkError(
                f"Only a `paper` model can score cubes: `{model.settings.preset}` needs the pixels. "
                f"Score {self.attributes['archive']} instead."
            )
        self.check_bank(model)

    def rows(self) -> dict[str, list[CubeRow]]:
        """Each source's rows."""
        rows: dict[str, list[CubeRow]] = {}
        for name, group in self.groups.items():
            with storage.explained("read", self.location):
                for row in _read_rows(name, group):
                    rows.setdefault(row.source, []).append(row)
        return rows

    def sources(self) -> Iterator[tuple[Source, list[CubeRow]]]:
        """Each source as an archive would list it, with its frames in order."""
        for name, rows in sorted(self.rows().items()):
            frames = sorted((row for row in rows if row.error != REPLACED), key=lambda row: row.frame)
            if frames:
                yield Source(name, 0, 0.0, "+".join(sorted({row.version for row in rows}))), frames

    def read_cube(self, row: CubeRow) -> Cube:
        with storage.explained("read", self.location):
            response, x, y = self._arrays[row.group]
            cube = Cube(response[row.row], x, y, (row.width, row.height))
        if np.isnan(cube.response.flat[0]):
            raise storage.NotFound(
                f"{self.location} has lost the cube of {row.source}. Run `gabormark cubes` again to mend it."
            )
        return cube

    @cached_property
    def _arrays(self) -> dict[str, tuple[Any, np.ndarray, np.ndarray]]:
        return {
            name: (group["response"], group["x"][:], group["y"][:]) for name, group in self.groups.items()
        }


def filters_of(model: Model) -> dict[str, Any]:
    """All that decides a frame's cube, as the store's attributes record it."""
    return {"bank": asdict(model.bank), "stride": model.sampling.stride}


def frame_size(group: Any) -> tuple[int, int]:
    attributes = group["response"].attrs
    return attributes["frame_width"], attributes["frame_height"]


def _read_rows(name: str, group: Any) -> Iterator[CubeRow]:
    width, height = frame_size(group)
    columns = zip(*(group[column][:].tolist() for column in COLUMNS), strict=True)
    for row, (source, frame, offset, camera, time, error, version) in enumerate(columns):
        yield CubeRow(
            *(name, row, width, height, source, frame, version),
            offset_seconds=None if isnan(offset) else offset,
            camera=camera or None,
            time=None if isnan(time) else _EPOCH + int(time) * _MICROSECOND,
            error=error or None,
        )
