"""Growing a cubes store, so that a run killed at any moment can be resumed.

Only the client gives out rows, resizes arrays and writes columns. Each cube is one chunk,
written by one worker. New rows count once the consolidated metadata, a single file, is replaced.
"""

import asyncio
import warnings
from collections import defaultdict, deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from gabormark.data import storage
from gabormark.data.archive.source import Source
from gabormark.data.cubes.reader import (
    COLUMNS,
    FORMAT_VERSION,
    REPLACED,
    TIME_UNITS,
    VERSION_ATTRIBUTE,
    CubeRow,
    CubeStore,
    filters_of,
    frame_size,
    is_cubes,
)
from gabormark.data.results.journal import read_manifest
from gabormark.data.results.manifest import Holder
from gabormark.errors import GabormarkError

if TYPE_CHECKING:
    from gabormark.method.models.model import Model

BLANK = complex(np.nan, np.nan)

_COLUMN_CHUNK = 8192
_WRITES_AT_ONCE = 3


class _SyncedStore(LocalStore):
    """Syncs each file, so that a power cut loses no cube, and the disk works while the workers compute."""

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        data: Any = value.as_numpy_array().data  # `to_bytes` would copy it
        await asyncio.to_thread(storage.write_bytes, str(self.root / key), data)


def _synced_store(location: str) -> Any:
    return storage.zarr_store(location) if storage.is_url(location) else _SyncedStore(location)


def create_store(location: str, model: "Model", archive: str, every: int) -> None:
    """Start a store in an empty folder, or check that the one there was made the same way."""
    made_with = {"archive": archive, "every": every}
    if not is_cubes(location):
        folders, files = storage.list_folder(location)
        if folders or any(not file.name.startswith(".") for file in files):
            raise GabormarkError(f"{location} holds other files. Give --out an empty or new folder.")
        attributes = {VERSION_ATTRIBUTE: FORMAT_VERSION, **filters_of(model), **made_with}
        with storage.explained("write", location):
            zarr.open_group(_synced_store(location), mode="a", attributes=attributes)
    store = CubeStore.open(location)
    store.check_bank(model)
    for name, value in made_with.items():
        if store.attributes[name] != value:
            raise GabormarkError(
                f"{location} was made with {name} {store.attributes[name]}, not {value}. "
                "Give --out a new folder."
            )


class ResponseWriter:
    """A worker's side: writes each cube to its reserved row while the next ones are computed."""

    def __init__(self, location: str, run: Holder | None) -> None:
        self._location, self._run = location, run
        self._responses: dict[str, Any] = {}
        self._behind = ThreadPoolExecutor(_WRITES_AT_ONCE)
        self._writing: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._behind:
            for writing in self._writing:
                writing.result()

    def write(self, row: CubeRow, response: np.ndarray | None) -> None:
        """None blanks the row."""
        if len(self._writing) == _WRITES_AT_ONCE:
            self._writing.popleft().result()
        self._writing.append(self._behind.submit(self._write, row, response))

    def _write(self, row: CubeRow, response: np.ndarray | None) -> None:
        # A dead run's task can outlive it, and the next run gives the same rows to other frames.
        manifest = read_manifest(self._location)
        if manifest is None:
            raise GabormarkError(
                f"The workers cannot see {self._location}. Put it on S3 or on a shared disk."
            )
        if manifest.holder != self._run:
            raise GabormarkError(f"Another run has taken over {self._location}.")
        with storage.explained("write", self._location):
            if row.group not in self._responses:
                store, path = _synced_store(self._location), f"{row.group}/response"
                # Otherwise Zarr would compare every cube with the fill value before writing it.
                array = zarr.open_array(store, path=path, mode="r+").with_config({"write_empty_chunks": True})
                self._responses[row.group] = array
            # Given exactly a chunk's shape, Zarr makes no copy.
            self._responses[row.group][row.row : row.row + 1] = BLANK if response is None else response[None]


class CubeWriter:
    """The client's side: `reserve` rows, `grow` the arrays, let workers fill them, then `commit`."""

    def __init__(self, location: str, model: "Model") -> None:
        self._location, self._model = location, model
        committed = CubeStore.open(location)
        self._rows = committed.rows()
        self.names = {frame_size(group): name for name, group in committed.groups.items()}
        self._lengths = {name: group["response"].shape[0] for name, group in committed.groups.items()}
        with storage.explained("write", location):
            self._root = zarr.open_group(_synced_store(location), mode="r+", use_consolidated=False)
            with warnings.catch_warnings(action="ignore"):  # that the lease's folder is no Zarr group
                begun = set(self._root.group_keys()) - set(self._lengths)
            for name in begun:  # by a run that was killed
                del self._root[name]

    def holds(self, source: Source) -> bool:
        return {row.version for row in self._rows.get(source.name, ())} == {source.version}

    def reserve(self, source: Source, frames: Iterable[tuple[int, tuple[int, int]]]) -> dict[int, CubeRow]:
        """A row for each frame number and size. A changed source gets its old rows back where they fit."""
        old = {(row.group, row.frame): row.row for row in self._rows.get(source.name, ())}
        rows = {}
        for frame, size in frames:
            if size not in self.names:
                with storage.explained("write", self._location):
                    self._create_group(size)
            group = self.names[size]
            if (row := old.get((group, frame))) is None:
                row = self._lengths[group]
                self._lengths[group] += 1
            rows[frame] = CubeRow(group, row, *size, source.name, frame, source.version)
        return rows

    def grow(self) -> None:
        with storage.explained("write", self._location):
            for name, length in self._lengths.items():
                for column in ("response", *COLUMNS):
                    array = self._array(name, column)
                    if array.shape[0] != length:
                        array.resize((length, *array.shape[1:]))

    def commit(self, sources: Iterable[Source], rows: list[CubeRow]) -> None:
        """Record filled rows, and blank the ones that their sources no longer need."""
        old = {
            (row.group, row.row): (source, row)
            for source in sources
            for row in self._rows.pop(source.name, ())
        }
        reused = [row for row in rows if (row.group, row.row) in old]
        with storage.explained("write", self._location):
            self._write_columns(row for row in rows if (row.group, row.row) not in old)
            for row in reused:
                del old[row.group, row.row]
            with warnings.catch_warnings(
                action="ignore"
            ):  # that consolidation is not yet in the Zarr standard
                zarr.consolidate_metadata(_synced_store(self._location))
            for _, row in old.values():
                self._array(row.group, "response")[row.row] = BLANK
            # A changed source counts as done once its old rows have its new version, so that comes last.
            self._write_columns(
                [
                    *reused,
                    *(row._replace(version=source.version, error=REPLACED) for source, row in old.values()),
                ]
            )

    def _write_columns(self, rows: Iterable[CubeRow]) -> None:
        by_group = defaultdict(list)
        for row in rows:
            by_group[row.group].append(row)
        for name, members in by_group.items():
            places = np.array([row.row for row in members])
            for column, values in zip(
                COLUMNS, zip(*(row.values() for row in members), strict=True), strict=True
            ):
                array = self._array(name, column)
                array.oindex[places] = np.array(values, array.dtype)

    def _array(self, group: str, name: str) -> Any:
        return self._root[f"{group}/{name}".lstrip("/")]

    def _create_group(self, size: tuple[int, int]) -> None:
        width, height = size
        name = f"{width}x{height}" if self.names else ""
        group = self._root.create_group(name) if name else self._root
        bank, cube = self._model.bank, self._model.cube(np.zeros((height, width), np.uint8))
        axes = {
            "frequency": (bank.frequencies, "cycles a pixel"),
            "orientation": (bank.orientations, "degrees"),
            "y": (cube.y, "pixels"),
            "x": (cube.x, "pixels"),
        }
        for axis, (values, units) in axes.items():
            data = np.asarray(values, np.float64)
            group.create_array(
                axis, data=data, dimension_names=[axis], attributes={"units": units}, overwrite=True
            )
        for column, dtype in COLUMNS.items():
            group.create_array(
                column,
                shape=(0,),
                chunks=(_COLUMN_CHUNK,),
                dtype=dtype,
                dimension_names=["frame"],
                attributes={"units": TIME_UNITS} if column == "time" else None,
                overwrite=True,
            )
        group.create_array(
            "response",
            shape=(0, *cube.response.shape),
            chunks=(1, *cube.response.shape),
            dtype=np.complex64,
            fill_value=BLANK,
            chunk_key_encoding={"name": "default", "separator": "."},  # else each cube takes four folders
            compressors=None,  # responses are noise to a compressor, which would halve the speed
            dimension_names=["frame", *axes],
            attributes={"coordinates": " ".join(COLUMNS), "frame_width": width, "frame_height": height},
            overwrite=True,
        )
        self.names[size], self._lengths[name] = name, 0
