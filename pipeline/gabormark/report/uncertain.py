"""Choosing the frames that a person's corrections would teach the model most about.

A frame is offered for a *subject*: a track, a spot where something stands still, or a stretch of a
recording in which nothing moving was found. A *lead* is one frame's view of a subject. Results are
reduced to leads a part at a time, and the leads are then taken in turn, so that the frames differ.
"""

import heapq
from bisect import bisect, insort
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gabormark.data.results.manifest import Part
from gabormark.data.results.results import Results
from gabormark.report.found import BY_KEY, KEY, FoundReader

_VIEWS = 2  # of one subject, at most
_SECOND_VIEW = 0.25  # its worth, beside the first's
_CELLS = 64  # across a frame and down it. Objects in the same or neighbouring cells are at one spot.
_STRETCH_SECONDS, _QUIET_STRETCH_SECONDS = 2, 60
_APART_SECONDS = 0.4  # between two frames of a video
# Shares of a frame that have changed: sensor noise stays below the first, and a vehicle passes the second.
_QUIET, _BUSY = 0.001, 0.02
_MOTION_DOUBT = 0.5  # The likeliest motion is as doubtful as an object at even odds.
_LEADS_KEPT, _LEADS_A_FRAME = 5000, 10

_FRAME = [*KEY, "width", "height", "camera", "time", "offset_seconds", "part", "paper"]
type _Lead = dict[str, Any]


def least_certain(
    reader: FoundReader, count: int, labelled: Callable[[str], Collection[int]]
) -> tuple[pa.Table | None, int]:
    """Frames with a `certainty`, best first, and how many there were to choose from.

    `labelled` gives the frames of a source that have labels already. They count as chosen.
    """
    tracks, choice, total = _Tracks(reader.results), _Choice(), 0
    most = max(_LEADS_KEPT, _LEADS_A_FRAME * count)
    found: pa.Table | None = None
    empty: pa.Table | None = None
    scores: dict[bool, list[np.ndarray]] = {False: [], True: []}  # of objects, and under the paper preset
    for part in reader.results.parts:
        frames = _frames(reader, part, labelled)
        total += len(frames.filter(~pc.field("labelled")))
        for is_paper, where in ((False, pc.field("objects") > 0), (True, pc.field("paper"))):
            scores[is_paper].append(_numbers(frames.filter(where), "score", -np.inf))
        of_objects = _object_leads(reader.results, part, frames, tracks)
        of_frames = _frame_leads(frames, of_objects)
        for leads in (of_objects, of_frames):
            for lead in leads.filter(pc.field("labelled")).to_pylist():
                choice.take(lead)
        found, empty = _reduced(found, of_objects, most), _reduced(empty, of_frames, most)
    if found is None or empty is None:
        return None, 0
    empty = _with_certainty(empty, *(np.sort(np.concatenate(scores[key])) for key in (False, True)))
    leads = pa.concat_tables([found, empty.select(found.column_names)])
    leads = leads.sort_by([("certainty", "ascending"), *BY_KEY])
    return leads.take(pa.array(choice.best(leads.to_pylist(), count), pa.int64())), total


class _Tracks:
    """Every track's probability, and whether it stands still. Its row and its objects may be parts apart."""

    def __init__(self, results: Results) -> None:
        parts = list(results.stream("tracks", ["track", "probability", "moving"]))
        self._rows = pa.concat_tables(parts).sort_by("track").combine_chunks() if parts else None

    def of(self, ids: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities are NaN for objects with no track."""
        if not self._rows:
            return np.full(len(ids), np.nan), np.zeros(len(ids), bool)
        at = np.searchsorted(self._rows["track"].to_numpy(), ids.fill_null(0).to_numpy())
        rows = self._rows.take(at.clip(max=len(self._rows) - 1))
        known = pc.equal(rows["track"], ids).fill_null(False).to_numpy()
        still = known & ~rows["moving"].fill_null(True).to_numpy()
        return np.where(known, _numbers(rows, "probability", np.nan), np.nan), still


def _frames(reader: FoundReader, part: Part, labelled: Callable[[str], Collection[int]]) -> pa.Table:
    """The part's scored frames. A `viewpoint` is a camera, or else a video or a folder of stills."""
    frames = reader.frames(part, with_scores=True).filter(pc.field("status") == "ok")
    done = {source: labelled(source) for source in frames["source"].unique().to_pylist()}
    flags = np.zeros(len(frames), bool)
    if any(done.values()):
        keys = zip(frames["source"].to_pylist(), frames["frame"].to_pylist(), strict=True)
        flags[:] = [frame in done[source] for source, frame in keys]
    folders = pc.replace_substring_regex(frames["source"], "[^/]*$", "")
    viewpoints = pc.coalesce(
        frames["camera"], pc.if_else(frames["offset_seconds"].is_null(), folders, frames["source"])
    )
    return frames.append_column("labelled", pa.array(flags)).append_column("viewpoint", viewpoints)


def _object_leads(results: Results, part: Part, frames: pa.Table, tracks: _Tracks) -> pa.Table:
    """An object's certainty is the mean of its own probability and its track's."""
    objects = results.read(
        part, "objects", [*KEY, "probability", "track", "x_min", "y_min", "x_max", "y_max"]
    )
    rows = objects.join(
        frames.select([*_FRAME, "viewpoint", "labelled"]), KEY, join_type="inner", use_threads=False
    )
    of_object, (of_track, still) = _numbers(rows, "probability"), tracks.of(rows["track"])
    column, row = _cells(rows, "x", "width"), _cells(rows, "y", "height")
    # With no track, as in older results, an object is known only by its spot.
    at_spot = still | np.isnan(of_track)
    spots = _joined("spot", rows["viewpoint"], pa.array(column), pa.array(row))
    # Objects in stills that are not known to stand still may be many that pass one place.
    at_spot &= still | rows["offset_seconds"].is_valid().to_numpy()
    others = pc.coalesce(_joined("track", rows["track"]), _joined("still", rows["source"]))
    certainty = np.where(np.isnan(of_track), of_object, (of_object + of_track) / 2)
    return _leads(
        rows,
        subject=pc.if_else(at_spot, spots, others),
        cell=pa.array(column * _CELLS + row, mask=~at_spot),
        certainty=certainty,
        order=certainty,
        still=still,
    )


def _cells(objects: pa.Table, axis: str, side: str) -> np.ndarray:
    """Along one axis, the cell that each object's middle is in."""
    middles = (_numbers(objects, f"{axis}_min") + _numbers(objects, f"{axis}_max")) / 2
    return (_CELLS * middles // _numbers(objects, side, 1)).astype(np.int64)


def _frame_leads(frames: pa.Table, of_objects: pa.Table) -> pa.Table:
    """The frames with no object but those that stand still. Their certainty waits for all the scores."""
    passing = of_objects.filter(~pc.field("still")).select(KEY)
    rows = frames.join(passing, KEY, join_type="left anti", use_threads=False)
    changed = _numbers(rows, "changed", np.nan)
    # A still object's own score says nothing of what else may be there.
    score = np.where(_numbers(rows, "objects") > 0, -np.inf, _numbers(rows, "score", -np.inf))
    motion = np.nan_to_num(np.interp(changed, (_QUIET, _BUSY), (0, 1)))
    seconds = np.where(changed <= _QUIET, _QUIET_STRETCH_SECONDS, _STRETCH_SECONDS)
    stretch = (_numbers(rows, "offset_seconds") // seconds).astype(np.int64)
    promise = _shares(score, changed) * np.where(np.isnan(changed), 1, motion)
    return _leads(
        rows,
        subject=_joined("stretch", rows["source"], pa.array(seconds), pa.array(stretch)),
        cell=pa.nulls(len(rows), pa.int64()),
        certainty=np.zeros(len(rows)),
        order=np.where(rows["paper"].to_numpy(), _shares(score, changed), 1 - promise),
        still=np.zeros(len(rows), bool),
        score=score,
        changed=np.nan_to_num(changed),
        motion=motion,
    )


def _with_certainty(leads: pa.Table, of_objects: np.ndarray, of_paper: np.ndarray) -> pa.Table:
    """A frame may hide a miss if it scores as frames with objects do, or if something moves in it."""
    score, changed = _numbers(leads, "score"), _numbers(leads, "changed")
    members, standing = defaultdict(list), np.zeros(len(leads))
    for index, viewpoint in enumerate(leads["viewpoint"].to_pylist()):
        members[viewpoint].append(index)
    for indices in members.values():
        standing[indices] = _shares(score[indices], changed[indices])
    doubt = np.maximum(_share_below(of_objects, score), _MOTION_DOUBT * _numbers(leads, "motion") * standing)
    certainty = np.where(leads["paper"].to_numpy(), _share_below(of_paper, score), 1 - doubt)
    return leads.set_column(leads.column_names.index("certainty"), "certainty", pa.array(certainty))


def _reduced(kept: pa.Table | None, leads: pa.Table, most: int) -> pa.Table:
    """Each subject's first and last lead by `order`. Of too many, each viewpoint keeps its first ones."""
    leads = leads.filter(~pc.field("labelled"))
    leads = (leads if kept is None else pa.concat_tables([kept, leads])).sort_by(
        [("order", "ascending"), *BY_KEY]
    )
    turns, counts = _turns(leads["subject"])
    leads = leads.filter((turns == 0) | (turns == counts - 1))
    return leads.take(np.sort(np.argsort(_turns(leads["viewpoint"])[0], kind="stable")[:most]))


class _Choice:
    """The frames that have been taken, and what a further one would add to them."""

    def __init__(self) -> None:
        self._frames: set[tuple[str, int]] = set()
        self._seconds: dict[str, list[float]] = defaultdict(list)  # by source, in order
        self._subjects: Counter[Any] = Counter()
        self._places: Counter[Any] = Counter()

    def best(self, leads: list[_Lead], count: int) -> list[int]:
        """The indices of the leads to take. A lead's worth only falls, so it is checked when it comes up."""
        waiting, chosen = [(-1.0, index) for index in range(len(leads))], list[int]()
        while waiting and len(chosen) < count:
            hoped, index = heapq.heappop(waiting)
            if (worth := self._worth(leads[index])) is None:
                continue
            if worth < -hoped:
                heapq.heappush(waiting, (-worth, index))
            else:
                self.take(leads[index])
                chosen.append(index)
        return chosen

    def take(self, lead: _Lead) -> None:
        self._subjects.update(_subjects_near(lead))
        if (lead["source"], lead["frame"]) not in self._frames and not lead["labelled"]:
            self._places.update(_places(lead))
        self._frames.add((lead["source"], lead["frame"]))
        insort(self._seconds[lead["source"]], lead["offset_seconds"] or 0)

    def _worth(self, lead: _Lead) -> float | None:
        """Its doubt, less for each frame of its subject, its camera and its hour. None if it adds nothing."""
        seconds, second = self._seconds[lead["source"]], lead["offset_seconds"] or 0
        nearest = seconds[max(bisect(seconds, second) - 1, 0) :][:2]
        views = self._subjects[next(_subjects_near(lead))]
        if views >= _VIEWS or any(abs(other - second) < _APART_SECONDS for other in nearest):
            return None
        crowding = 1 + sum(self._places[place] for place in _places(lead)) / 2
        # The small addend lets frames of which the model is sure spread out too.
        return (1.001 - lead["certainty"]) / 1.001 * _SECOND_VIEW**views / crowding**0.5


def _subjects_near(lead: _Lead) -> Iterator[Any]:
    """The lead's own subject first. A spot takes in its neighbours, since what stands still may waver."""
    if lead["cell"] is None:
        yield lead["subject"]
        return
    for across, down in product((0, -1, 1), repeat=2):
        yield lead["viewpoint"], lead["cell"] + across * _CELLS + down


def _places(lead: _Lead) -> list[Any]:
    return [lead["viewpoint"], (lead["viewpoint"], lead["time"] and lead["time"].hour)]


def _leads(rows: pa.Table, **columns: Any) -> pa.Table:
    return pa.table({name: rows[name] for name in (*_FRAME, "viewpoint", "labelled")} | columns)


def _joined(kind: str, *columns: Any) -> Any:
    """A text for each row, which is null where a column is."""
    return pc.binary_join_element_wise(kind, *(column.cast(pa.string()) for column in columns), " ")


def _numbers(table: pa.Table, column: str, missing: float = 0) -> np.ndarray:
    return table[column].cast(pa.float64()).fill_null(missing).to_numpy()


def _turns(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many rows before it have its value, and how many have it in all."""
    codes = column.combine_chunks().dictionary_encode().indices.to_numpy()
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    turns = np.empty(len(codes), int)
    turns[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return turns, counts[codes]


def _shares(score: np.ndarray, changed: np.ndarray) -> np.ndarray:
    """Each frame's rank, up to 1, by its score and then by how much of it has changed."""
    return (np.lexsort((changed, score)).argsort() + 1) / max(len(score), 1)


def _share_below(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted(ordered, values) / max(len(ordered), 1)
