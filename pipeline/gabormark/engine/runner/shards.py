"""On a worker: list some of the archive, and cut what is to be done into shards."""

import pickle
import time
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.listing import Archive, Folder, Listing
from gabormark.data.archive.source import Source
from gabormark.engine.runner.job import Job, Outcome, Pending, not_shared

SHARD_SOURCES = 1000


class Shard(NamedTuple):
    """Stills of one camera in the order of their names, or one video.

    They stay packed on the client, which hands out `sources[first:stop]` without touching each.
    """

    packed: bytes
    first: int
    stop: int
    source_bytes: float  # on average

    @classmethod
    def of(cls, sources: list[Pending]) -> "Shard":
        size = sum(each.source.size for each in sources)
        return cls(pickle.dumps(sources), 0, len(sources), size / len(sources))

    def sources(self) -> list[Pending]:
        return pickle.loads(self.packed)[self.first : self.stop]


class Listed(NamedTuple):
    """The work that one turn of a listing found, and the turns that follow it."""

    stills: list[Shard]
    videos: list[Pending]  # and any other source that has portions
    turns: list[list[Folder]]
    outcome: Outcome


def list_turn(job: Job, folders: list[Folder]) -> Listed:
    if job.cubes:
        now = time.time()  # a cube has no age of its own, so `prune` counts from its scoring
        stored = {source._replace(modified=now): rows for source, rows in job.cubes.sources()}
        wanted = [
            each._replace(portions=[row for row in stored[each.source] if row.frame % job.every == 0])
            for each in job.select(list(stored))
        ]
        return Listed([], wanted, [], Outcome(skipped=len(stored) - len(wanted)))
    if not storage.is_url(job.archive.root) and not storage.exists(job.archive.root):
        raise not_shared(job.archive.root)
    listing = Listing(job.archive)
    sources, turns = listing.turn(folders)
    listed = Listed([], [], turns, Outcome(ignored=listing.ignored, unmatched=listing.unmatched))
    for neighbours in _cut(sources, job.archive):
        wanted = job.select(neighbours)
        listed.outcome.skipped += len(neighbours) - len(wanted)
        listed.videos.extend(each for each in wanted if each.source.is_video)
        if stills := [each for each in wanted if not each.source.is_video]:
            listed.stills.append(Shard.of(stills))
    return listed


def list_all(job: Job, outcome: Outcome) -> Iterator[Pending]:
    """All that a run would work on, listed in this process. `outcome` counts the rest."""
    turns = [[Folder()]]
    while turns:
        listed = list_turn(job, turns.pop())
        turns += listed.turns
        outcome.add(listed.outcome)
        yield from listed.videos
        yield from (pending for shard in listed.stills for pending in shard.sources())


def _cut(sources: list[Source], archive: Archive) -> Iterator[list[Source]]:
    """The cuts follow from the archive alone: not from timing, the workers, or what has been done."""
    named = sorted((archive.camera_of(source.name) or "", source) for source in sources)
    for _, pairs in groupby(named, lambda pair: pair[0]):
        own = [source for _, source in pairs]
        yield from (own[start : start + SHARD_SOURCES] for start in range(0, len(own), SHARD_SOURCES))
