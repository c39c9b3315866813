"""The data catalog: names for archives, labels, models, cubes and results, and the jobs that use them."""

import difflib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from zoneinfo import ZoneInfo

from gabormark.data import storage
from gabormark.data.archive.listing import Archive
from gabormark.data.archive.pattern import Window
from gabormark.data.archive.times import When, parse_moment
from gabormark.data.storage import Location
from gabormark.errors import GabormarkError, UsageError

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

    from gabormark.data.catalog.entries import ArchiveEntry, JobEntry, LabelsEntry

VERSIONS = ("1", "2")  # 2 only added keys, so both are read alike.
FILE_NAME = "data_catalog.yaml"
CATALOG_VARIABLE = "GABORMARK_CATALOG"
PER_CAMERA = ("regions", "ignore", "sizes")  # the keys of an archive that are given for each camera

Section = Literal["archives", "labels", "models", "cubes", "results"]

_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")
_SECRET = re.compile(r"secret|password|token|credential|access_?key", re.IGNORECASE)


def resolve(location: Location, section: Section) -> str:
    """The absolute path or URL that a path, a URL or an `@name` stands for."""
    name = _name_in(location)
    return storage.absolute(location) if name is None else read_catalog().entry(section, name).path


def open_labels(
    location: Location, *, images: Location | None = None, kind: str | None = None
) -> LabelsEntry:
    """Where labels and their images are. `images` and `kind` take the place of the catalog's."""
    from gabormark.data.catalog.entries import LabelsEntry

    name = _name_in(location)
    entry = read_catalog().entry("labels", name) if name else None
    return LabelsEntry.model_construct(
        path=entry.path if entry else resolve(location, "labels"),
        images=resolve(images, "archives") if images else entry and entry.images,
        kind=kind or (entry and entry.kind),
    )


def open_archive(location: Location, *, since: When | None = None, until: When | None = None) -> Archive:
    """An archive, limited to a window of time. Either bound takes the place of the catalog's `lookback`."""
    name = _name_in(location)
    if name is None:
        archive, lookback = Archive.at(resolve(location, "archives")), None
    else:
        entry: ArchiveEntry = read_catalog().entry("archives", name)
        archive = replace(Archive.at(entry.path), pattern=entry.path_pattern(), zone=ZoneInfo(entry.timezone))
        archive = replace(archive, regions=entry.regions, ignore=entry.ignore, sizes=entry.sizes)
        lookback = entry.lookback
    if since is None and until is None:
        return replace(archive, window=Window(datetime.now(UTC) - lookback)) if lookback else archive
    if not (archive.pattern and archive.pattern.has_time):
        raise UsageError(
            f"--since and --until choose files by the dates in their paths. Give the archive a `pattern` "
            f"such as {{camera}}/%Y-%m-%d/* in {FILE_NAME}, and use its @name."
        )
    start, end = (None if moment is None else parse_moment(moment, archive.zone) for moment in (since, until))
    if start and end and start >= end:
        raise UsageError(f"--since {since} is not before --until {until}.")
    return replace(archive, window=Window(start, end))


@dataclass(frozen=True)
class Catalog:
    """A catalog file. An entry is checked when it is used, so a wrong one stops only its own jobs."""

    location: str
    sections: dict[str, dict[str, Any]]

    def jobs(self) -> dict[str, JobEntry]:
        return {name: self.entry("jobs", name) for name in self.sections["jobs"]}

    def entry(self, section: str, name: str) -> Any:
        """The typed entry, with `${VARIABLES}` filled in and paths made absolute."""
        from pydantic import ValidationError

        from gabormark.data.catalog.entries import SECTIONS

        if name not in self.sections[section]:
            raise GabormarkError(self._missing(section, name))
        place, fields = f"{self.location}, {section}.{name}", self.sections[section][name]
        if not isinstance(fields, dict):
            raise GabormarkError(
                f"{place}: an entry is a set of keys. Put `path: …` on a line under its name."
            )
        given = {key: _expand(value, place) for key, value in fields.items() if value is not None}
        try:
            entry = SECTIONS[section].model_validate(given)
        except ValidationError as error:
            problems = (_explain(detail, SECTIONS[section].model_fields) for detail in error.errors())
            raise GabormarkError(f"{place}: {' '.join(problems)}") from None
        try:
            paths = {key: self.absolute(given[key]) for key in ("path", "images") if key in given}
        except UsageError as error:
            raise GabormarkError(f"{place}: {error}") from None
        return entry.model_copy(update=paths)

    def absolute(self, path: str) -> str:
        """A path written in this catalog, taken from the catalog's own folder."""
        if storage.is_url(path) or path.startswith("~") or Path(path).is_absolute():
            return storage.absolute(path)
        return storage.absolute(storage.join(storage.parent(self.location), path.replace("\\", "/")))

    def _missing(self, section: str, name: str) -> str:
        elsewhere = [other for other, entries in self.sections.items() if name in entries]
        if elsewhere:
            return f"@{name} is under `{elsewhere[0]}` in {self.location}, but must be under `{section}`."
        return f"{self.location} has no @{name} under `{section}`. {suggest(name, self.sections[section])}"


def find_catalog() -> str:
    """The catalog named by GABORMARK_CATALOG, else the nearest one in or above the working folder."""
    if named := os.environ.get(CATALOG_VARIABLE):
        return storage.absolute(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / FILE_NAME).is_file():
            return str(folder / FILE_NAME)
    raise GabormarkError(
        f"There is no {FILE_NAME} in {Path.cwd()} or above it. Go to its folder, or set {CATALOG_VARIABLE}."
    )


def read_catalog(location: Location | None = None) -> Catalog:
    """Read a catalog: by default, the one that `find_catalog` gives."""
    from gabormark.data.catalog.entries import SECTIONS
    from gabormark.data.yaml_file import read_yaml

    location = find_catalog() if location is None else storage.absolute(location)
    document = read_yaml(location)
    if not isinstance(document, dict):
        raise GabormarkError(f"{location} is not a catalog. It needs sections such as `archives:`.")
    if (version := str(document.pop("version", VERSIONS[-1]))) not in VERSIONS:
        raise GabormarkError(
            f"{location} has format version {version}, not {' or '.join(VERSIONS)}. Upgrade gabormark."
        )
    for section, entries in document.items():
        if section not in SECTIONS:
            raise GabormarkError(f"{location}: `{section}` is not a section. {suggest(section, SECTIONS)}")
        if not isinstance(entries or {}, dict):
            raise GabormarkError(f"{location}: under `{section}`, write each entry as `name:`, with no dash.")
    return Catalog(location, {section: document.get(section) or {} for section in SECTIONS})


def _name_in(location: Location) -> str | None:
    return location[1:] if isinstance(location, str) and location.startswith("@") else None


def _expand(value: Any, place: str) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}`."""

    def look_up(match: re.Match[str]) -> str:
        name, default = match.groups()
        if _SECRET.search(name):
            raise GabormarkError(
                f"{place}: ${{{name}}} looks like a secret, and would end up in logs and results."
            )
        if not os.environ.get(name) and default is None:
            raise GabormarkError(f"{place}: {name} is not set. Set it, or write ${{{name}:-a default}}.")
        return os.environ.get(name) or default

    if isinstance(value, dict):
        return {key: _expand(item, place) for key, item in value.items()}
    return _VARIABLE.sub(look_up, value) if isinstance(value, str) else value


def _explain(detail: ErrorDetails, known: Iterable[str]) -> str:
    key = ".".join(map(str, detail["loc"]))
    if detail["type"] == "extra_forbidden" and _SECRET.search(key):
        return f"`{key}` does not belong in a catalog. Give credentials in the environment."
    if detail["type"] == "extra_forbidden":
        return f"`{key}` is not a key here. {suggest(key, known)}"
    if detail["type"].startswith("missing"):
        return f"`{key}` is missing. Add it."
    if detail["type"] == "dict_type" and key in PER_CAMERA:
        return f'`{key}` is given for each camera. Write it under a camera\'s name, or under "*" for all.'
    if detail["type"] == "string_type":
        return f"`{key}` must be text. Put quotes around it."
    message = detail["msg"].removeprefix("Value error, ")
    return f"`{key}`: {message}." if key else f"{message}."


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that points from a wrong word to the known ones."""
    if close := difflib.get_close_matches(word.lower(), list(known), 1):
        return f"Did you mean `{close[0]}`?"
    return f"Choose from: {', '.join(known)}." if known else "Add it there."
