"""Finding the image files that a label file names."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from gabormark.data import storage
from gabormark.data.archive.listing import files_in
from gabormark.data.archive.source import STILL_EXTENSIONS

_ANOTHER_MACHINE = re.compile(r"[A-Za-z]:/|/|\w+://")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_PROBES = 20


def tidy(name: str) -> str:
    """One spelling for a path, whichever system it was written on."""
    name = name.strip().replace("\\", "/")
    return name if "://" in name else posixpath.normpath(name)


def inside(folder: str, name: str) -> str:
    """The location of a name that starts from a folder, unless it is a location already."""
    return storage.absolute(name if _stands_alone(name) else storage.join(folder, name))


def relative_to(folder: str, file: str, name: str) -> str:
    """A name that starts beside a file, respelt to start from a folder above the file."""
    name, between = tidy(name), storage.parent(file).removeprefix(folder).strip("/")
    return name if _ANOTHER_MACHINE.match(name) else posixpath.join(between, name)


class StillsByStem:
    """A folder's images, for formats that give an image's name without its extension."""

    def __init__(self, folder: str) -> None:
        names = files_in(folder, *(f".{extension}" for extension in STILL_EXTENSIONS))
        self._names = {posixpath.splitext(name)[0].casefold(): name for name in names}
        self._names |= {name.casefold(): name for name in names}

    def find(self, stem: str) -> str | None:
        return next(filter(None, map(self._names.get, _spellings(stem.casefold()))), None)


def find_images(names: Iterable[str], folders: Sequence[str], *, given: bool) -> dict[str, tuple[str, str]]:
    """For each tidy name, a short name and its location. `given` says that the user chose the folder.

    A tool writes the paths of the machine that it ran on, so leading folders are dropped until a
    file is found. The images of one folder share the answer, which keeps the look-ups few.
    """
    by_parent = defaultdict(list)
    for name in names:
        by_parent[posixpath.dirname(name)].append(name)
    found = {}
    for siblings in by_parent.values():
        folder, spelling = _search(siblings, folders, given)
        for name in siblings:
            short = _spellings(name)[spelling] if folder else name
            found[name] = short, inside(folder, short) if folder else name
    return found


def _search(siblings: list[str], folders: Sequence[str], given: bool) -> tuple[str, int]:
    """The folder (empty for names that stand alone) and which of a name's spellings to put in it."""
    places = list(_places(siblings[0], folders, given))
    if len(places) > 1:
        for name, (folder, spelling) in product(siblings[:: len(siblings) // _PROBES + 1], places):
            if storage.exists(inside(folder, _spellings(name)[spelling]) if folder else name):
                return folder, spelling
    return places[0]


def _places(name: str, folders: Sequence[str], given: bool) -> Iterator[tuple[str, int]]:
    if _stands_alone(name) and not given:
        yield "", 0
    exact = len(folders) == 1 and not given and not _ANOTHER_MACHINE.match(name)
    for spelling in range(1 if exact else len(_spellings(name))):
        yield from ((folder, spelling) for folder in folders)
    if _stands_alone(name) and given:
        yield "", 0


def _stands_alone(name: str) -> bool:
    return name.startswith(("/", "s3://"))


def _spellings(name: str) -> list[str]:
    """Ever shorter ends of the path, and last the file's name before Label Studio stored it."""
    start = _ANOTHER_MACHINE.match(name)
    parts = name[start.end() if start else 0 :].lstrip("/").split("/")
    return [*("/".join(parts[drop:]) for drop in range(len(parts))), _UPLOAD_PREFIX.sub("", parts[-1])]
