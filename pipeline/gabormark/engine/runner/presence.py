"""Telling an archive that has gone away from one that is empty. An unmounted disk leaves an empty folder."""

import os
from contextlib import suppress
from pathlib import Path

from gabormark.data import storage
from gabormark.errors import GabormarkError


def has_entries(folder: str) -> bool:
    if storage.is_url(folder):
        return storage.exists(folder)
    with suppress(OSError), os.scandir(folder) as entries:
        return any(True for _ in entries)
    return False


def folder_inode(folder: str) -> int:
    """It stays when files are deleted, and changes when the disk goes. 0 on S3, and for a missing folder."""
    with suppress(OSError):
        return 0 if storage.is_url(folder) else Path(folder).stat().st_ino
    return 0


def gone(folder: str) -> GabormarkError:
    return GabormarkError(
        f"The archive at {folder} has gone away, and nothing is left there. Check that its disk is mounted."
    )
