"""Knowing a source by its bytes, whatever its name and age."""

from hashlib import blake2b, sha1
from pathlib import Path
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.source import disk_version, object_version

UNKNOWN = 0  # format 1 kept no digest of the bytes

_BLOCK = 1 << 18


class Content(NamedTuple):
    """Digests of all of a file, and of its start. A recording keeps the second while it grows."""

    whole: int
    opening: int


class Scored(NamedTuple):
    """A source as it was scored. `version` is None if the file is known to have changed since."""

    version: int | None
    content: int


def digest(*values: object) -> int:
    """63 bits, so that it fits any integer column."""
    return _number(blake2b("\0".join(map(str, values)).encode(), digest_size=8).digest())


def content_of(data: bytes) -> Content:
    whole = _number(sha1(data, usedforsecurity=False).digest())
    return Content(whole, whole)


def read_content(location: str) -> Content:
    running, opening = sha1(usedforsecurity=False), UNKNOWN
    with storage.open_file(location) as file:
        while block := file.read(_BLOCK):
            running.update(block)
            opening = opening or _number(running.digest())
    return Content(_number(running.digest()), opening)


def is_as_scored(location: str, scored: Scored) -> bool | None:
    """Whether a file has the bytes that made its rows. It is read only if its size, age or ETag is new.

    None means that one of those is new, and that the rows are of format 1. A missing file raises `NotFound`.
    """
    if version_digest(_version_of(location)) == scored.version:
        return True
    if scored.content == UNKNOWN:
        return None if scored.version else False
    return read_content(location).whole == scored.content


def version_digest(version: str) -> int:
    return int.from_bytes(blake2b(version.encode(), digest_size=16).digest()[:8], "little")


def _version_of(location: str) -> str:
    """As a listing gives it."""
    file = storage.describe(location)  # on a disk too, where it tells a folder from a file
    if storage.is_url(location):
        return object_version(file)
    with storage.explained("read", location):
        return disk_version(Path(location).stat())


def _number(digest: bytes) -> int:
    return int.from_bytes(digest[:8]) >> 1
