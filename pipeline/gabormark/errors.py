"""Errors whose message is written for the user. The commands print them without a traceback."""

import platform


class GabormarkError(Exception):
    """Bad input or a failed job. The message names the cause and, where there is one, the fix."""


class UsageError(GabormarkError):
    """Arguments that make no sense, alone or together."""


def check_system() -> None:
    """Workers are given pipes by number, and results rely on POSIX renames and links."""
    if platform.system() == "Windows":
        raise GabormarkError("gabormark cannot run on Windows itself. Run it in WSL, or in a container.")
