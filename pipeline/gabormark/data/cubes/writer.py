"""Growing a cubes store, so that a run killed at any moment can be resumed.

Workers only stage cubes, each as the bytes of one chunk. The client gives out rows, moves the chunks into
place and writes the columns. New rows count once the consolidated metadata, a single file, is replaced.
"""

import asyncio
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from gabormark.data import storage
from gabormark.data.cubes.reader import (
    COLUMNS,
    FORMAT_VERSION,
    REPLACED,
    TIME_UNITS,
    VERSION_ATTRIBUTE,
    CubeRow,
    CubeStore,
    Move,
    StagedCube,
    filters_of,
    frame_size,
    is_cubes,
)
from gabormark.data.results.journal import in_threads
from gabormark.data.results.lease import Lease
from gabormark.errors import GabormarkError

if TYPE_CHECKING:
    from gabormark.method.models.model import Model

BLANK = complex(np.nan, np.nan)
LOST = "its chunk was deleted or damaged"

_COLUMN_CHUNK = 8192


class _SyncedStore(LocalStore):
    """Syncs each file, so that a power cut loses no row."""

    async def set(self, key: str, value: Buffer) -> None:
        self._check_writable()
        await asyncio.to_thread(storage.write_bytes, str(self.root / key), value.to_bytes())


def _synced_store(location: str) -> Any:
    return storage.zarr_store(location) if storage.is_url(location) else _SyncedStore(location)


def create_store(location: str, model: Model, archive: str, every: int) -> None:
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


class CubeWriter:
    """Gathers whole sources' cubes, and commits them."""

    def __init__(self, lease: Lease, model: Model) -> None:
        self._lease, self._location, self._model = lease, lease.results, model
        committed = CubeStore.open(self._location)
        self._rows = committed.rows()
        self._staged: list[StagedCube] = []
        self._moved: list[CubeRow] = []
        self.names = {frame_size(group): name for name, group in committed.groups.items()}
        self._lengths = {name: group["response"].shape[0] for name, group in committed.groups.items()}
        with storage.explained("write", self._location):
            self._root = zarr.open_group(_synced_store(self._location), mode="r+", use_consolidated=False)
            with warnings.catch_warnings(action="ignore"):  # that the lease's folder is no Zarr group
                begun = set(self._root.group_keys()) - set(self._lengths)
            for name in begun:  # by a run that was killed
                del self._root[name]
            self.lost = self._forget_lost(committed)

    def _forget_lost(self, committed: CubeStore) -> list[str]:
        """Have the sources of missing and cut chunks stored again. Returns those chunks' locations."""
        sizes = {
            storage.join(self._location, name, "response", file.name): file.size
            for name in committed.groups
            for file in storage.list_folder(storage.join(self._location, name, "response"))[1]
        }
        whole = {
            name: prod(group["response"].chunks) * np.dtype(np.complex64).itemsize
            for name, group in committed.groups.items()
        }
        lost = [
            row._replace(version="", error=LOST)
            for rows in self._rows.values()
            for row in rows
            if not row.error and sizes.get(self._chunk_of(row)) != whole[row.group]
        ]
        for row in lost:
            self._place_chunk(row, None)  # a cut one would stop every reader
        self._write_columns(lost)
        return [self._chunk_of(row) for row in lost]

    def __bool__(self) -> bool:
        return bool(self._staged or self._moved)

    def add(self, staged: Iterable[StagedCube | Move]) -> None:
        for each in staged:
            if isinstance(each, Move):  # of two copies that claim the rows, the next run finds one as new
                rows = self._rows.pop(each.old, ())
                self._moved += [row._replace(source=each.new, version=each.version) for row in rows]
            else:
                self._staged.append(each)

    def plan(self, workers: int) -> list[Any]:
        """Workers have nothing to prepare for a commit."""
        return []

    def commit(self, prepared: Sequence[Any]) -> None:
        """A changed source gets its old rows back where they fit, and the others of them are blanked."""
        self._lease.commit()  # fails if another run has taken over
        frames, self._staged = sorted(self._staged, key=lambda each: (each.row.source, each.row.frame)), []
        old = {
            (row.source, row.frame, row.group): row._replace(version=version, error=REPLACED)
            for name, version in {(row.source, row.version) for row, _ in frames}
            for row in self._rows.pop(name, ())
        }
        added, rewritten = [], []
        with storage.explained("write", self._location):
            for row, chunk in _with_sizes(frames):
                group = self._group_for((row.width, row.height))
                if earlier := old.pop((row.source, row.frame, group), None):
                    rewritten.append((row._replace(group=group, row=earlier.row), chunk))
                else:
                    added.append((row._replace(group=group, row=self._lengths[group]), chunk))
                    self._lengths[group] += 1
            rewritten += [(row, None) for row in old.values()]
            self._grow()
            in_threads(lambda frame: self._place_chunk(*frame), added + rewritten)
            self._write_columns(row for row, _ in added)
            with warnings.catch_warnings(action="ignore"):  # that consolidation is not in the standard yet
                zarr.consolidate_metadata(_synced_store(self._location))
            # A changed source counts as done once its old rows have its new version, so that comes last.
            self._write_columns([*(row for row, _ in rewritten), *self._moved])
        self._moved = []

    def _grow(self) -> None:
        for (name, length), column in product(self._lengths.items(), ("response", *COLUMNS)):
            if (array := self._array(name, column)).shape[0] != length:
                array.resize((length, *array.shape[1:]))

    def _place_chunk(self, row: CubeRow, staged: str | None) -> None:
        """A row with no chunk reads as NaN."""
        if staged:
            storage.move(staged, self._chunk_of(row))
        else:
            storage.delete(self._chunk_of(row))

    def _chunk_of(self, row: CubeRow) -> str:
        return storage.join(self._location, row.group, "response", f"c.{row.row}.0.0.0.0")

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

    def _group_for(self, size: tuple[int, int]) -> str:
        if size not in self.names:
            self._create_group(size)
        return self.names[size]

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


def _with_sizes(frames: list[StagedCube]) -> Iterator[tuple[CubeRow, str | None]]:
    """A failed frame takes the size of its source's other frames. With none, it can be in no group."""
    sizes = {row.source: (row.width, row.height) for row, _ in frames if row.width}
    for row, chunk in frames:
        if size := (row.width, row.height) if row.width else sizes.get(row.source):
            yield row._replace(width=size[0], height=size[1]), chunk
