"""Search for the best bank and working size by cross-validation, and train with them."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gabormark.commands.options import TuneOptions
from gabormark.commands.record import command
from gabormark.commands.training import (
    fingerprint,
    model_target,
    open_workspace,
    read_grey,
    save_model,
    with_stills,
)
from gabormark.data.catalog.catalog import open_labels
from gabormark.data.labels.records import LabelSet
from gabormark.data.training.settings_file import read_settings
from gabormark.data.training.trials import TrialLog
from gabormark.engine.cluster import Cluster, open_cluster
from gabormark.engine.progress import show_progress
from gabormark.engine.task import installed_version
from gabormark.errors import GabormarkError, UsageError
from gabormark.method.models.folds import at_most
from gabormark.method.models.model import Model
from gabormark.method.models.settings import Settings
from gabormark.method.presets import fit_model
from gabormark.method.tuning import Trial, changes, climb, merit, run_trial, with_default_ladders

MOST_TRIAL_IMAGES = 400  # a seeded sample of a larger set, because a trial runs in one task


@dataclass(frozen=True)
class Tuning:
    """`trials` includes the `reused` ones, which an earlier run made."""

    location: str
    model: Model
    start: Settings
    trials: tuple[Trial, ...]
    reused: int
    out_of_time: bool

    def lines(self) -> list[str]:
        again = " Time ran out: run the same command again to go on." if self.out_of_time else ""
        return [
            f"{len(self.trials)} trials, {self.reused} of them from earlier runs.{again}",
            "The start, the default, and each trial that no faster one matches:",
            "",
            "ms a frame  within 0.05  median error  changes from the start",
            *self._rows(),
            "",
            f"Cross-validated: {self.model.accuracy}.",
            f"Model {self.model.identity}: {self.location}",
        ]

    def _rows(self) -> Iterator[str]:
        marks = {
            "start": self.start,
            "default": with_default_ladders(self.start),
            "chosen": self.model.settings,
        }
        best = merit(None)
        for trial in sorted(self.trials, key=lambda trial: trial.frame_seconds):
            notes = [f"[{mark}]" for mark, settings in marks.items() if settings == trial.settings]
            if trial.accuracy and (notes or trial.merit > best):
                notes += [
                    f"{name}={_shown(value)}" for name, value in changes(self.start, trial.settings).items()
                ]
                yield (
                    f"{1000 * trial.frame_seconds:10.1f}  {trial.accuracy.within_005:11.1%}  "
                    f"{trial.accuracy.median_error:12.4f}  {' '.join(notes)}"
                )
            best = max(best, trial.merit)


@command(TuneOptions)
def tune(options: TuneOptions) -> Tuning:
    """The start and the preset's default are always tried. Trials are kept in `OUT.trials.json`."""
    deadline = time.time() + 60 * options.minutes
    start = read_settings(
        options.settings, preset=options.preset, rotation=options.rotation, scale=options.scale
    )
    if not start.folds:
        raise UsageError("`tune` chooses by cross-validation, so `folds` cannot be 0.")
    location = model_target(options.out)
    labelled = open_labels(options.labels, images=options.images, kind=options.kind).read()
    chosen = at_most(MOST_TRIAL_IMAGES, len(labelled.images), start.seed)
    beside = location if options.scheduler else None
    with (
        open_cluster(options.workers, options.scheduler) as cluster,
        with_stills(labelled, cluster, beside=beside) as labelled,
    ):
        sample = replace(labelled, images=tuple(labelled.images[index] for index in chosen))
        trained_on = fingerprint(labelled, cluster)
        log = TrialLog.open(f"{location}.trials.json", f"{trained_on} {installed_version()}")
        earlier, search = set(log.trials), _Search(cluster, cluster.share(sample), log)
        baselines = search.run([start, with_default_ladders(start)])
        if not any(trial.accuracy for trial in baselines):
            raise GabormarkError(baselines[0].refusal)
        search.deadline = deadline
        finalists = [climb(max(baselines, key=lambda trial: trial.merit), search.run)]
        if len(sample.images) < len(labelled.images):  # what won on the sample may lose on the whole
            finalists += [trial for trial in baselines if trial.accuracy]
        models = []
        for finalist in dict.fromkeys(trial.settings for trial in finalists):
            with open_workspace(cluster, beside=beside) as workspace:
                models.append(fit_model(labelled.images, labelled.landmarks, finalist, workspace)[0])
    model = save_model(max(models, key=lambda model: merit(model.accuracy)), trained_on, location)
    trials, reused = tuple(search.trials.values()), len(earlier & search.trials.keys())
    return Tuning(location, model, start, trials, reused, search.out_of_time)


@dataclass
class _Search:
    """Runs each trial once, and starts none that would leave no time to train the model."""

    cluster: Cluster
    labels: Any
    log: TrialLog
    deadline: float = float("inf")
    trials: dict[Settings, Trial] = field(default_factory=dict)
    out_of_time: bool = False

    def run(self, wanted: list[Settings]) -> list[Trial]:
        wanted = list(dict.fromkeys(wanted))
        new = [settings for settings in wanted if settings not in self.log.trials]
        last_start = self.deadline - 2 * max((trial.seconds for trial in self.trials.values()), default=0)
        with show_progress(f"Trials, after {len(self.trials)}", len(new)) as advance:
            for trial in self.cluster.map_unordered(_trial_in_time, new, self.labels, last_start):
                advance(1)
                if trial:
                    self.log.add(trial)
        done = {settings: self.log.trials[settings] for settings in wanted if settings in self.log.trials}
        self.trials |= done
        self.out_of_time |= len(done) < len(wanted)
        return list(done.values())


def _trial_in_time(settings: Settings, labels: LabelSet, last_start: float) -> Trial | None:
    if time.time() >= last_start:
        return None
    return run_trial(settings, labels.images, labels.landmarks, read_grey)


def _shown(value: float | None) -> str:
    return "null" if value is None else f"{value:.4g}"
