"""Which objects get a crop, and which of them have one already."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.content import digest
from gabormark.data.results.manifest import Part
from gabormark.data.results.results import Results
from gabormark.report.crop_folder import OF_OBJECT, SCHEMA, file_name

_PLACE = ["frame", "object", "probability", "camera", "x_min", "y_min", "x_max", "y_max"]
_BEST_FIRST = [("track", "ascending"), ("quality", "descending")] + [
    (name, "ascending") for name in ("time", "source", "frame")
]


def day_digests(results: Results, settings: object) -> dict[str, int]:
    """For each day, a number that changes when its rows, its tracks or the settings do."""
    parts = defaultdict(list)
    for part in results.manifest.parts:
        parts[part.day].append(part.model_dump_json())
    return {day: digest(settings, *sorted(texts)) for day, texts in parts.items()}


def read_views(
    results: Results, part: Part, where: pc.Expression, best: int | None, look: object
) -> pa.Table:
    """Rows for the index, with no file yet. `look` is whatever else decides a crop's pixels."""
    objects = best_views(results.read(part, "objects").filter(where), best)
    places = zip(*(objects[name].to_pylist() for name in _PLACE), strict=True)
    added = {
        "file": pa.nulls(len(objects)),
        "part": pa.repeat(part.name, len(objects)),
        "digest": [digest(look, *place) for place in places],
    }
    return pa.table({name: objects[name] for name in OF_OBJECT} | added, SCHEMA)


def best_views(objects: pa.Table, count: int | None) -> pa.Table:
    """Each track's best. Rows from before there were tracks have no quality, and all stay."""
    if count is None:
        return objects
    tracked = objects.filter(pc.field("track").is_valid()).sort_by(_BEST_FIRST)
    tracks = tracked["track"].to_numpy()
    ranks = np.arange(len(tracks)) - np.searchsorted(tracks, tracks)
    older = objects.filter(pc.field("track").is_null() & pc.field("quality").is_null())
    return pa.concat_tables([tracked.filter(ranks < count), older])


def with_files(views: pa.Table, cut: pa.Table) -> pa.Table:
    """Give the views that have no file the one that was `cut` for them, even under another source's name."""
    cut = _unlisted(cut, views)
    files = dict(zip(_identities(cut), cut["file"].to_pylist(), strict=True))
    names = [
        name or files.pop(identity, None)
        for name, identity in zip(views["file"].to_pylist(), _identities(views), strict=True)
    ]
    renamed = {number: name for (number, _), name in files.items()}
    names = [
        name or renamed.pop(number, None)
        for name, number in zip(names, views["digest"].to_pylist(), strict=True)
    ]
    return views.set_column(0, "file", pa.array(names, pa.string()))


def with_new_names(views: pa.Table, taken: pa.ChunkedArray, extension: str) -> pa.Table:
    rows = views.select(["source", "frame", "object", "digest"]).to_pylist()
    plain = pa.array([file_name(row, extension) for row in rows], pa.string())
    clashes = pc.is_in(plain, taken).to_pylist()
    names = [file_name(row, extension, is_taken=clash) for row, clash in zip(rows, clashes, strict=True)]
    return views.set_column(0, "file", pa.array(names, pa.string()))


def stand_ins(before: pa.Table, index: pa.Table, new: pa.Table, unreadable: list[str]) -> pa.Table:
    """The earlier crops of the sources and tracks whose new ones could not be cut."""
    is_unreadable = pc.field("source").isin(pa.array(unreadable, pa.string()))
    tracks = new.filter(is_unreadable)["track"].drop_null().combine_chunks()
    return _unlisted(before, index).filter(is_unreadable | pc.field("track").isin(tracks))


def _unlisted(rows: pa.Table, index: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(pc.is_in(rows["file"], index["file"])))


def _identities(views: pa.Table) -> Iterable[tuple[int, str]]:
    return zip(views["digest"].to_pylist(), views["source"].to_pylist(), strict=True)
