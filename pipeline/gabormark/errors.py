"""Errors whose message is written for the user. The commands print them without a traceback."""


class GabormarkError(Exception):
    """Bad input or a failed job. The message names the cause and, where there is one, the fix."""


class UsageError(GabormarkError):
    """Arguments that make no sense, alone or together."""
