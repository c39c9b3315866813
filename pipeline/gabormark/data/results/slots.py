"""Linking a day's shots slot by slot, so that only what is new is linked.

A slot is one camera's shots of ten minutes, or those of one video that has no time. What it gave is stored
with a digest of its shots and of the state that it began with, and is used again while that is the same.
"""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.content import digest
from gabormark.data.results.manifest import Part
from gabormark.data.results.shots import as_json, marked, read_shot, track_id, track_row
from gabormark.data.results.tables import TABLES, read_part
from gabormark.method.tracking.records import Moment, Shot

if TYPE_CHECKING:
    from gabormark.method.tracking.linking import Linker

SLOT_SECONDS = 600

_NO_STATE = b"[]"


class Slot(NamedTuple):
    """What linking a slot gave. The arrays hold ids, and a tracklet's is its shot's digest XOR its number."""

    inputs: int
    state: bytes  # of the linker, afterwards
    tracklets: np.ndarray
    tracks: np.ndarray  # of each tracklet
    reported: np.ndarray  # of the tracks that ended in it
    hidden: np.ndarray  # the others
    camera: str | None = None  # these two are not stored
    parts: Iterable[int] = ()  # indices of those that hold its shots


def linker_at(state: bytes) -> Linker:
    from gabormark.method.tracking.linking import Linker, State  # a run with nothing to link needs neither

    return Linker(as_json(State).validate_json(state))


def linked_slots(
    results: str, parts: list[Part], at_dawn: dict[str | None, bytes], earlier: Part | None
) -> tuple[list[Slot], pa.Table]:
    """The parts' slots in order, and the tracks that ended in them. `earlier` is the day's part of tracks."""
    known, states = _stored_slots(read_part(results, earlier, "slots")), dict(at_dawn)
    groups = _groups(results, parts)
    reader = _ShotReader(results, parts, Counter(pc.list_flatten(groups["parts"]).to_pylist()))
    slots, kept, tables = [], [np.empty(0, np.int64)], []
    for group in (group for batch in groups.to_batches(16) for group in batch.to_pylist()):
        camera = group["camera"]
        state = states.get(camera, _NO_STATE)
        inputs = digest(camera, state, sorted(zip(group["digest"], group["source"], strict=True)))
        if slot := known.get(inputs):
            kept.append(slot.reported)
        else:
            slot, table = _link(reader.shots(group), camera, state, inputs)
            tables.append(table)
        reader.done_with(group)
        states[camera] = slot.state
        slots.append(slot._replace(camera=camera, parts=group["parts"]))
    old = read_part(results, earlier, "tracks")
    old = old.filter(pc.is_in(old["track"], pa.array(np.concatenate(kept))))
    return slots, pa.concat_tables([old, *tables])


def _link(
    shots: list[tuple[Shot, int]], camera: str | None, state: bytes, inputs: int
) -> tuple[Slot, pa.Table]:
    from gabormark.method.tracking.linking import State, order

    linker, tracks, ended = linker_at(state), dict[int, int](), []
    for shot, shot_digest in sorted(shots, key=lambda pair: order(pair[0].first)):
        keys, over = linker.add(shot)
        tracks |= {shot_digest ^ number: track_id(key) for number, key in keys.items()}
        ended += over
    rows = [track_row(track, camera) for track in ended if track.reported]
    slot = Slot(
        inputs,
        state=as_json(State).dump_json(linker.state),
        tracklets=np.fromiter(tracks.keys(), np.int64),
        tracks=np.fromiter(tracks.values(), np.int64),
        reported=np.array([row["track"] for row in rows], np.int64),
        hidden=np.array([track_id(track.key) for track in ended if not track.reported], np.int64),
    )
    return slot, pa.Table.from_pylist(rows, TABLES["tracks"])


def _stored_slots(table: pa.Table) -> dict[int, Slot]:
    slots = map(Slot, *(column.to_numpy() for column in table.columns), strict=True)
    return {int(slot.inputs): slot._replace(inputs=int(slot.inputs)) for slot in slots}


def _groups(results: str, parts: list[Part]) -> pa.Table:
    """A row for each slot, in order, with lists of its shots' parts, rows, sources, origins and digests."""
    from gabormark.method.tracking.linking import order

    tables = []
    for index, part in enumerate(parts):
        table = read_part(results, part, "shots", ["source", "origin", "digest", "camera", "time"])
        added = {
            "part": pa.repeat(index, len(table)),
            "row": np.arange(len(table)),
            "start": pc.floor_temporal(table["time"], SLOT_SECONDS, "second"),
            "video": pc.if_else(table["time"].is_null(), table["source"], ""),
        }
        tables.append(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | added))
    keys, lists = ["camera", "start", "video"], ["part", "row", "source", "origin", "digest"]
    grouped = pa.concat_tables(tables).group_by(keys, use_threads=False)
    groups = grouped.aggregate([*((name, "list") for name in lists), ("part", "distinct")])
    groups = groups.rename_columns([*keys, *lists, "parts"])
    firsts = groups["video"], pc.list_element(groups["origin"], 0), groups["start"]
    places = [
        order(Moment(marked(video, origin), time=start))
        for video, origin, start in zip(*(column.to_pylist() for column in firsts), strict=True)
    ]
    return groups.take(sorted(range(len(places)), key=places.__getitem__))


class _ShotReader:
    """Holds a part's shots from the first slot that needs them to the last that may."""

    def __init__(self, results: str, parts: list[Part], slots_left: Counter[int]) -> None:
        self._results, self._parts, self._slots_left = results, parts, slots_left
        self._held: dict[int, pa.ChunkedArray] = {}

    def shots(self, group: dict[str, Any]) -> list[tuple[Shot, int]]:
        """Each with its digest."""
        for index in group["parts"] - self._held.keys():
            self._held[index] = read_part(self._results, self._parts[index], "shots", ["shot"])["shot"]
        columns = (group[name] for name in ("part", "row", "source", "origin", "digest"))
        return [
            (read_shot(self._held[index][row].as_py(), marked(source, origin)), shot_digest)
            for index, row, source, origin, shot_digest in zip(*columns, strict=True)
        ]

    def done_with(self, group: dict[str, Any]) -> None:
        for index in group["parts"]:
            self._slots_left[index] -= 1
            if not self._slots_left[index]:
                self._held.pop(index, None)
