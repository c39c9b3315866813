"""Durations and moments, as users type them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo

from gabormark.errors import UsageError

When = str | date | datetime

_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# A capital M alone is left unmatched: it could mean months.
_DURATION = re.compile(r"(\d{1,4}(?:\.\d+)?) *(m|(?i:mins?|minutes?|h|hours?|d|days?|w|weeks?))")


def parse_duration(text: str) -> timedelta:
    """Read `90m`, `6h`, `2 days` or `1w`. Raises ValueError with the fix."""
    match = _DURATION.fullmatch(text.strip())
    if match is None or not float(match[1]):
        raise ValueError(f"{text} is not a duration; write it like 90m, 6h, 2d or 1w")
    return timedelta(**{_UNITS[match[2][0].lower()]: float(match[1])})


def parse_moment(moment: When, zone: tzinfo = UTC) -> datetime:
    """Read an ISO date or time (in `zone` unless it says), or a duration meaning that long ago."""
    text = str(moment).strip()
    with suppress(ValueError):
        return datetime.now(UTC) - parse_duration(text)
    try:
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or zone).astimezone(UTC)
    except ValueError, OverflowError:
        raise UsageError(
            f"{text} is not a time. Write it like 2026-03-31 or 2026-03-31T18:30, or 2d for two days ago."
        ) from None
