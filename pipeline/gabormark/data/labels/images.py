"""Finding the image files that a label file names."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from itertools import product
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.source import STILL_EXTENSIONS, is_video
from gabormark.data.labels.records import frame_name, split_frame

READERS = 8
STILL_SUFFIXES = tuple(f".{extension}" for extension in STILL_EXTENSIONS)

_ANOTHER_MACHINE = re.compile(r"[A-Za-z]:/|/|\w+://")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")
_PROBES = 20


def tidy(name: str) -> str:
    """One spelling for a path, whichever system it was written on."""
    name = name.strip().replace("\\", "/")
    return name if "://" in name else posixpath.normpath(name)


def is_foreign(name: str) -> bool:
    """Whether a tidy name starts from the top of a disk or a server, which may be another machine's."""
    return bool(_ANOTHER_MACHINE.match(name))


def stem_of(name: str) -> str:
    """A file's name without its folders, and without a still's extension."""
    name = posixpath.basename(name)
    return posixpath.splitext(name)[0] if name.lower().endswith(STILL_SUFFIXES) else name


def stands_alone(name: str) -> bool:
    """Whether a name is a whole location, which needs no folder."""
    return name.startswith(("/", "s3://"))


def inside(folder: str, name: str) -> str:
    """The location of a name that starts from a folder, unless it is a location already."""
    return storage.absolute(name if stands_alone(name) else storage.join(folder, name))


def path_ends(name: str) -> list[str]:
    """Ever shorter ends of a path."""
    start = _ANOTHER_MACHINE.match(name)
    parts = name[start.end() if start else 0 :].lstrip("/").split("/")
    return ["/".join(parts[drop:]) for drop in range(len(parts))]


class Found(NamedTuple):
    """A short name for an image, and its location. Where there is no such file, it was sought there."""

    name: str
    location: str
    exists: bool


class ImageFinder:
    """A tool writes the paths of the machine that it ran on, so leading folders are dropped until a file
    is found. The images of one folder share the answer, which keeps the look-ups few.
    """

    def __init__(self) -> None:
        self._exists, self._stills = cache(_exists), cache(_stills_by_stem)

    def find(self, names: Iterable[str], folders: Sequence[str], *, given: bool) -> dict[str, Found]:
        """For each tidy name. `given` says that the user chose the folder."""
        frames = {name: split_frame(name) for name in names}
        by_parent = defaultdict(list)
        for file in dict.fromkeys(file for file, _ in frames.values()):
            by_parent[posixpath.dirname(file)].append(file)
        places = {parent: self._search(siblings, folders, given) for parent, siblings in by_parent.items()}
        files = [file for siblings in by_parent.values() for file in siblings]
        with ThreadPoolExecutor(READERS) as threads:
            each = threads.map(lambda file: self._at(file, *places[posixpath.dirname(file)]), files)
            found = dict(zip(files, each, strict=True))
        return {
            name: Found(frame_name(short, frame), frame_name(location, frame), exists)
            for name, (file, frame) in frames.items()
            for short, location, exists in [found[file]]
        }

    def _search(self, siblings: list[str], folders: Sequence[str], given: bool) -> tuple[str, int]:
        """The folder (empty for names that stand alone) and which of a name's spellings to put in it."""
        places = list(_places(siblings[0], folders, given))
        if len(places) > 1:
            # A file with the very name, anywhere, comes before one with another extension.
            for exact, name, place in product(
                (True, False), siblings[:: len(siblings) // _PROBES + 1], places
            ):
                if self._at(name, *place, exact=exact).exists:
                    return place
        return places[0]

    def _at(self, name: str, folder: str, spelling: int, *, exact: bool = False) -> Found:
        short = _spellings(name)[spelling] if folder else name
        location = inside(folder, short)
        if (short.lower().endswith(STILL_SUFFIXES) or is_video(short)) and self._exists(location):
            return Found(short, location, True)
        stills = [] if exact else self._stills(storage.parent(location)).get(_stem_key(short), [])
        if len(stills) != 1:
            return Found(short, location, not exact and "." in stem_of(short) and self._exists(location))
        short, location = (posixpath.join(posixpath.dirname(path), stills[0]) for path in (short, location))
        return Found(short, location, True)


def _exists(location: str) -> bool:
    with suppress(storage.Forbidden):  # Reading it will tell.
        return storage.exists(location)
    return False


def _stills_by_stem(folder: str) -> dict[str, list[str]]:
    stills = defaultdict(list)
    with suppress(storage.Forbidden):
        for file in storage.list_folder(folder)[1]:
            if file.name.lower().endswith(STILL_SUFFIXES):
                stills[_stem_key(file.name)].append(file.name)
    return stills


def _stem_key(name: str) -> str:
    """Windows ignores case, macOS splits accents, and Label Studio stores spaces as underscores."""
    return unicodedata.normalize("NFKC", stem_of(name)).casefold().replace(" ", "_")


def _places(name: str, folders: Sequence[str], given: bool) -> Iterator[tuple[str, int]]:
    if stands_alone(name) and not given:
        yield "", 0
    exact = len(folders) == 1 and not given and not is_foreign(name)
    for spelling in range(1 if exact else len(_spellings(name))):
        yield from ((folder, spelling) for folder in folders)
    if stands_alone(name) and given:
        yield "", 0


def _spellings(name: str) -> list[str]:
    """The path's ends, and last the file's name before Label Studio stored it."""
    return [*path_ends(name), _UPLOAD_PREFIX.sub("", posixpath.basename(name))]
