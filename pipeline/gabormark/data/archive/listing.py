"""An archive, and the stream of sources in it."""

import os
import posixpath
import re
import stat
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.links import Mounts, own_name, real_folder, with_links
from gabormark.data.archive.pattern import PathPattern, Stamp, Window
from gabormark.data.archive.source import Source, disk_version, is_hidden, is_media, object_version
from gabormark.data.storage.s3_odd_keys import is_odd
from gabormark.errors import GabormarkError

STREAMS_AT_ONCE = 16
FILES_A_TURN = 20_000
TURNS_THAT_FOLLOW = 8  # at most, from one turn

_GLOB_SIGN = re.compile(r"[*?\[]")
_ODD_KEY = "a key cannot hold //, a part that is . or .., or a control character, so rename it"
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


class Region(NamedTuple):
    """The part of a frame to search: pixels from each minimum up to, but not including, its maximum."""

    x_min: int
    y_min: int
    x_max: int
    y_max: int


type Polygon = tuple[tuple[float, float], ...]  # Its corners in order, as x and y in the frame's pixels.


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
    ignore: Mapping[str, tuple[Polygon, ...]] = field(default_factory=dict)  # where nothing is reported
    sizes: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # the least and greatest object

    @classmethod
    def at(cls, location: str) -> Archive:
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

    def check_exists(self) -> None:
        """S3 has no folders, so there a missing archive only looks empty."""
        if not storage.is_url(self.root) and not Path(self.root).is_dir():
            raise GabormarkError(f"There is no archive at {self.root}. Give a folder, a glob or a file.")

    def location_of(self, name: str) -> str:
        return storage.join(self.root, name)

    def stamp(self, name: str) -> Stamp:
        """The camera and time in a source's path, each None if it gives none."""
        return (self.pattern and self.pattern.stamp(name)) or Stamp()

    def camera_of(self, name: str) -> str | None:
        return self.pattern.camera(name) if self.pattern else None

    def region_of(self, camera: str | None) -> Region | None:
        return self.regions.get(camera or "*") or self.regions.get("*")

    def sizes_of(self, camera: str | None) -> tuple[float, float] | None:
        return self.sizes.get(camera or "*") or self.sizes.get("*")

    def ignored_in(self, camera: str | None) -> tuple[Polygon, ...]:
        """What is ignored for every camera, and for this one."""
        return self.ignore.get("*", ()) + self.ignore.get(camera or "", ())


class Folder(NamedTuple):
    """Where a listing goes on: a folder, or what is left of a large one."""

    name: str = ""  # below the archive's root, with a slash at its end
    above: tuple[str, ...] = ()  # on a disk: the real paths of the folders from the root down to it
    mounts: Mounts | None = None  # on a disk: where the links met on the way lead
    files: str | None = None  # on a disk: some of its files' names, joined by slashes
    after: str = ""  # on S3: the last key that has been listed
    breadth: int = 1  # on S3: how many folders like it there would be if all branched alike


class Listing:
    """An archive's sources, listed in turns that any worker can take. Memory follows the largest folder.

    `ignored` counts the files met that are not media, and `ignored_types` those that are not hidden either,
    by extension. `unmatched` counts files and folders that a window had to leave out because their paths
    do not fit the pattern. `unreadable` has a sentence for each entry that should be read and cannot be.
    A file that links give several names is listed once, unless `aliases` are asked for.
    """

    def __init__(
        self, archive: Archive, wants: Callable[[str], bool] = is_media, *, aliases: bool = False
    ) -> None:
        self.archive, self._wants, self._aliases = archive, wants, aliases
        self.ignored_types: Counter[str] = Counter()
        self.unreadable: list[str] = []
        self.ignored = self.unmatched = self._seen = 0
        self._pattern = archive.pattern if archive.window else None
        self._glob = _compile_glob(archive.glob) if archive.glob else None
        self._glob_parts = (archive.glob or "**").split("/")

    def __iter__(self) -> Iterator[Source]:
        self.archive.check_exists()
        turns = [[Folder()]]
        while turns:
            sources, later = self.turn(turns.pop())
            yield from sources
            turns += reversed(later)

    def turn(self, folders: list[Folder]) -> tuple[list[Source], list[list[Folder]]]:
        """List about FILES_A_TURN files. Returns their sources, and the folders of the turns that follow."""
        on_s3 = storage.is_url(self.archive.root)
        at_once, left, self._seen = STREAMS_AT_ONCE if on_s3 else 1, deque(folders), 0
        sources: list[Source] = []
        with ThreadPoolExecutor(at_once) as threads:
            while left and self._seen < FILES_A_TURN:
                some = [left.popleft() for _ in range(min(at_once, len(left)))]
                for found, below in threads.map(self._on_s3, some) if on_s3 else map(self._on_disk, some):
                    sources += found
                    left.extendleft(reversed(below))
        rest, step = list(left), max(at_once, -(-len(left) // TURNS_THAT_FOLLOW))
        return sources, [rest[start : start + step] for start in range(0, len(rest), step)]

    def _on_disk(self, folder: Folder) -> tuple[list[Source], list[Folder]]:
        path, below = f"{self.archive.root.rstrip('/')}/{folder.name}", []
        if not folder.above:
            folder = folder._replace(above=(real_folder(path),))
        mounts = folder.mounts or {folder.above[0]: ""}
        if folder.files is not None:
            files = folder.files.split("/")
        else:
            files, folders, links = self._read_folder(path, folder.name)
            real, own = folder.above[-1], own_name(mounts, folder.above[-1])
            targets = {name: real_folder(path + name) for name in links}
            named = {
                f"{own}{name}/": target
                for name, target in targets.items()
                if not _leads_back(folder, target) and not is_hidden(name)
            }
            mounts = with_links(mounts, named)
            for start in range(FILES_A_TURN, len(files), FILES_A_TURN):
                below.append(
                    folder._replace(mounts=mounts, files="/".join(files[start : start + FILES_A_TURN]))
                )
            for name in folders:
                target = targets.get(name, f"{real}{name}/")
                if not _leads_back(folder, target) and self._wants_folder(folder.name + name):
                    below.append(Folder(f"{folder.name}{name}/", (*folder.above, target), mounts))
        return list(self._sources(path, folder, mounts, files[:FILES_A_TURN])), below

    def _read_folder(self, path: str, name: str) -> tuple[list[str], list[str], list[str]]:
        """The sorted names of its files and of its folders, and which of the folders are links."""
        files, folders, links = [], [], []
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_symlink() and not self._leads_somewhere(entry.path, name + entry.name):
                        continue
                    if not entry.is_dir():
                        files.append(entry.name)
                        continue
                    folders.append(entry.name)
                    if entry.is_symlink():
                        links.append(entry.name)
        except FileNotFoundError:
            pass  # It has just been deleted.
        except OSError as error:
            if not name:
                raise storage.StorageError(f"Cannot list {path}: {error.strerror}.") from None
            self._cannot_read(name, error.strerror)
        return sorted(files), sorted(folders), links

    def _leads_somewhere(self, link: str, name: str) -> bool:
        """A link to what was deleted from the archive is harmless. One out of it may lead to a lost disk."""
        try:
            Path(link).stat()
            return True
        except FileNotFoundError:
            is_inside = real_folder(link).startswith(real_folder(self.archive.root))
            reason = None if is_inside or self._aliases else "the link leads nowhere"
        except OSError as error:
            reason = error.strerror
        is_taken = _glob_reaches(self._glob_parts, name) or (self._glob and self._glob.match(name))
        if reason and is_taken and not is_hidden(name):
            self._cannot_read(name, reason)
        return False

    def _sources(self, path: str, folder: Folder, mounts: Mounts, files: list[str]) -> Iterator[Source]:
        own_folder = own_name(mounts, folder.above[-1]) or ""
        for file in files:
            if not self._wants_file(name := folder.name + file):
                continue
            try:
                own, status = own_folder + file, os.lstat(path + file)
                if stat.S_ISLNK(status.st_mode):
                    own = own_name(mounts, os.path.realpath(path + file)) or own
                    status = Path(path, file).stat()
            except FileNotFoundError:
                continue
            except OSError as error:
                self._cannot_read(name, error.strerror)
                continue
            if not stat.S_ISREG(status.st_mode):
                self.ignored += 1
            elif own == name or self._aliases or not self._is_listed(own):
                yield Source(name, status.st_size, status.st_mtime, disk_version(status), status.st_ctime)

    def _is_listed(self, name: str) -> bool:
        """Whether a file is taken under this name, in this window of time or in another."""
        if not self._wants(name) or (self._glob and not self._glob.match(name)):
            return False
        return self._pattern is None or self._pattern.stamp(name) is not None

    def _on_s3(self, folder: Folder) -> tuple[list[Source], list[Folder]]:
        """Go down level by level while that can rule folders out, or until there are enough for threads."""
        levels = len(list(takewhile(lambda part: part != "**", self._glob_parts)))
        if self.archive.pattern and (self._pattern or folder.breadth < STREAMS_AT_ONCE):
            levels = max(levels, self.archive.pattern.depth)
        if folder.name.count("/") >= levels:
            return self._pages(folder)
        folders, files = storage.list_folder(self.archive.location_of(folder.name))
        for name in filter(is_odd, folders):
            self._cannot_read(f"{folder.name}{name}/", _ODD_KEY)
        return [_object(folder.name, file) for file in files if self._wants_key(folder.name + file.name)], [
            Folder(f"{folder.name}{name}/", breadth=folder.breadth * len(folders))
            for name in folders
            if not is_odd(name) and self._wants_folder(folder.name + name)
        ]

    def _pages(self, folder: Folder) -> tuple[list[Source], list[Folder]]:
        """Whenever a page ends outside the window, start the next one nearer to it."""
        from gabormark.data.storage import s3

        sources = []
        files = s3.list_files(self.archive.location_of(folder.name), after=folder.after)
        for count, file in enumerate(files, 1):
            if self._wants_key(name := folder.name + file.name):
                sources.append(_object(folder.name, file))
            elif self._pattern and count % s3.PAGE == 0:
                skip = self._pattern.skip_to(name, self.archive.window)
                if skip and skip.startswith(folder.name):
                    return sources, [folder._replace(after=skip.removeprefix(folder.name))]
            if count == FILES_A_TURN:
                return sources, [folder._replace(after=file.name)]
        return sources, []

    def _wants_key(self, name: str) -> bool:
        if not is_odd(name):
            return self._wants_file(name)
        if self._wants_file(posixpath.normpath("/" + "".join(filter(str.isprintable, name))).lstrip("/")):
            self._cannot_read(name, _ODD_KEY)
        return False

    def _cannot_read(self, name: str, reason: str | None) -> None:
        location = f"{self.archive.root.rstrip('/')}/{name}"
        self.unreadable.append(
            f"Cannot read {location if location.isprintable() else ascii(location)}: {reason}."
        )

    def _wants_file(self, name: str) -> bool:
        self._seen += 1
        if self._glob and not self._glob.match(name):
            return False
        if not self._wants(name):
            self.ignored += 1
            if not is_hidden(name):
                self.ignored_types[posixpath.splitext(name)[1].lower() or "no extension"] += 1
            return False
        if not name.isascii() and _NOT_UTF8.search(name):
            self._cannot_read(name, "results can only hold names in UTF-8, so rename it")
            return False
        return self._pattern is None or self._in_window(self._pattern.stamp(name))

    def _wants_folder(self, name: str) -> bool:
        if is_hidden(name) or not _glob_reaches(self._glob_parts, name):
            return False
        return self._pattern is None or self._in_window(self._pattern.folder_stamp(name))

    def _in_window(self, stamp: Stamp | None) -> bool:
        self.unmatched += stamp is None
        return stamp is not None and not self.archive.window.excludes(stamp)


def files_in(folder: str, *suffixes: str) -> list[str]:
    """The files of these types at any depth, without the hidden ones that systems leave behind."""

    def wants(name: str) -> bool:
        return name.lower().endswith(suffixes) and not is_hidden(name)

    if not storage.is_url(folder) and not Path(folder).is_dir():
        return []
    listing = Listing(Archive(folder, folder), wants, aliases=True)
    names = sorted(source.name for source in listing)
    if listing.unreadable:
        raise storage.StorageError(listing.unreadable[0])
    return names


def _leads_back(folder: Folder, target: str) -> bool:
    return any(above.startswith(target) for above in folder.above)


def _is_file(location: str) -> bool:
    if storage.is_url(location):
        return is_media(location.rpartition("/")[2]) and storage.exists(location)
    return Path(location).is_file()


def _object(folder: str, file: storage.File) -> Source:
    return Source(folder + file.name, file.size, file.modified, object_version(file))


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
