"""An archive, and the stream of sources in it."""

import logging
import os
import re
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from fnmatch import fnmatchcase
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.pattern import PathPattern, Stamp, Window
from gabormark.data.archive.source import Source, is_hidden, is_media
from gabormark.errors import GabormarkError

STREAMS_AT_ONCE = 16
SOURCES_A_TURN = 10_000

_GLOB_SIGN = re.compile(r"[*?\[]")
_NOT_UTF8 = re.compile("[\ud800-\udfff]")

_log = logging.getLogger(__name__)


class Region(NamedTuple):
    """The part of a frame to search: pixels from each minimum up to, but not including, its maximum."""

    x_min: int
    y_min: int
    x_max: int
    y_max: int


@dataclass(frozen=True)
class Archive:
    """Where sources are, which of them to take, and what their paths mean."""

    location: str
    root: str  # the folder that sources are named from
    glob: str | None = None
    pattern: PathPattern | None = None
    zone: tzinfo = UTC
    regions: Mapping[str, Region] = field(default_factory=dict)
    window: Window = field(default_factory=Window)

    @classmethod
    def at(cls, location: str) -> "Archive":
        """The archive at an absolute location: a folder, a glob or one file."""
        parts = location.split("/")
        if not storage.is_url(location):
            # A folder that really has brackets in its name is not a glob.
            fixed = max(at for at in range(len(parts) + 1) if at < 2 or Path("/".join(parts[:at])).exists())
        else:
            fixed = 3
        fixed += len(list(takewhile(lambda part: not _GLOB_SIGN.search(part), parts[fixed:])))
        if fixed < len(parts):
            return cls(location, "/".join(parts[:fixed]) or "/", "/".join(parts[fixed:]))
        if _is_file(location):
            return cls(location, storage.parent(location), _GLOB_SIGN.sub(r"[\g<0>]", parts[-1]))
        return cls(location, location)

    def location_of(self, name: str) -> str:
        return storage.join(self.root, name)

    def stamp(self, name: str) -> Stamp:
        """The camera and time in a source's path, each None if it gives none."""
        return (self.pattern and self.pattern.stamp(name)) or Stamp()

    def region_of(self, camera: str | None) -> Region | None:
        return self.regions.get(camera or "*") or self.regions.get("*")


class Listing:
    """An archive's sources, streamed in a fixed order. Memory follows the largest folder.

    Once it has been read, `ignored` counts files that are not media, and `unmatched` counts
    files and folders that a window had to leave out because their paths do not fit the pattern.
    """

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.ignored = self.unmatched = 0
        self._pattern = archive.pattern if archive.window else None
        self._glob = _compile_glob(archive.glob) if archive.glob else None
        self._glob_parts = (archive.glob or "**").split("/")

    def __iter__(self) -> Iterator[Source]:
        self.ignored = self.unmatched = 0
        root = self.archive.root
        if storage.is_url(root):
            yield from _in_turns(self._bucket("", 1))
        elif Path(root).is_dir():
            yield from self._folder("", (Path(root).stat(),))
        else:
            raise GabormarkError(f"There is no archive at {root}. Give a folder, a glob or a file.")
        if self.unmatched and self._pattern:
            _log.warning(
                "Left out %d paths that do not fit the pattern %s.", self.unmatched, self._pattern.text
            )

    def _folder(self, folder: str, ancestors: tuple[os.stat_result, ...]) -> Iterator[Source]:
        root = self.archive.root.rstrip("/") + "/"
        files, folders = _read_folder(root + folder)
        for name in files:
            if self._wants_file(name := folder + name) and (status := _status(root + name)):
                if stat.S_ISREG(status.st_mode):
                    yield Source(
                        name, status.st_size, status.st_mtime, f"{status.st_size}-{status.st_mtime_ns}"
                    )
                else:
                    self.ignored += 1
        for name in folders:
            status = _status(root + name) if self._wants_folder(name := folder + name) else None
            if status and not any(os.path.samestat(status, ancestor) for ancestor in ancestors):
                yield from self._folder(f"{name}/", (*ancestors, status))

    def _bucket(self, folder: str, breadth: int) -> Iterator[Iterator[Source]]:
        """Go down level by level while that can rule folders out, or until there are enough to list at once.

        `breadth` is how many folders like this one there would be if all branched alike.
        """
        levels = len(list(takewhile(lambda part: part != "**", self._glob_parts)))
        if self.archive.pattern and (self._pattern or breadth < STREAMS_AT_ONCE):
            levels = max(levels, self.archive.pattern.depth)
        if folder.count("/") >= levels:
            yield self._pages(folder)
            return
        folders, files = storage.list_folder(self.archive.location_of(folder))
        yield (_object(folder, file) for file in files if self._wants_file(folder + file.name))
        for name in folders:
            if self._wants_folder(folder + name):
                yield from self._bucket(f"{folder}{name}/", breadth * len(folders))

    def _pages(self, folder: str) -> Iterator[Source]:
        """Whenever a page ends outside the window, start the next one nearer to it."""
        from gabormark.data.storage import s3

        location = self.archive.location_of(folder)
        files, seen = s3.list_files(location), 0
        while file := next(files, None):
            seen += 1
            if self._wants_file(name := folder + file.name):
                yield _object(folder, file)
            elif self._pattern and seen % s3.PAGE == 0:
                skip = self._pattern.skip_to(name, self.archive.window)
                if skip and skip.startswith(folder):
                    files = s3.list_files(location, after=skip.removeprefix(folder))

    def _wants_file(self, name: str) -> bool:
        if self._glob and not self._glob.match(name):
            return False
        if not is_media(name):
            self.ignored += 1
            return False
        if not name.isascii() and _NOT_UTF8.search(name):
            _log.warning("Ignored %a: results can only hold names in UTF-8. Rename it.", name)
            self.ignored += 1
            return False
        return self._pattern is None or self._in_window(self._pattern.stamp(name))

    def _wants_folder(self, name: str) -> bool:
        if is_hidden(name) or not _glob_reaches(self._glob_parts, name):
            return False
        return self._pattern is None or self._in_window(self._pattern.folder_stamp(name))

    def _in_window(self, stamp: Stamp | None) -> bool:
        self.unmatched += stamp is None
        return stamp is not None and not self.archive.window.excludes(stamp)


def _in_turns(streams: Iterator[Iterator[Source]]) -> Iterator[Source]:
    """Read several streams at once in threads, for the pages of one come only one after another."""

    def read(stream: Iterator[Source]) -> tuple[list[Source], Iterator[Source]]:
        return list(islice(stream, SOURCES_A_TURN)), stream

    with ThreadPoolExecutor(STREAMS_AT_ONCE) as threads:
        turns = deque(threads.submit(read, stream) for stream in islice(streams, STREAMS_AT_ONCE))
        while turns:
            sources, stream = turns.popleft().result()
            following = [stream] if len(sources) == SOURCES_A_TURN else islice(streams, 1)
            turns.extend(threads.submit(read, stream) for stream in following)
            yield from sources


def _is_file(location: str) -> bool:
    if storage.is_url(location):
        return is_media(location.rpartition("/")[2]) and storage.exists(location)
    return Path(location).is_file()


def _object(folder: str, file: storage.File) -> Source:
    version = file.etag.strip('"') or f"{file.size}-{file.modified}"
    return Source(folder + file.name, file.size, file.modified, version)


def _compile_glob(glob: str) -> re.Pattern[str]:
    from fsspec.utils import glob_translate

    try:
        return re.compile(glob_translate(glob))
    except ValueError:
        raise GabormarkError(f"In {glob}, ** must stand alone between slashes, as in **/*.jpg.") from None


def _glob_reaches(glob_parts: list[str], folder: str) -> bool:
    """Whether a file below this folder could match."""
    parts = folder.split("/")
    for part, glob_part in zip(parts, glob_parts, strict=False):
        if glob_part == "**":
            return True
        if not fnmatchcase(part, glob_part):
            return False
    return len(parts) < len(glob_parts)


def _read_folder(path: str) -> tuple[list[str], list[str]]:
    """The sorted names of the files and the folders in a folder. One that has just been deleted has none."""
    files: list[str] = []
    folders: list[str] = []
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                (folders if entry.is_dir() else files).append(entry.name)
    except FileNotFoundError:
        return [], []
    except OSError as error:
        raise storage.StorageError(f"Cannot list {path}: {error.strerror}.") from None
    return sorted(files), sorted(folders)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)  # noqa: PTH116 - building a Path would double the cost of a listing
    except FileNotFoundError:
        return None
    except OSError as error:
        raise storage.StorageError(f"Cannot read {path}: {error.strerror}.") from None
