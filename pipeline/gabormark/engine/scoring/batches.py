"""Cutting pending sources into batches: long enough to hide Dask's cost, and short toward the end."""

from collections import deque
from collections.abc import Iterator
from itertools import count, islice

from gabormark.engine.scoring.work import Batch, Pending, Portion, Scored

BATCH_SECONDS = 10.0
FEWEST_FRAMES, FIRST_FRAMES, MOST_FRAMES = 8, 32, 8000
MOST_BYTES = 1 << 30  # so that a folder of far larger pictures does not make one batch last for hours
BATCHES_AHEAD = 3  # for each worker
MOST_SOURCES_AHEAD = 500_000


def frame_count(portion: Portion) -> int:
    return len(portion.wanted()) if hasattr(portion, "wanted") else 1


class Batches:
    """Hands out batches, and videos that must be split first."""

    def __init__(self, pending: Iterator[Pending]) -> None:
        self._unread = pending
        self._sources: deque[Pending] = deque()
        self._portions: deque[tuple[Pending, Portion]] = deque()
        self._numbers = count()
        self._frames = FIRST_FRAMES

    def useful_workers(self, workers: int) -> int:
        """How many of these workers would have enough to do to be worth starting."""
        self._look_ahead(workers * FIRST_FRAMES)
        if any(pending.source.is_video for pending in self._sources):
            return workers
        return min(workers, -(-len(self._sources) // FIRST_FRAMES))

    def add_split(self, pending: Pending) -> None:
        self._portions.extend((pending, portion) for portion in pending.portions or ())

    def learn(self, scored: Scored) -> None:
        """Aim at BATCH_SECONDS, by steps, since a batch of broken or tiny files says little of the next."""
        frames = BATCH_SECONDS * (scored.frames + scored.failed) / max(scored.seconds, 1e-3)
        self._frames = int(max(1, min(frames, 4 * self._frames, MOST_FRAMES)))

    def take(self, workers: int) -> Batch | Pending | None:
        """The next batch, a source for `add_split` once it has portions, or None if there is nothing now."""
        shares = BATCHES_AHEAD * workers
        if self._portions:
            return Batch(next(self._numbers), [self._take_portions(len(self._portions) // shares)])
        self._look_ahead(min(shares * self._frames, MOST_SOURCES_AHEAD))
        if not self._sources:
            return None
        if self._sources[0].source.is_video:
            return self._sources.popleft()
        most = min(self._frames, max(FEWEST_FRAMES, len(self._sources) // shares))
        taken: list[Pending] = []
        size = 0
        while self._sources and len(taken) < most and size < MOST_BYTES:
            pending = self._sources.popleft()
            if pending.source.is_video:
                self._sources.appendleft(pending)
                break
            taken.append(pending)
            size += pending.source.size
        return Batch(next(self._numbers), taken)

    def _take_portions(self, most: int) -> Pending:
        pending, first = self._portions.popleft()
        portions, frames = [first], frame_count(first)
        while (
            self._portions
            and self._portions[0][0] is pending
            and len(portions) < most
            and frames < self._frames
        ):
            portions.append(self._portions.popleft()[1])
            frames += frame_count(portions[-1])
        return pending._replace(portions=portions)

    def _look_ahead(self, sources: int) -> None:
        self._sources.extend(islice(self._unread, max(0, sources - len(self._sources))))
