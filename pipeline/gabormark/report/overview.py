"""One pass over results that keeps only what a report shows, so that memory follows a part's size."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.manifest import EMPTY_PART, Part
from gabormark.report.found import BY_KEY, FoundReader, first_rows
from gabormark.report.tallies import COUNTS, FolderTally, PeriodTally, Tally

_BINS, _FAILURES = 50, 25
_PLAUSIBLE_SECONDS = 200 * 365 * 86_400


class Gallery(NamedTuple):
    """Which frames a gallery takes, and in what order."""

    title: str
    about: str
    where: pc.Expression
    order: tuple[str, str]


_OK, _PAPER, _HAS_OBJECTS = pc.field("status") == "ok", pc.field("paper"), pc.field("objects") > 0
_RANKED = _PAPER & pc.field("score").is_valid()
GALLERIES = {
    "best": Gallery("The best", "The most probable objects.", _HAS_OBJECTS, ("highest", "descending")),
    "borderline": Gallery(
        "The borderline",
        "The least probable objects that were reported. False alarms show here first.",
        _HAS_OBJECTS,
        ("lowest", "ascending"),
    ),
    "empty": Gallery(
        "Empty frames",
        "A random choice of the frames with no object. Misses show here.",
        _OK & ~_PAPER & ~_HAS_OBJECTS,
        ("chance", "ascending"),
    ),
    "strongest": Gallery(
        "The strongest candidates",
        "The paper preset reports no objects. These are the frames whose first candidates score highest.",
        _RANKED,
        ("score", "descending"),
    ),
    "weakest": Gallery(
        "The weakest candidates",
        "The frames whose first candidates score lowest. They may hold nothing.",
        _RANKED,
        ("score", "ascending"),
    ),
}


class Overview:
    """`probabilities` is the objects' histogram. `chosen` and `failures` are rows of `FoundReader.frames`."""

    def __init__(self, reader: FoundReader, parts: Sequence[Part], pictures: int) -> None:
        """`pictures` is how many frames each gallery gets."""
        self.tallies = {name: Tally() for name in ("status", "error", "camera")}
        self.tallies |= {"source": FolderTally(), "time": PeriodTally(), "offset_seconds": PeriodTally()}
        self.probabilities = np.zeros(_BINS, int)
        self.chosen: dict[str, pa.Table] = {}
        self.failures: pa.Table | None = None
        for part in parts or [Part(name=EMPTY_PART, rows={}, period=None)]:
            self._add(reader, part, pictures)

    @property
    def totals(self) -> dict[str, int]:
        return {name: pc.sum(self.tallies["status"].table[name], min_count=0).as_py() for name in COUNTS}

    def _add(self, reader: FoundReader, part: Part, pictures: int) -> None:
        frames = reader.frames(part)
        for column, tally in self.tallies.items():
            tally.add(seconds_of(frames[column]) if column == "time" else frames[column], frames)
        probabilities = reader.results.read(part, "objects", ["probability"])["probability"]
        self.probabilities += np.histogram(probabilities, _BINS, (0, 1))[0]
        self.failures = first_rows(self.failures, frames.filter(~_OK), BY_KEY, _FAILURES)
        # Ties are many at a probability of 1. Chance spreads them over the archive.
        chance = np.random.default_rng(zlib.crc32(part.name.encode())).random(len(frames))
        frames = frames.append_column("chance", pa.array(chance))
        for name, gallery in GALLERIES.items():
            order = [gallery.order, ("chance", "ascending")]
            self.chosen[name] = first_rows(
                self.chosen.get(name), frames.filter(gallery.where), order, pictures
            )


def seconds_of(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Since 1970. A time centuries away comes from a camera with no clock, and counts as unknown."""
    seconds = pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return pc.if_else(pc.less(pc.abs(seconds), _PLAUSIBLE_SECONDS), seconds, None)
