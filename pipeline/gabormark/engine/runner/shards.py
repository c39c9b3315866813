"""On a worker: list some of the archive, and cut what is to be done into shards."""

import pickle
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import NamedTuple

from gabormark.data import storage
from gabormark.data.archive.listing import Archive, Folder, Listing
from gabormark.data.archive.source import Source
from gabormark.data.results.manifest import Sizes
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
    sizes: Sizes | None = None  # from a survey

    @classmethod
    def of(cls, sources: list[Pending]) -> Shard:
        size = sum(each.source.size for each in sources)
        return cls(pickle.dumps(sources), 0, len(sources), size / len(sources))

    def sources(self) -> list[Pending]:
        sources = pickle.loads(self.packed)[self.first : self.stop]
        return [each._replace(sizes=self.sizes) for each in sources] if self.sizes else sources


@dataclass
class Survey:
    """Shards of one camera that wait for a look at a sample of its stills, which several tasks may share."""

    camera: str | None
    sample: list[Source]  # those that no task has taken yet
    shards: list[Shard]
    tasks: int = 0  # under way
    sizes: Sizes | None = None  # as found so far


class Listed(NamedTuple):
    """The work that one turn of a listing found, and the turns that follow it."""

    stills: list[Shard]
    videos: list[Pending]  # and any other source that has portions
    turns: list[list[Folder]]
    outcome: Outcome
    surveys: list[Survey]


def list_turn(job: Job, folders: list[Folder]) -> Listed:
    if job.cubes:
        now = time.time()  # a cube has no age of its own, so `prune` counts from its scoring
        stored = {source._replace(modified=now): rows for source, rows in job.cubes.sources()}
        selected, done = job.select(list(stored), None)
        wanted = []
        for each in selected:
            rows = [row for row in stored[each.source] if row.frame % job.every == 0]
            wanted.append(each._replace(portions=rows, total=len(rows)))
        return Listed([], wanted, [], Outcome(skipped=done), [])
    if not storage.is_url(job.archive.root) and not storage.exists(job.archive.root):
        raise not_shared(job.archive.root)
    listing = Listing(job.archive)
    sources, turns = listing.turn(folders)
    outcome = Outcome(
        listed=len(sources),
        ignored=listing.ignored,
        unmatched=listing.unmatched,
        unreadable=listing.unreadable,
        ignored_types=listing.ignored_types,
    )
    listed = Listed([], [], turns, outcome, [])
    for camera, own in _by_camera(sources, job.archive):
        wanted, done = job.select(own, camera)
        outcome.skipped, outcome.cameras[camera] = outcome.skipped + done, len(own)
        listed.videos.extend(each for each in wanted if each.source.is_video)
        stills = [each for each in wanted if not each.source.is_video]
        shards = [Shard.of(stills[at : at + SHARD_SOURCES]) for at in range(0, len(stills), SHARD_SOURCES)]
        if count := job.sample_size(camera, len(stills), of_video=False):
            listed.surveys.append(Survey(camera, [each.source for each in spread(stills, count)], shards))
        else:
            listed.stills.extend(shards)
    return listed


def spread[Item](items: Sequence[Item], count: int) -> list[Item]:
    """Up to so many, evenly spaced."""
    count = min(count, len(items))
    return [items[(2 * number + 1) * len(items) // (2 * count)] for number in range(count)]


def list_all(job: Job, outcome: Outcome) -> Iterator[Pending]:
    """All that a run would work on, listed in this process. `outcome` counts the rest."""
    turns = [[Folder()]]
    while turns:
        listed = list_turn(job, turns.pop())
        turns += listed.turns
        outcome.add(listed.outcome)
        yield from listed.videos
        for shard in chain(listed.stills, *(survey.shards for survey in listed.surveys)):
            yield from shard.sources()


def _by_camera(sources: list[Source], archive: Archive) -> Iterator[tuple[str | None, list[Source]]]:
    named = sorted((archive.camera_of(source.name) or "", source) for source in sources)
    for camera, pairs in groupby(named, lambda pair: pair[0]):
        yield camera or None, [source for _, source in pairs]
