"""The few loops that BLAS cannot do are compiled by numba, and cached on disk."""

import os
import stat
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any

_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "nogil": True}


def compiled(function: Callable[..., None]) -> Callable[..., None]:
    """Compile on first use, so that a process which only reads a model never imports numba."""

    @wraps(function)
    def call(*arguments: Any) -> None:
        _dispatcher(function)(*arguments)

    return call


@cache
def _dispatcher(function: Callable[..., None]) -> Callable[..., None]:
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
