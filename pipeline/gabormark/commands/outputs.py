"""The guard on every file that a command writes where it is told: a slip must not destroy a user's own."""

from collections.abc import Callable
from typing import BinaryIO

from gabormark.data import storage
from gabormark.data.storage import Location
from gabormark.errors import UsageError


def output_file(out: Location, option: str, kind: str, is_ours: Callable[[BinaryIO], bool]) -> str:
    """The absolute location to write to. Only an empty file, or one of ours, may be there already.

    `kind` names what may be replaced, as in "a report".
    """
    location = storage.absolute(out)
    if not storage.exists(location):
        return location
    if not storage.is_file(location):
        raise UsageError(f"{option} {location} is a folder. Name a file.")
    if not storage.describe(location).size:
        return location
    with storage.open_file(location) as file:
        if is_ours(file):
            return location
    raise UsageError(f"{option} {location} is there already, and is not {kind}. Name another file.")


def page_file(out: Location, option: str) -> str:
    """For an HTML page, which is known by its title."""
    return output_file(out, option, "a gabormark page", lambda file: b"<title>gabormark: " in file.read(1000))
