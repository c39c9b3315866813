"""Where the pictures that are made from sources may go."""

import hashlib
import re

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


def check_picture_folder(folder: str, results: Results) -> None:
    """In the archive they would be scored by the next run, and in a dataset they would break its readers."""
    assert results.manifest.archive
    root = results.archive_root.rstrip("/") + "/"
    inside = f"{folder}/".startswith(root) and not is_hidden(f"{folder}/".removeprefix(root))
    if inside and results.manifest.archive.glob is None:
        raise UsageError(f"{folder} is in the archive, where `score` would take it in. Choose another --out.")
    if f"{folder}/".startswith(tuple(f"{results.location}/{name}/" for name in (*SCHEMAS, STATE))):
        raise UsageError(f"{folder} is among the results' own files. Choose another --out.")
