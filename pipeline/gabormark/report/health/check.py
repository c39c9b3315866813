"""The health of every camera in some results."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Any

from pydantic_core import to_jsonable_python

from gabormark.data.results.results import Results
from gabormark.report.health.activity import activities, newest_frame
from gabormark.report.health.counts import EPOCH, SLOT, read_counts
from gabormark.report.health.signs import find_sign, is_quiet_day
from gabormark.report.text import camera_name, counted

HISTORY = timedelta(days=23)  # A day to judge, and three earlier ones of the same weekday.
_UNKNOWN_DELAY = timedelta(days=1)


@dataclass(frozen=True)
class Trouble:
    """`camera` is None for the frames of no known camera. `kind` is silent, failing, frozen or few."""

    camera: str | None
    kind: str
    since: datetime
    message: str

    def __str__(self) -> str:
        return f"{camera_name(self.camera)}: {self.message}"


@dataclass(frozen=True)
class Health:
    """How many `cameras` were checked, and which were in trouble as of a time."""

    as_of: datetime
    cameras: int
    troubles: tuple[Trouble, ...]

    def to_dict(self) -> dict[str, Any]:
        return to_jsonable_python(self)

    def lines(self) -> list[str]:
        return list(map(str, self.troubles)) or [
            f"No trouble in {counted(self.cameras, 'camera')}, as of {self.as_of:%F %R} UTC."
        ]


def check_health(results: Results, clock: datetime | None = None, *, store: bool = False) -> Health | None:
    """None if no frame has a time. `clock` stands in for the present. `store` quickens the next check."""
    clock = clock or datetime.now(UTC)
    if not (newest := newest_frame(results, clock)):
        return None
    as_of = _scored_until(results, newest, clock)
    first = (newest - HISTORY - EPOCH) // SLOT
    start = EPOCH + first * SLOT
    counts = read_counts(results, start.date(), store=store)
    cameras = activities(counts, first, min(as_of - start, 2 * HISTORY) // SLOT + 1)
    troubles, quiet_day = [], is_quiet_day(cameras.values())
    for name in sorted(cameras, key=lambda name: name or ""):
        if sign := find_sign(cameras[name], quiet_day):
            since = start + int(sign.since) * SLOT
            troubles.append(Trouble(name, sign.kind, since, f"{sign.detail} since {since:%F %R} UTC"))
    return Health(as_of, len(cameras), tuple(troubles))


def _scored_until(results: Results, newest: datetime, clock: datetime) -> datetime:
    """The time up to which frames should be in the results by now, even if every camera has stopped."""
    runs = [run.started for run in results.manifest.runs if run.sources]
    if runs and runs[-1] - newest > HISTORY:
        return newest  # The archive had ended long before it was scored.
    waits = [later - earlier for earlier, later in pairwise(runs)]
    return max(newest, clock - (2 * median_low(waits) if len(waits) >= 3 else _UNKNOWN_DELAY))
