"""One pass over results that keeps only what a report shows, so that memory follows a part's size."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.manifest import EMPTY_PART, Part
from gabormark.report.found import KEY, FoundReader, first_rows
from gabormark.report.tallies import (
    BY_FOLDER,
    BY_NAME,
    BY_PERIOD,
    COUNTS,
    Tally,
    counts_of,
    folders_of,
)

_BINS, _FAILURES = 50, 25
_PARTS_AT_ONCE = 16
_PLAUSIBLE_SECONDS = 200 * 365 * 86_400
_GROUPINGS = {
    "status": BY_NAME,
    "error": BY_NAME,
    "camera": BY_NAME,
    "folder": BY_FOLDER,
    "time": BY_PERIOD,
    "offset": BY_PERIOD,
}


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


@dataclass(frozen=True)
class Survey:
    """`probabilities` is the objects' histogram. `chosen` and `failures` are rows of `FoundReader.frames`."""

    tallies: dict[str, Tally]
    probabilities: np.ndarray
    chosen: dict[str, pa.Table]
    failures: pa.Table

    @property
    def totals(self) -> dict[str, int]:
        return {name: pc.sum(self.tallies["status"].table[name], min_count=0).as_py() for name in COUNTS}


def survey(reader: FoundReader, parts: Sequence[Part], pictures: int) -> Survey:
    """`pictures` is how many frames each gallery gets."""
    surveys = [_survey_part(reader, Part(name=EMPTY_PART, rows={}, period=None), pictures)]
    for part in parts:
        surveys.append(_survey_part(reader, part, pictures))
        if len(surveys) > _PARTS_AT_ONCE:
            surveys = [_merge(surveys, pictures)]
    return _merge(surveys, pictures)


def _survey_part(reader: FoundReader, part: Part, pictures: int) -> Survey:
    frames = reader.frames(part)
    chance = np.random.default_rng(zlib.crc32(part.name.encode())).random(len(frames))
    frames = frames.append_column("chance", pa.array(chance))
    keys = {name: frames[name] for name in ("status", "error", "camera")} | {
        "folder": folders_of(frames["source"]),
        "time": _seconds(frames["time"]),
        "offset": frames["offset_seconds"],
    }
    counts = counts_of(frames)
    probabilities = reader.results.read(part, "objects", ["probability"])["probability"]
    return Survey(
        tallies={name: grouping.tally(counts, keys[name]) for name, grouping in _GROUPINGS.items()},
        probabilities=np.histogram(probabilities, _BINS, (0, 1))[0],
        chosen={
            name: _choose([frames.filter(gallery.where)], gallery, pictures)
            for name, gallery in GALLERIES.items()
        },
        failures=_first_failures([frames.filter(~_OK)]),
    )


def _seconds(times: pa.ChunkedArray) -> pa.ChunkedArray:
    """Since 1970. A time centuries away comes from a camera with no clock, and counts as unknown."""
    seconds = pc.divide(times.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return pc.if_else(pc.less(pc.abs(seconds), _PLAUSIBLE_SECONDS), seconds, None)


def _merge(surveys: list[Survey], pictures: int) -> Survey:
    return Survey(
        tallies={name: by.merge(each.tallies[name] for each in surveys) for name, by in _GROUPINGS.items()},
        probabilities=np.sum([each.probabilities for each in surveys], axis=0),
        chosen={
            name: _choose([each.chosen[name] for each in surveys], gallery, pictures)
            for name, gallery in GALLERIES.items()
        },
        failures=_first_failures([each.failures for each in surveys]),
    )


def _choose(tables: list[pa.Table], gallery: Gallery, count: int) -> pa.Table:
    """Ties are many at a probability of 1. Chance spreads them over the archive."""
    return first_rows(tables, [gallery.order, ("chance", "ascending")], count)


def _first_failures(tables: list[pa.Table]) -> pa.Table:
    return first_rows(tables, [(name, "ascending") for name in KEY], _FAILURES)
