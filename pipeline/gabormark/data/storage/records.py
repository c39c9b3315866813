"""What every kind of storage reports: its files and its errors."""

from typing import NamedTuple

from gabormark.errors import GabormarkError


class StorageError(GabormarkError):
    """The disk or the server failed or refused. It says nothing about the file's content."""


class NotFound(StorageError):
    """There is no file at the location."""


class Forbidden(StorageError):
    """The file is there, but this user may not use it."""


class File(NamedTuple):
    """A listed file. `name` is relative to the listed folder, with forward slashes."""

    name: str
    size: int
    modified: float  # seconds since 1970
    etag: str = ""  # S3 only
