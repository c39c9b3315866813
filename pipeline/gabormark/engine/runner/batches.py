"""Cutting shards into batches: long enough to hide Dask's cost, and short toward the end."""

import sys
from collections import deque
from itertools import chain

from gabormark.data.archive.source import Source
from gabormark.data.results.manifest import Sizes, widest
from gabormark.engine.runner.job import Outcome, Pending, Portion
from gabormark.engine.runner.shards import Listed, Shard, Survey

BATCH_SECONDS = 10.0
FEWEST_FRAMES, FIRST_FRAMES, MOST_FRAMES = 8, 32, 8000
MOST_BYTES = 1 << 30  # so that a folder of far larger pictures does not make one batch last for hours
BATCHES_AHEAD = 3  # for each worker


def frame_count(portion: Portion) -> int:
    return len(portion.wanted()) if hasattr(portion, "wanted") else 1


class Batches:
    """The work that has been listed and not yet handed out."""

    def __init__(self) -> None:
        self.videos: deque[Pending] = deque()  # not yet split
        self.surveys: deque[Survey] = deque()  # not yet made
        self._shards: deque[Shard] = deque()
        self._stills = 0
        self._portions: deque[tuple[Pending, int, Portion]] = deque()
        self._frames = FIRST_FRAMES

    def add(self, listed: Listed) -> None:
        self.videos += listed.videos
        self.surveys += listed.surveys
        self._shards += listed.stills
        shards = chain(listed.stills, *(survey.shards for survey in listed.surveys))
        self._stills += sum(shard.stop - shard.first for shard in shards)

    def take_sample(self) -> tuple[Survey, list[Source]]:
        """The next survey, and a task's share of it."""
        survey = self.surveys[0]
        sample, survey.sample = survey.sample[:FIRST_FRAMES], survey.sample[FIRST_FRAMES:]
        survey.tasks += 1
        if not survey.sample:
            self.surveys.popleft()
        return survey, sample

    def add_surveyed(self, survey: Survey, sizes: Sizes | None) -> bool:
        """Take what a task has found. Returns whether that ends the survey, and frees its shards."""
        survey.tasks, survey.sizes = survey.tasks - 1, widest(survey.sizes, sizes)
        if survey.tasks or survey.sample:
            return False
        self._shards += (shard._replace(sizes=survey.sizes) for shard in survey.shards)
        return True

    def add_split(self, pending: Pending) -> int:
        """Returns how many portions there are to do."""
        numbered = enumerate(pending.portions or (), pending.first)
        wanted = [(pending, number, portion) for number, portion in numbered if number not in pending.done]
        self._portions += wanted
        return len(wanted)

    def useful_workers(self) -> int:
        """How many workers would have enough to do to be worth starting."""
        return sys.maxsize if self.videos else -(-self._stills // FIRST_FRAMES)

    def runs_low(self, workers: int) -> bool:
        return self._stills + len(self.videos) < BATCHES_AHEAD * workers * self._frames

    def learn(self, outcome: Outcome) -> None:
        """Aim at BATCH_SECONDS, by steps, since a batch of broken or tiny files says little of the next."""
        frames = BATCH_SECONDS * (outcome.frames + outcome.failed) / max(outcome.seconds, 1e-3)
        self._frames = int(max(1, min(frames, 4 * self._frames, MOST_FRAMES)))

    def take_stills(self, workers: int) -> list[Shard]:
        """The next batch of stills, which is empty if there are none."""
        frames = min(self._frames, max(FEWEST_FRAMES, self._stills // (BATCHES_AHEAD * workers)))
        batch, size = [], 0.0
        while self._shards and frames and size < MOST_BYTES:
            shard = self._shards.popleft()
            fitting = 1 + int((MOST_BYTES - size) / max(shard.source_bytes, 1))
            count = min(shard.stop - shard.first, frames, fitting)
            batch.append(shard._replace(stop=shard.first + count))
            if shard.first + count < shard.stop:
                self._shards.appendleft(shard._replace(first=shard.first + count))
            frames -= count
            size += count * shard.source_bytes
            self._stills -= count
        return batch

    def take_portions(self, workers: int) -> Pending | None:
        """The next portions of one video, with no gap among them."""
        if not self._portions:
            return None
        most = len(self._portions) // (BATCHES_AHEAD * workers)
        pending, first, portion = self._portions.popleft()
        portions, frames = [portion], frame_count(portion)
        while len(portions) < most and frames < self._frames:
            following, number, portion = self._portions[0]
            if following is not pending or number != first + len(portions):
                break
            portions.append(self._portions.popleft()[2])
            frames += frame_count(portion)
        return pending._replace(portions=portions, first=first, done=frozenset())
