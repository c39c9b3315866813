"""The client's loop: keep the workers busy, and publish whole sources as they are done."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from gabormark.data.results.parts import Built, build_part
from gabormark.data.results.publisher import Publisher
from gabormark.engine.cluster import TASKS_A_WORKER, Cluster, Tasks
from gabormark.engine.isolation import pack, run_isolated, unpack
from gabormark.engine.scoring.batches import Batches
from gabormark.engine.scoring.reader import split
from gabormark.engine.scoring.staging import score_batch
from gabormark.engine.scoring.work import Batch, Pending, Portion, Reading, Scored, Unreached, Writing

# Rows appear soon after the start. Later, commits are spaced out, since each rewrites the open parts.
FIRST_COMMIT_SECONDS, COMMIT_SECONDS = 10.0, 60.0


@dataclass
class _Video:
    """A video's pieces wait for its last span: the ledger would call it done as soon as one appeared."""

    pending: Pending
    portions_left: int
    scored: Scored = field(default_factory=Scored)


class Dispatcher:
    """Scores batches on a cluster. `total` and `sources` count what has been published."""

    def __init__(
        self, cluster: Cluster, tasks: Tasks, publisher: Publisher, reading: Reading, writing: Writing
    ) -> None:
        self.total, self.sources = Scored(), 0
        self._cluster, self._tasks, self._publisher = cluster, tasks, publisher
        self._reading, self._writing = reading, writing
        self._videos: dict[str, _Video] = {}
        self._missed: list[tuple[Pending, Unreached]] = []
        self._built: list[Built] = []
        self._building = 0
        self._pause = FIRST_COMMIT_SECONDS
        self._commit_at = time.monotonic() + self._pause

    def run(self, batches: Batches, advance: Callable[[int], None]) -> list[tuple[Pending, Unreached]]:
        """Score and publish all the batches. Returns the sources that storage did not give."""
        self._batches, self._advance, self._missed = batches, advance, []
        while True:
            self._feed()
            if (
                self._publisher
                and not self._building
                and (not self._tasks or time.monotonic() > self._commit_at)
            ):
                self._build()
            if not self._tasks:
                return self._missed
            then, outcome = self._tasks.next_finished()
            then(unpack(outcome))

    def _submit(self, then: Callable[[Any], None], *call: Any, priority: int = 0) -> None:
        self._tasks.submit(then, run_isolated, pack(*call), priority=priority)

    def _feed(self) -> None:
        workers = self._cluster.workers
        while len(self._tasks) - self._building < TASKS_A_WORKER * workers and (
            work := self._batches.take(workers)
        ):
            if isinstance(work, Batch):
                self._submit(partial(self._on_scored, work), score_batch, work, self._reading, self._writing)
            elif work.portions is None:
                self._submit(partial(self._on_split, work), split, work.source, self._reading)
            else:
                self._on_split(work, work.portions)

    def _on_split(self, pending: Pending, portions: list[Portion] | Unreached) -> None:
        if isinstance(portions, Unreached):
            self._missed.append((pending, portions))
        elif portions:
            self._videos[pending.source.name] = _Video(pending, len(portions))
            self._batches.add_split(pending._replace(portions=portions))

    def _on_scored(self, batch: Batch, scored: Scored) -> None:
        self._batches.learn(scored)
        self._advance(scored.frames + scored.failed)
        first = batch.pending[0]
        if (video := self._videos.get(first.source.name)) is None:
            self._gather(batch.pending, scored)
            return
        video.scored.add(scored)
        video.portions_left -= len(first.portions or ())
        if not video.portions_left:
            del self._videos[first.source.name]
            missed = video.scored.unreached
            self._gather([video.pending], Scored(unreached=missed) if missed else video.scored)

    def _gather(self, sources: list[Pending], scored: Scored) -> None:
        if missed := scored.unreached:
            self._missed += [
                (each, missed[each.source.name]) for each in sources if each.source.name in missed
            ]
            sources = [each for each in sources if each.source.name not in missed]
        self._publisher.add(
            scored.pieces, {each.source.name: each.previous for each in sources if each.previous}
        )
        scored.pieces, scored.unreached = [], {}
        self.total.add(scored)
        self.sources += len(sources)

    def _build(self) -> None:
        builds, place = self._publisher.plan(), (self._writing.results, self._writing.staging)
        self._built, self._building = [], len(builds)
        for build in builds:
            self._submit(self._on_built, build_part, build, *place, priority=1)

    def _on_built(self, built: Built) -> None:
        self._built.append(built)
        self._building -= 1
        if not self._building:
            self._publisher.commit(self._built)
            self._pause = min(2 * self._pause, COMMIT_SECONDS)
            self._commit_at = time.monotonic() + self._pause
