"""The few loops that BLAS cannot do are compiled by numba, and cached on disk."""

import os
import stat
import tempfile
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "nogil": True}


class compiled:
    """Compile on first use, so that a process which only reads a model never imports numba."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """What lets one compiled loop call another."""
        return self._dispatcher._numba_type_

    @cached_property
    def _dispatcher(self) -> Any:
        return _cached_on_disk(self._function)


def _cached_on_disk(function: Callable[..., Any]) -> Any:
    """numba caches beside the source, or else in the user's cache folder."""
    import numba

    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # both are read-only, as in many containers
        folder = _private_folder()
        if folder:
            numba.config.CACHE_DIR = str(folder)  # type: ignore[attr-defined]
        return numba.njit(function, cache=bool(folder), **_OPTIONS)


def _private_folder() -> Path | None:
    """The cache holds machine code, so it must be a folder that no other user can write to."""
    try:
        folder = Path(tempfile.gettempdir()) / f"gabormark-compiled-{os.getuid()}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return None
    return folder if status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700 else None
