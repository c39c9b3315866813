"""The Zarr store in which training's tasks leave arrays for one another."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from gabormark.data import storage
from gabormark.errors import GabormarkError

FORMAT_VERSION = 1
_VERSION_ATTRIBUTE = "gabormark_training_version"


@dataclass(frozen=True)
class ZarrShelf:
    """One array a name, in one uncompressed chunk, so that no two tasks ever share a chunk."""

    location: str

    @classmethod
    def create(cls, location: str) -> ZarrShelf:
        """An empty shelf. It takes the place of an earlier one, and of nothing else."""
        import zarr

        shelf = cls(location)
        if shelf.exists():
            storage.delete_folder(location)
        elif storage.exists(location) and not _is_empty_folder(location):
            raise GabormarkError(
                f"{location} holds something other than training cubes. Choose another place."
            )
        with storage.explained("write", location):
            zarr.create_group(storage.zarr_store(location), attributes={_VERSION_ATTRIBUTE: FORMAT_VERSION})
        return shelf

    def exists(self) -> bool:
        try:
            described = json.loads(storage.read_bytes(storage.join(self.location, "zarr.json")))
            return _VERSION_ATTRIBUTE in described["attributes"]
        except storage.NotFound, ValueError, KeyError, TypeError:
            return False

    def put(self, name: str, array: np.ndarray) -> None:
        import zarr
        from zarr.errors import ContainsArrayError

        store = storage.zarr_store(self.location)
        layout: dict[str, Any] = {
            "name": name,
            "shape": array.shape,
            "dtype": array.dtype,
            "chunks": tuple(max(side, 1) for side in array.shape),
            "chunk_key_encoding": {"name": "default", "separator": "."},  # no folder for each axis
            "compressors": None,
            "dimension_names": [f"{name.replace('/', '_')}_{axis}" for axis in range(array.ndim)],
        }
        with storage.explained("write", self.location):
            try:
                stored = zarr.create_array(store, **layout)
            except ContainsArrayError:
                # A task that runs again must not take the array away from under its readers.
                stored = zarr.open_array(store, path=name, zarr_format=3)
                if (stored.shape, stored.dtype) != (array.shape, array.dtype):
                    stored = zarr.create_array(store, overwrite=True, **layout)
            stored.with_config({"write_empty_chunks": True})[...] = array

    def get(self, name: str) -> np.ndarray:
        import zarr

        store = storage.zarr_store(self.location)
        with storage.explained("read", self.location):
            return np.asarray(zarr.open_array(store, path=name, mode="r", zarr_format=3)[...])

    def remove(self, folder: str) -> None:
        storage.delete_folder(storage.join(self.location, folder))


def _is_empty_folder(location: str) -> bool:
    try:
        storage.describe(location)
    except storage.NotFound:
        return storage.list_folder(location) == ([], [])
    return False
