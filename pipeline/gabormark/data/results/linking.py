"""Making a day's tracks from its shots, and giving its objects their tracks.

A day starts from the states that the day before left at midnight. Its part records a digest of all that it
was made from, so the manifest alone says which days are out of date, after a kill or in any order of arrival.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.content import digest
from gabormark.data.results.manifest import UNDATED, Linked, Manifest, Part, Reversal
from gabormark.data.results.shots import track_id, track_row
from gabormark.data.results.slots import Slot, linked_slots, linker_at
from gabormark.data.results.tables import TABLES, Built, new_part_name, read_part, stage_tables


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
    at_dawn = {row["camera"]: row["state"] for row in read_part(results, day.yesterday, "states").to_pylist()}
    earlier = part if part.linked and part.linked.inputs else None  # `repair` clears that
    slots, tracks = linked_slots(results, day.parts, at_dawn, earlier)
    last_rows, hidden, states = _at_midnight(day, at_dawn | {slot.camera: slot.state for slot in slots})
    hidden.update(*(slot.hidden.tolist() for slot in slots))
    reversals = _reversals(at_dawn.values(), hidden)
    hidden = {track for track in hidden | day.verdicts.keys() if not day.verdicts.get(track)}
    objects, written = _objects_with_tracks(day, slots, hidden, results, folder)
    tables = {
        "tracks": pa.concat_tables([tracks, pa.Table.from_pylist(last_rows, TABLES["tracks"])]),
        "slots": pa.Table.from_pylist([slot._asdict() for slot in slots], TABLES["slots"]),
        "states": pa.Table.from_pylist(states, TABLES["states"]),
    }
    carried = digest(states) if states else 0
    linked = Linked(inputs=day.inputs, carried=carried, reversals=reversals, written=written)
    part = part.model_copy(update={"linked": linked})
    return [stage_tables(results, folder, part, tables, is_new=day.tracks is None), *objects]


def _at_midnight(
    day: Day, states: dict[str | None, bytes]
) -> tuple[list[dict[str, Any]], set[int], list[dict[str, Any]]]:
    """Of the tracks still open: the rows of those that end here, the unreported, and states that go on."""
    from gabormark.method.tracking.matching import STILL_SECONDS

    midnight = datetime.fromisoformat(_beside(day.name, 1)).replace(tzinfo=UTC) if day.has_tomorrow else None
    rows, hidden, going_on = [], set[int](), []
    for camera in sorted(states, key=lambda camera: camera or ""):
        linker = linker_at(states[camera])
        hidden.update(track_id(track.key) for track in linker.open_tracks() if not track.reported)
        times = [each.last.time for each in linker.state if each.last.time]
        if midnight and times and (midnight - max(times)).total_seconds() <= STILL_SECONDS:
            going_on.append({"camera": camera, "state": states[camera]})
        else:
            rows += [track_row(track, camera) for track in linker.open_tracks() if track.reported]
    return rows, hidden, going_on


def _reversals(at_dawn: Iterable[bytes], hidden: set[int]) -> tuple[Reversal, ...]:
    """The tracks that came over midnight, and are now judged otherwise."""
    reversals = []
    for track in (track for state in at_dawn for track in linker_at(state).open_tracks()):
        number, began = track_id(track.key), track.first.moment.time
        if began and track.reported != (is_reported := number not in hidden):
            first_day = str(began.astimezone(UTC).date())
            reversals.append(Reversal(track=number, first_day=first_day, reported=is_reported))
    return tuple(reversals)


def _beside(day: str, days: int) -> str:
    """A day has no neighbour if it has no date, or lies at an end of the calendar."""
    return (
        ""
        if day in (UNDATED, str(date.min), str(date.max))
        else str(date.fromisoformat(day) + timedelta(days))
    )


def _objects_with_tracks(
    day: Day, slots: list[Slot], hidden: set[int], results: str, folder: str
) -> tuple[list[Built], tuple[int, ...]]:
    """Stage the objects whose tracks have changed. Also returns a digest of those for each part."""
    own: dict[int, list[Slot]] = defaultdict(list)
    for slot in slots:
        for index in slot.parts:
            own[index].append(slot)
    built, written = [], []
    for index, part in enumerate(day.parts):
        tracks = np.concatenate([slot.tracks for slot in own[index]])
        unreported = hidden.intersection(tracks.tolist())
        written.append(digest(part.revision, [slot.inputs for slot in own[index]], sorted(unreported)))
        if day.tracks and day.tracks.linked and written[-1] in day.tracks.linked.written:
            continue
        objects = read_part(results, part, "objects")
        column = _tracks_of(
            objects,
            read_part(results, part, "shots", ["source", "digest", "frames", "objects", "tracklets"]),
            pa.array(np.concatenate([slot.tracklets for slot in own[index]])),
            pa.array(tracks, mask=np.isin(tracks, list(unreported))),
        )
        if not column.equals(objects["track"]):
            objects = objects.set_column(objects.schema.get_field_index("track"), "track", column)
            built.append(stage_tables(results, folder, part, {"objects": objects}))
    return built, tuple(written)


def _tracks_of(objects: pa.Table, shots: pa.Table, tracklets: pa.Array, tracks: pa.Array) -> pa.ChunkedArray:
    """The objects' `track` column, given the track of each tracklet. An object in no shot keeps its own."""
    shots = shots.combine_chunks()
    rows = pc.list_parent_indices(shots["frames"]).to_numpy()
    of_members = shots["digest"].to_numpy()[rows] ^ pc.list_flatten(shots["tracklets"]).to_numpy()
    tracks = tracks.take(pc.index_in(of_members, tracklets))
    sources = shots["source"].unique()

    def identity(source: Any, frame: Any, number: Any) -> pa.ChunkedArray:
        columns = pc.index_in(source, sources), frame, number
        return pc.binary_join_element_wise(*(column.cast(pa.string()) for column in columns), " ")

    members = identity(
        shots["source"].take(rows), *(pc.list_flatten(shots[name]) for name in ("frames", "objects"))
    )
    member = pc.index_in(identity(objects["source"], objects["frame"], objects["object"]), members)
    return pc.if_else(member.is_valid(), tracks.take(member), objects["track"])
