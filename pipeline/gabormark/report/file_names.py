"""Where the pictures that are made from sources may go."""

import hashlib
import os
import re
from collections.abc import Iterable

from fsspec.utils import glob_translate

from gabormark.data import storage
from gabormark.data.archive.source import is_hidden
from gabormark.data.results.manifest import STATE
from gabormark.data.results.results import Results
from gabormark.data.results.rows import SCHEMAS
from gabormark.errors import UsageError

_UNSAFE = re.compile(r'^\.|[\x00-\x1f\x7f\\:*?"<>|%]')
_LONGEST = 200  # bytes, which leaves a suffix room within the usual 255


def safe_path(source: str) -> str:
    """A relative path that stays inside any folder, on any system, and that no other source shares."""
    return "/".join(map(_safe_name, source.split("/")))


def _safe_name(name: str) -> str:
    escaped = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", name).encode() or b"%"
    if len(escaped) <= _LONGEST:
        return escaped.decode()
    return f"{hashlib.sha256(escaped).hexdigest()[:16]}%{escaped[17 - _LONGEST :].decode(errors='ignore')}"


def check_picture_folder(folder: str, results: Results, names: Iterable[str]) -> None:
    """Refuse to write these pictures where `score` would take them in, or a dataset's readers meet them."""
    assert results.manifest.archive
    if _real(folder).startswith(tuple(f"{_real(results.location)}{name}/" for name in (*SCHEMAS, STATE))):
        raise UsageError(f"{folder} is among the results' own files. Choose another --out.")
    check_outside_archive(folder, results.archive_root, results.manifest.archive.glob, names)


def check_outside_archive(folder: str, root: str, glob: str | None, names: Iterable[str]) -> None:
    real, root = _real(folder), _real(root)
    is_taken = re.compile(glob_translate(glob or "**")).match
    inside = (path.removeprefix(root) for name in names if (path := real + name).startswith(root))
    if any(is_taken(name) and not is_hidden(name) for name in inside):
        raise UsageError(f"{folder} is in the archive, where `score` would take it in. Choose another --out.")


def _real(folder: str) -> str:
    """With its links followed, and a slash at its end."""
    return (folder if storage.is_url(folder) else os.path.realpath(folder)).rstrip("/") + "/"
