"""Giving a file that symbolic links lead to one name in its archive.

The answer follows from the folders above a link alone, so workers that list apart agree on it.
"""

import os
from collections.abc import Mapping

# The real paths of the root and of the folders outside it that links lead to, with their names in the
# archive. Each ends in a slash, but for the root's empty name.
Mounts = Mapping[str, str]


def real_folder(path: str) -> str:
    return os.path.realpath(path).rstrip("/") + "/"


def own_name(mounts: Mounts, real: str) -> str | None:
    """The name of a real path by the first link that leads to it, or None if none does."""
    stop = len(real)
    while (stop := real.rfind("/", 0, stop)) >= 0:
        if (name := mounts.get(real[: stop + 1])) is not None:
            return name + real[stop + 1 :]
    return None


def with_links(mounts: Mounts, targets: Mapping[str, str]) -> Mounts:
    """Add one folder's links, given as their names and real targets."""
    if not targets:
        return mounts
    mounts = dict(mounts)
    for name, real in sorted(targets.items(), key=lambda link: (len(link[1]), link[0])):
        if own_name(mounts, real) is None:
            mounts[real] = name
    return mounts
