"""The journal: numbered manifests, of which the highest is the truth.

Only one writer can create each number, so an overtaken run cannot commit, whatever its clock says.
"""

import json
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from gabormark.data import storage
from gabormark.data.results.manifest import (
    FORMAT_VERSION,
    STATE,
    Manifest,
    Rename,
    part_location,
    staging_location,
)
from gabormark.errors import GabormarkError

REQUESTS_AT_ONCE = 16


def in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For storage requests, which mostly wait."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(function, items))


def journal_location(results: str) -> str:
    return storage.join(results, STATE, "journal")


def _entry(results: str, number: int) -> str:
    return storage.join(journal_location(results), f"{number:012}.json")


def _numbers(results: str) -> list[int]:
    names = (file.name for file in storage.list_files(journal_location(results)))
    return sorted(int(name[:12]) for name in names if re.fullmatch(r"\d{12}\.json", name))


def read_manifest(results: str) -> Manifest | None:
    """The latest entry, or None where there are no results."""
    while numbers := _numbers(results):
        location = _entry(results, numbers[-1])
        with suppress(storage.NotFound):  # a later entry has replaced it
            return _parse(storage.read_bytes(location), location)
    return None


def _parse(data: bytes, location: str) -> Manifest:
    try:
        document = json.loads(data)
        if document["format"] > FORMAT_VERSION:
            raise GabormarkError(
                f"{location} has format version {document['format']}, and this gabormark reads "
                f"up to {FORMAT_VERSION}. Upgrade gabormark."
            )
        return Manifest.model_validate(_from_format_1(document) if document["format"] == 1 else document)
    except ValueError, KeyError, TypeError:
        raise GabormarkError(f"{location} is damaged. Restore it, or score into new results.") from None


def _from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Its parts are brought up to date by the next run that writes, and until then as they are read."""
    for entry in document["lineage"]:
        paths = {"pattern": document["archive"]["pattern"], "timezone": document["archive"]["zone"]}
        entry["recipe"] |= paths | {"tracks": False, "each_frame": True}
    if document["on_change"] == "rescore":
        others = set(range(len(document["lineage"]))) - {document["current"]}
        document["rescore"] = {"recipes": sorted(others)}
    return document | {"format": FORMAT_VERSION}


def append(results: str, manifest: Manifest) -> bool:
    """Make this the latest entry. False if another run got there first."""
    location, data = _entry(results, manifest.number), manifest.model_dump_json().encode()
    if not storage.create(location, data):
        try:
            if storage.read_bytes(location) != data:  # a retried request can collide with itself
                return False
        except storage.NotFound:
            return False
    numbers = _numbers(results)
    if numbers[-1] != manifest.number:  # the number was free only because it is long past
        return False
    # The entry before stays, so that a listing made during the change cannot come back empty.
    for number in numbers[:-2]:
        storage.delete(_entry(results, number))
    return True


def carry_out(results: str, manifest: Manifest) -> None:
    """Do an entry's steps, or those of them that are left. Any run may, since each staged file moves once."""

    def do(step: Rename) -> None:
        target = part_location(results, step.table, step.part)
        if step.staged is None:
            storage.delete(target)
            return
        with suppress(storage.NotFound):
            storage.move(staging_location(results, step.staged), target)

    for stage in manifest.steps:
        in_threads(do, stage)
