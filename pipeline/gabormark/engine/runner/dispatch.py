"""The client's loop: keep the workers listing and working, and commit what is done."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from gabormark.data.archive.listing import Folder
from gabormark.data.results.manifest import Sizes, Surveyed
from gabormark.engine.cluster import POLL_SECONDS, TASKS_A_WORKER, local_worker_count, open_cluster
from gabormark.engine.isolation import pack, run_isolated, unpack
from gabormark.engine.progress import show_progress
from gabormark.engine.runner.batches import Batches
from gabormark.engine.runner.job import Job, Outcome, Pending, Sink
from gabormark.engine.runner.presence import folder_inode, gone, has_entries
from gabormark.engine.runner.reader import run_batch, split, survey
from gabormark.engine.runner.shards import Listed, Shard, Survey, list_turn

# Rows appear soon after the start. Later, commits are spaced out, since each rewrites the open parts.
FIRST_COMMIT_SECONDS, COMMIT_SECONDS = 10.0, 30.0
RETRY_SECONDS = (1.0, 4.0)  # before each further try of the sources that storage did not give

log = logging.getLogger(__name__)


@dataclass
class _Video:
    """A video that is being worked on. `outcome` waits for its last span, if the sink takes it whole."""

    pending: Pending
    portions_left: int = 0
    has_gap: bool = False
    outcome: Outcome = field(default_factory=Outcome)


class Runner:
    """Runs a job once. `total` counts what the sink has been given, and `workers` who worked."""

    def __init__(self, job: Job, sink: Sink) -> None:
        self.total, self.workers = Outcome(), 0
        self._job, self._sink, self._batches, self._numbers = job, sink, Batches(), count()
        self._turns = [[Folder()]]
        self._videos: dict[str, _Video] = {}
        self._prepared: list[Any] = []
        self._listing = self._preparing = 0  # tasks under way
        self._pause = FIRST_COMMIT_SECONDS
        self._commit_at = time.monotonic() + self._pause

    def run(self, description: str, workers: int | None, scheduler: str | None) -> Outcome:
        folder = self._job.archive.root
        inode = folder_inode(folder) if has_entries(folder) else None
        if not scheduler:
            # Most scheduled runs find little, so take the first turn here and start only the workers needed.
            self._take(list_turn(self._job, self._turns.pop()))
            if not self._turns:
                useful = self._batches.useful_workers() or int(bool(self._sink))
                workers = useful and min(useful, local_worker_count(workers))
        if scheduler or workers != 0:
            with (
                open_cluster(workers, scheduler) as self._cluster,
                self._cluster.tasks(0) as self._tasks,  # the next run clears what a late task stages
                show_progress(description) as self._advance,
            ):
                self._drain()
                for pause in RETRY_SECONDS:
                    self._retry(pause)
        has_vanished = any(each.error is None for each in self.total.unreached)
        if inode is not None and not has_entries(folder) and (has_vanished or folder_inode(folder) != inode):
            raise gone(folder)
        if self.total.unmatched and (pattern := self._job.archive.pattern):
            log.warning(
                "Left out %d paths that do not fit the pattern %s.", self.total.unmatched, pattern.text
            )
        return self.total

    def _retry(self, pause: float) -> None:
        if again := [each.pending for each in self.total.unreached if each.may_pass]:
            time.sleep(pause)
            self.total.unreached = [each for each in self.total.unreached if not each.may_pass]
            stills = [Shard.of([each]) for each in again if not each.has_portions]
            self._take(Listed(stills, [each for each in again if each.has_portions], [], Outcome(), []))
            self._drain()

    def _drain(self) -> None:
        while True:
            self.workers = self._cluster.workers
            while len(self._tasks) - self._preparing < TASKS_A_WORKER * self.workers and self._start_task():
                pass
            if not self._preparing and (not self._tasks or time.monotonic() > self._commit_at):
                self._prepare_commit()
            if not self._tasks and not self._sink:
                return
            # The wait is short, or else one long task would hold back what the others have done.
            if self._tasks and self._tasks.has_finished():
                then, outcome = self._tasks.next_finished()
                then(unpack(outcome))

    def _submit(self, then: Callable[[Any], None], *call: Any, priority: int = 0) -> None:
        self._tasks.submit(then, run_isolated, pack(*call), priority=priority)

    def _start_task(self) -> bool:
        """False if there is nothing to start now."""
        if self._turns and self._listing < self.workers and self._batches.runs_low(self.workers):
            self._listing += 1
            self._submit(self._on_listed, list_turn, self._job, self._turns.pop(), priority=1)
        elif self._batches.surveys:
            waiting, sample = self._batches.take_sample()
            self._submit(partial(self._on_surveyed, waiting), survey, self._job, sample, priority=1)
        elif video := self._batches.take_portions(self.workers):
            self._submit_batch(partial(self._on_portions, video), [Shard.of([video])])
        elif stills := self._batches.take_stills(self.workers):
            self._submit_batch(self._gather, stills)
        elif not self._batches.videos:
            return False
        elif (video := self._batches.videos.popleft()).portions is None:
            self._submit(self._on_split, split, self._job, video)
        else:
            self._on_split((video, Outcome()))
        return True

    def _submit_batch(self, then: Callable[[Outcome], None], batch: list[Shard]) -> None:
        def on_done(outcome: Outcome) -> None:
            self._batches.learn(outcome)
            self._advance(outcome.frames + outcome.failed)
            then(outcome)

        self._submit(on_done, run_batch, self._job, batch, f"{next(self._numbers):09}")

    def _on_listed(self, listed: Listed) -> None:
        self._listing -= 1
        self._take(listed)

    def _take(self, listed: Listed) -> None:
        self._turns += reversed(listed.turns)
        self._batches.add(listed)
        self.total.add(listed.outcome)

    def _on_surveyed(self, waiting: Survey, sizes: Sizes | None) -> None:
        if self._batches.add_surveyed(waiting, sizes) and waiting.sizes:
            self._sink.add([Surveyed(waiting.camera, waiting.sizes)])

    def _on_split(self, result: tuple[Pending | None, Outcome]) -> None:
        pending, outcome = result
        self._gather(outcome)
        if pending and (count := self._batches.add_split(pending)):
            self._videos.setdefault(pending.source.name, _Video(pending)).portions_left += count

    def _on_portions(self, some: Pending, outcome: Outcome) -> None:
        video, is_whole = self._videos[some.source.name], self._job.takes_whole_videos
        video.portions_left -= len(some.portions or ())
        if not outcome.unreached:
            (video.outcome.add if is_whole else self._gather)(replace(outcome, sources=0))
        elif not (is_whole and video.has_gap):
            video.has_gap = True
            self.total.unreached.append(
                outcome.unreached[0]._replace(pending=video.pending if is_whole else some)
            )
        if not video.portions_left:
            del self._videos[some.source.name]
            if not video.has_gap:
                self._gather(replace(video.outcome, sources=1))

    def _gather(self, outcome: Outcome) -> None:
        self._sink.add(outcome.staged)
        self.total.add(replace(outcome, staged=[]))

    def _prepare_commit(self) -> None:
        if not self._sink:
            self._commit_at = time.monotonic() + POLL_SECONDS
            return
        calls = self._sink.plan(self.workers)
        self._prepared, self._preparing = [], len(calls)
        for call in calls:
            self._submit(self._on_prepared, call, priority=1)
        self._commit_if_prepared()

    def _on_prepared(self, prepared: Any) -> None:
        self._prepared.append(prepared)
        self._preparing -= 1
        self._commit_if_prepared()

    def _commit_if_prepared(self) -> None:
        if not self._preparing:
            self._sink.commit(self._prepared)
            self._pause = min(2 * self._pause, COMMIT_SECONDS)
            self._commit_at = time.monotonic() + self._pause
