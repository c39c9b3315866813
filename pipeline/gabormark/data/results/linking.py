"""Making a day's tracks from its shots, and giving its objects their tracks.

A day starts from the states that the day before left at midnight. Its part records a digest of all that it
was made from, so the manifest alone says which days are out of date, after a kill or in any order of arrival.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.content import digest
from gabormark.data.results.manifest import UNDATED, Linked, Manifest, Part, Reversal
from gabormark.data.results.shots import as_json, marked, read_shot, track_id, track_row
from gabormark.data.results.tables import TABLES, Built, new_part_name, read_part, stage_tables
from gabormark.method.tracking.records import Moment, Shot, Track

_ROWS_HELD = 10_000  # as Python objects


@dataclass(frozen=True)
class Day:
    """All that a day's tracks follow from."""

    name: str
    parts: list[Part]  # those with shots
    tracks: Part | None  # as they are now
    yesterday: Part | None  # its tracks
    has_tomorrow: bool
    verdicts: dict[int, bool]  # whether a track is reported, where a later day has changed that

    @property
    def inputs(self) -> int:
        carried = self.yesterday and self.yesterday.linked and self.yesterday.linked.carried
        revisions = sorted(part.revision for part in self.parts)
        return digest(revisions, carried or 0, self.has_tomorrow, sorted(self.verdicts.items()))


def unlinked_days(manifest: Manifest) -> list[Day]:
    """The days whose tracks are out of date, in order. Linking one may put the next out of date."""
    with_shots: dict[str, list[Part]] = {}
    for part in manifest.parts:
        if part.rows.get("shots"):
            with_shots.setdefault(part.day, []).append(part)
    tracks = dict(sorted((part.day, part) for part in manifest.parts if part.linked))
    reversals = [(day, each) for day, part in tracks.items() if part.linked for each in part.linked.reversals]
    days = (
        Day(
            name,
            with_shots.get(name, []),
            tracks.get(name),
            tracks.get(_beside(name, -1)),
            _beside(name, 1) in with_shots,
            {each.track: each.reported for later, each in reversals if each.first_day <= name < later},
        )
        for name in sorted(with_shots.keys() | tracks.keys())
    )
    return [
        day
        for day in days
        if not (day.tracks and day.tracks.linked and day.tracks.linked.inputs == day.inputs)
    ]


def link_day(day: Day, results: str, folder: str) -> list[Built]:
    """Stage the day's tracks, and its objects where their tracks have changed."""
    part = day.tracks or Part(name=new_part_name(day.name), rows={}, period=None)
    if not day.parts:
        return [stage_tables(results, folder, part, dict.fromkeys(part.rows))]
    linking = _Linking(read_part(results, day.yesterday, "states").to_pylist())
    for index, row, camera, shot in _shots_in_order(day.parts, results):
        linking.add(index, row, camera, shot)
    midnight = datetime.fromisoformat(_beside(day.name, 1)).replace(tzinfo=UTC) if day.has_tomorrow else None
    states = linking.finish(midnight)
    linked = Linked(
        inputs=day.inputs, carried=digest(states) if states else 0, reversals=tuple(linking.reversals)
    )
    tables = {"tracks": linking.tracks(), "states": pa.Table.from_pylist(states, TABLES["states"])}
    part = part.model_copy(update={"linked": linked})
    built = [stage_tables(results, folder, part, tables, is_new=day.tracks is None)]
    hidden = [track for track, is_reported in (linking.hidden | day.verdicts).items() if not is_reported]
    for index, part in enumerate(day.parts):
        objects = read_part(results, part, "objects")
        column = _tracks_of(objects, read_part(results, part, "shots"), linking.tracklets[index], hidden)
        if not column.equals(objects["track"]):
            objects = objects.set_column(objects.schema.get_field_index("track"), "track", column)
            built.append(stage_tables(results, folder, part, {"objects": objects}))
    return built


@dataclass
class _Tracklets:
    """The track of each tracklet of a part."""

    places: array = field(default_factory=lambda: array("q"))
    tracks: array = field(default_factory=lambda: array("q"))


def _place(row: Any, number: Any) -> Any:
    """A shot's row in its part and a tracklet's number, as one integer."""
    return (row << 32) + number


class _Linking:
    """A linker for each camera, and the tracks that they give."""

    def __init__(self, states: list[dict[str, Any]]) -> None:
        from gabormark.method.tracking.linking import Linker, State

        self._json = as_json(State)
        self._linkers: dict[str | None, Linker] = defaultdict(Linker)
        self._linkers.update(
            {row["camera"]: Linker(self._json.validate_json(row["state"])) for row in states}
        )
        carried = (track for linker in self._linkers.values() for track in linker.open_tracks())
        self._was_reported = {track.key: track.reported for track in carried}
        self._rows: list[dict[str, Any]] = []
        self._tables: list[pa.Table] = []
        self.tracklets: dict[int, _Tracklets] = defaultdict(_Tracklets)
        self.hidden: dict[int, bool] = {}  # False for each track that is not reported
        self.reversals: list[Reversal] = []

    def add(self, part: int, row: int, camera: str | None, shot: Shot) -> None:
        keys, ended = self._linkers[camera].add(shot)
        self.tracklets[part].places.extend(_place(row, number) for number in keys)
        self.tracklets[part].tracks.extend(map(track_id, keys.values()))
        for track in ended:
            self._judge(track, camera, has_ended=True)

    def finish(self, midnight: datetime | None) -> list[dict[str, Any]]:
        """End every track, but return the states of the cameras whose tracks may go on past midnight."""
        from gabormark.method.tracking.matching import STILL_SECONDS

        states = []
        for camera, linker in sorted(self._linkers.items(), key=lambda pair: pair[0] or ""):
            times = [each.last.time for each in linker.state if each.last.time]
            goes_on = bool(midnight and times and (midnight - max(times)).total_seconds() <= STILL_SECONDS)
            for track in linker.open_tracks():
                self._judge(track, camera, has_ended=not goes_on)
            if goes_on:
                states.append({"camera": camera, "state": self._json.dump_json(linker.state)})
        return states

    def tracks(self) -> pa.Table:
        self._pack()
        return pa.concat_tables(self._tables)

    def _judge(self, track: Track, camera: str | None, *, has_ended: bool) -> None:
        is_reported, began = track.reported, track.first.moment.time
        if began and self._was_reported.get(track.key, is_reported) != is_reported:
            first_day = str(began.astimezone(UTC).date())
            self.reversals.append(
                Reversal(track=track_id(track.key), first_day=first_day, reported=is_reported)
            )
        if not is_reported:
            self.hidden[track_id(track.key)] = False
        elif has_ended:
            self._rows.append(track_row(track, camera))
            if len(self._rows) == _ROWS_HELD:
                self._pack()

    def _pack(self) -> None:
        self._tables.append(pa.Table.from_pylist(self._rows, TABLES["tracks"]))
        self._rows = []


def _beside(day: str, days: int) -> str:
    """A day has no neighbour if it has no date, or lies at an end of the calendar."""
    return (
        ""
        if day in (UNDATED, str(date.min), str(date.max))
        else str(date.fromisoformat(day) + timedelta(days))
    )


def _shots_in_order(parts: list[Part], results: str) -> Iterator[tuple[int, int, str | None, Shot]]:
    """Each shot, with its part's index, its row and its camera. A part is held only while it has more."""
    from gabormark.method.tracking.linking import order

    tables = []
    for index, part in enumerate(parts):
        table = read_part(results, part, "shots", ["source", "origin", "frame", "camera", "time"])
        table = table.append_column("part", pa.repeat(index, len(table)))
        tables.append(table.append_column("row", pa.array(np.arange(len(table)))))
    left = Counter({index: len(table) for index, table in enumerate(tables)})
    batches = pa.concat_tables(tables).sort_by("time").to_batches(_ROWS_HELD)
    stored: dict[int, pa.ChunkedArray] = {}

    def first_of(row: dict[str, Any]) -> Moment:
        return Moment(marked(row["source"], row["origin"]), row["frame"], None, row["time"])

    for _, rows in groupby((row for batch in batches for row in batch.to_pylist()), lambda row: row["time"]):
        for row in sorted(rows, key=lambda row: order(first_of(row))):
            if (index := row["part"]) not in stored:
                stored[index] = read_part(results, parts[index], "shots", ["shot"])["shot"]
            shot = read_shot(stored[index][row["row"]].as_py(), first_of(row).source)
            yield index, row["row"], row["camera"], shot
            left[index] -= 1
            if not left[index]:
                del stored[index]


def _tracks_of(
    objects: pa.Table, shots: pa.Table, tracklets: _Tracklets, hidden: list[int]
) -> pa.ChunkedArray:
    """The objects' `track` column. An object that is in no shot keeps the track that it has."""
    shots = shots.combine_chunks()
    rows = pc.list_parent_indices(shots["frames"]).to_numpy()
    places = _place(rows, pc.list_flatten(shots["tracklets"]).to_numpy())
    known = pa.array(np.asarray(tracklets.places))
    tracks = pa.array(np.asarray(tracklets.tracks), mask=np.isin(tracklets.tracks, hidden))
    tracks = tracks.take(pc.index_in(places, known))
    sources = shots["source"].unique()

    def identity(source: Any, frame: Any, number: Any) -> pa.ChunkedArray:
        columns = pc.index_in(source, sources), frame, number
        return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in columns), " ")

    members = identity(
        shots["source"].take(rows), *(pc.list_flatten(shots[name]) for name in ("frames", "objects"))
    )
    member = pc.index_in(identity(objects["source"], objects["frame"], objects["object"]), members)
    return pc.if_else(member.is_valid(), tracks.take(member), objects["track"])
