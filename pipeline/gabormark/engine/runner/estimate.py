"""What a run would cost, from a trial on a few of its sources."""

import random
import time
from contextlib import closing
from dataclasses import dataclass, field, replace

from gabormark.engine.isolation import Child, pack, unpack
from gabormark.engine.runner.batches import frame_count
from gabormark.engine.runner.job import Job, Outcome, Pending
from gabormark.engine.runner.reader import Reader, split
from gabormark.engine.runner.shards import list_all

TRIAL_STILLS, TRIAL_VIDEOS, TRIAL_FRAMES = 16, 2, 50
TRIAL_SPANS = 2


@dataclass
class Estimate:
    """The work that a run would do. `seconds` is on one core; `frames` is exact only for stills."""

    stills: int = 0
    videos: int = 0
    again: int = (
        0  # of those, how many have rows that would be replaced, unless only their files' ages are new
    )
    size: int = 0  # bytes
    frames: int = 0
    seconds: float = 0.0


@dataclass
class _Sample:
    """A fair sample of a stream."""

    limit: int
    kept: list[Pending] = field(default_factory=list)
    seen: int = 0
    weight: int = 0

    def offer(self, pending: Pending, chance: random.Random) -> None:
        self.seen += 1
        self.weight += _weight(pending)
        if len(self.kept) < self.limit:
            self.kept.append(pending)
        elif (slot := chance.randrange(self.seen)) < self.limit:
            self.kept[slot] = pending


def _weight(pending: Pending) -> int:
    """What a source's frames are taken to be in proportion to."""
    if pending.portions is not None:
        return len(pending.portions)
    return pending.source.size if pending.source.is_video else 1


def estimate(job: Job, outcome: Outcome) -> Estimate:
    stills, videos, chance, found = _Sample(TRIAL_STILLS), _Sample(TRIAL_VIDEOS), random.Random(0), Estimate()
    for pending in list_all(job, outcome):
        (videos if pending.source.is_video else stills).offer(pending._replace(filing=None), chance)
        found.again += bool(pending.filing and pending.filing.held)
        found.size += pending.source.size
    with closing(Child()) as child:
        for sample in stills, videos:
            if weight := sum(map(_weight, sample.kept)):
                frames, seconds = unpack(child.run(pack(_trial, sample.kept, job)))
                found.frames += round(frames * sample.weight / weight)
                found.seconds += seconds * sample.weight / weight
    return replace(found, stills=stills.seen, videos=videos.seen)


def _trial(sample: list[Pending], job: Job) -> tuple[int, float]:
    """In the isolated process: the sources' frames, and the seconds that all of them would take."""
    reader, frames, seconds = Reader(job, TRIAL_FRAMES), 0, 0.0
    if not sample[0].source.is_video:
        list(reader.stretches(sample[:1]))  # the first frame of a size pays for plans and buffers
        return len(sample), len(sample) * _seconds_a_frame(reader, sample)
    for pending in sample:
        video = split(job, pending)[0] if pending.portions is None else pending
        if video and video.portions:
            count = sum(map(frame_count, video.portions))
            frames += count
            seconds += count * _seconds_a_frame(
                reader, [video._replace(portions=video.portions[:TRIAL_SPANS])]
            )
    return frames, seconds


def _seconds_a_frame(reader: Reader, sources: list[Pending]) -> float:
    started = time.perf_counter()
    done = sum(len(frames) for _, frames in reader.stretches(sources))
    return (time.perf_counter() - started) / max(done, 1)
