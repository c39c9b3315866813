import json
from dataclasses import replace
from math import log

import pytest

import gabormark
from gabormark.commands import tune as job
from gabormark.errors import GabormarkError, UsageError
from gabormark.method import tuning
from gabormark.method.models.model import Accuracy
from gabormark.method.models.settings import Settings
from gabormark.method.tuning import LADDERS, Trial, changes, climb, merit, value_of
from tests.method.scenes import training_scenes, write_labels
from tests.quick import LEAST

STILL = {"folds": 2, "jitter": {"scale": 0, "rotation": 0}}  # one cube an object keeps trials short
POOR = STILL | {"bank": {"frequencies": 1, "orientations": 1}}


@pytest.fixture
def run(tmp_path, scheduler):
    labels = write_labels(tmp_path / "scenes", training_scenes(6))

    def tune(settings=POOR, **options):
        options = {"preset": "paper", "settings": settings, "scheduler": scheduler, "minutes": 0} | options
        return gabormark.tune(labels, tmp_path / "a.model", **options)

    return tune


def judged(settings, goal):
    distance = sum(abs(log(value_of(settings, name) / value)) for name, value in goal.items())
    return Trial(settings, Accuracy(5, 10, 1 / (1 + distance), 1, 1, 0.01))


@pytest.mark.parametrize("preset", ["paper", "auto"])
def test_the_climb_reaches_the_far_end_of_every_ladder(preset):
    start = Settings(preset=preset)
    goal = {name: steps[-1] for name, steps in LADDERS[preset].items() if value_of(start, name)}
    best = climb(judged(start, goal), lambda wanted: [judged(settings, goal) for settings in wanted])
    assert len(goal) >= 5
    assert {name: value_of(best.settings, name) for name in goal} == goal


def test_steps_that_help_alone_but_not_together_are_not_combined():
    start = Settings(preset="paper")

    def trial(settings):
        share = {0: 0.5, 1: 0.6}.get(len(changes(start, settings)), 0.1)
        return Trial(settings, Accuracy(5, 10, share, 1, 1, 0.01))

    assert climb(trial(start), lambda wanted: list(map(trial, wanted))).merit[0] == 0.6


def test_with_no_time_it_still_does_as_well_as_the_default(run, tmp_path, scheduler):
    tuned = run()
    labels = tmp_path / "scenes" / "labels.csv"
    default = gabormark.train(
        labels, tmp_path / "b.model", preset="paper", settings=STILL, scheduler=scheduler
    )
    assert len(tuned.trials) == 2 and tuned.out_of_time
    assert tuned.model.identity == default.model.identity
    assert merit(tuned.model.accuracy) > tuned.trials[0].merit
    text = "\n".join(tuned.lines())
    assert (
        "ms a frame" in text and "[default] [chosen] bank.frequencies=4" in text and "again to go on" in text
    )


def test_a_second_run_goes_on_from_the_first(run, monkeypatch, tmp_path):
    monkeypatch.setitem(tuning.LADDERS, "paper", {"bank.frequencies": (3, 4), "bank.orientations": (4, 6)})
    first, second, third = run(), run(minutes=5), run(minutes=5)
    assert (first.reused, second.reused, third.reused) == (0, 2, len(second.trials))
    assert len(second.trials) > 2 and not second.out_of_time
    assert merit(second.model.accuracy) == max(trial.merit for trial in second.trials)
    assert third.model.identity == second.model.identity
    write_labels(tmp_path / "scenes", training_scenes(7))
    assert run().reused == 0


def test_a_winner_on_a_sample_must_also_win_on_all_the_labels(run, monkeypatch):
    monkeypatch.setattr(job, "MOST_TRIAL_IMAGES", 4)
    monkeypatch.setattr(
        job, "climb", lambda best, run: replace(best, settings=job.read_settings(POOR, preset="paper"))
    )
    tuned = run()
    assert tuned.model.settings.bank == Settings().bank
    assert (tuned.trials[0].accuracy.images, tuned.model.accuracy.images) == (4, 6)


def test_a_start_that_cannot_be_trained_gives_way_to_the_default(run):
    assert run(STILL | {"bank": {"finest_wavelength": 0.01}}).model.settings.bank == Settings().bank


def test_what_cannot_be_tuned_says_why(run, tmp_path):
    with pytest.raises(UsageError, match="`folds` cannot be 0"):
        run({"folds": 0})
    with pytest.raises(GabormarkError, match="too small for this bank"):
        run(scale=(0.1, 1))
    for text, message in {
        "my notes": "Move it away",
        json.dumps({"gabormark_trials_version": 2}): "version 2",
    }.items():
        (tmp_path / "a.model.trials.json").write_text(text)
        with pytest.raises(GabormarkError, match=message):
            run()


def test_the_auto_preset_is_tuned_too(sample_folder, tmp_path, scheduler, monkeypatch):
    monkeypatch.setitem(tuning.LADDERS, "auto", {"objects.points": (8, 24)})
    rows = (sample_folder / "train.csv").read_text().splitlines()
    (tmp_path / "labels.csv").write_text("\n".join(rows[:41]))
    options = {"images": sample_folder, "settings": LEAST, "scheduler": scheduler}
    tuned = gabormark.tune(tmp_path / "labels.csv", tmp_path / "a.model", **options)
    assert sorted(trial.settings.objects.points for trial in tuned.trials) == [8, 24]
    assert merit(tuned.model.accuracy) == max(trial.merit for trial in tuned.trials)
    assert tuned.model.accuracy.objects_found > 0.5


def test_the_command(tmp_path, command, scheduler):
    labels = write_labels(tmp_path, training_scenes(6))
    options = "--preset", "paper", "--minutes", 0, "--scheduler", scheduler
    done = command("tune", labels, "--out", tmp_path / "a.model", *options)
    assert done.returncode == 0, done.stderr
    assert gabormark.load(tmp_path / "a.model").model.identity in done.stdout
