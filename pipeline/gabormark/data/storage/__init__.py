"""Read and write by location: a plain `str` that is a path or an `s3://bucket/key` URL.

Every failure is a `StorageError` that names the location. S3 requests are first retried with backoff.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import ModuleType
from typing import Any, BinaryIO

from gabormark.data.storage import disk
from gabormark.data.storage.locations import Location, absolute, is_url, join, parent  # noqa: F401
from gabormark.data.storage.records import File, Forbidden, NotFound, StorageError  # noqa: F401


def _backend(location: str) -> ModuleType:
    if not is_url(location):
        return disk
    from gabormark.data.storage import s3

    return s3


def read_bytes(location: str) -> bytes:
    return _backend(location).read_bytes(location)


def open_file(location: str) -> BinaryIO:
    """A seekable reader, for a file too large to hold. On S3 it fetches ranges."""
    return _backend(location).open_file(location)


def write_bytes(location: str, data: bytes) -> None:
    """Write or replace a file, whole or not at all, making its folders."""
    _backend(location).write_bytes(location, data)


def create(location: str, data: bytes) -> bool:
    """Write a file unless there is one. Of several writers of different data, only one gets True."""
    return _backend(location).create(location, data)


def move(source: str, target: str) -> None:
    """Replace `target` with `source` in one step, within one disk or bucket."""
    _backend(source).move(source, target)


def delete(location: str) -> None:
    """Delete a file, if it is there."""
    _backend(location).delete(location)


def delete_folder(location: str) -> None:
    """Delete a folder and all that it holds, if it is there."""
    _backend(location).delete_folder(location)


def exists(location: str) -> bool:
    """Whether there is a file or a folder."""
    return _backend(location).exists(location)


def is_file(location: str) -> bool:
    try:
        describe(location)
    except NotFound:
        return False
    return True


def describe(location: str) -> File:
    """One file's size and age. A folder is `NotFound`."""
    return _backend(location).describe(location)


def list_folder(location: str) -> tuple[list[str], list[File]]:
    """The folders and the files directly in a folder, by name. A missing folder is empty."""
    return _backend(location).list_folder(location)


def list_files(location: str) -> Iterator[File]:
    """Stream every file at any depth under a folder, in no promised order. A missing folder is empty."""
    return _backend(location).list_files(location)


def zarr_store(location: str) -> Any:
    """A store for `zarr.open_group` or `xarray.open_zarr`."""
    return _backend(location).zarr_store(location)


def explained(action: str, location: str) -> AbstractContextManager[Any]:
    """Turn the faults that a `zarr_store` raises inside the block into `StorageError`s."""
    return _backend(location).explained(action, location)
