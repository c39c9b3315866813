"""Choosing the bank and the working size by cross-validation: which trials to run, and running one."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import isclose, sqrt
from typing import Any

from gabormark.errors import GabormarkError
from gabormark.method.models.model import Accuracy
from gabormark.method.models.settings import Preset, Settings
from gabormark.method.models.workspace import Labelled, LocalWorkspace, ReadGrey
from gabormark.method.presets import fit_model

_BANDWIDTHS = (0.7, 1.0, 1.4, 2.0)
# The values that each tuned setting steps through.
LADDERS: dict[Preset, dict[str, tuple[float, ...]]] = {
    "paper": {
        "bank.finest_wavelength": (0.045, 0.065, 0.09, 0.13, 0.18, 0.25, 0.35, 0.5),
        "bank.frequencies": (2, 3, 4, 5, 6),
        "bank.orientations": (4, 6, 8, 10),
        "bank.spacing": (1.25, sqrt(2), sqrt(3), 2.0),
        "bank.gamma": _BANDWIDTHS,
        "bank.eta": _BANDWIDTHS,
        "bank.overlap": (0.2, 0.35, 0.5, 0.65),
        "bank.samples_per_wavelength": (2.0, 2.5, 3.0, 4.0),
    },
    "auto": {
        "objects.finest_wavelength": (0.045, 0.06, 0.08),
        "objects.orientations": (4, 6, 8),
        "objects.points": (16, 24, 32),
        "objects.bandwidth": (0.65, 0.72, 0.8),
        "objects.stages": (5, 7),
    },
}
_TIMED_FRAMES = 8


@dataclass(frozen=True)
class Trial:
    """`accuracy` is None, and `refusal` says why, where these settings do not suit the labels."""

    settings: Settings
    accuracy: Accuracy | None
    frame_seconds: float = 0.0
    seconds: float = 0.0
    refusal: str = ""

    @property
    def merit(self) -> tuple[float, float]:
        return merit(self.accuracy)


def merit(accuracy: Accuracy | None) -> tuple[float, float]:
    """The share within 0.05; the median error breaks ties."""
    return (accuracy.within_005, -accuracy.median_error) if accuracy else (-1, 0)


def run_trial(
    settings: Settings, images: Sequence[Labelled], landmarks: Sequence[str], read: ReadGrey
) -> Trial:
    """Cross-validate in this process, and time the model on one core."""
    started = time.monotonic()
    try:
        model, _ = fit_model(images, landmarks, settings, LocalWorkspace(read))
    except GabormarkError as error:
        if type(error) is not GabormarkError:  # a storage fault says nothing about the settings
            raise
        return Trial(settings, None, refusal=str(error))
    if not model.accuracy:
        return Trial(settings, None, refusal="Cross-validation needs at least two groups and two landmarks.")
    frames = [read(image.location) for image in images[:: max(1, len(images) // _TIMED_FRAMES)]]
    model.find(frames[0])
    before = time.thread_time()
    for frame in frames:
        model.find(frame)
    frame_seconds = (time.thread_time() - before) / len(frames)
    return Trial(settings, model.accuracy, frame_seconds, time.monotonic() - started)


def climb(start: Trial, run: Callable[[list[Settings]], list[Trial]]) -> Trial:
    """Try a step each way on every ladder, and then all that helped at once; move to the best, and repeat.

    `run` may leave trials out, as when time is up.
    """
    best = start
    while True:
        trials = run(list(_neighbours(best.settings)))
        gains = sorted((trial for trial in trials if trial.merit > best.merit), key=lambda trial: trial.merit)
        if not gains:
            return best
        together = {
            name: value for gain in gains for name, value in changes(best.settings, gain.settings).items()
        }
        best = max([gains[-1], *run([changed(best.settings, together)])], key=lambda trial: trial.merit)


def with_default_ladders(settings: Settings) -> Settings:
    """These settings, but with the preset's own value for each one that is tuned."""
    return changed(settings, {name: value_of(Settings(), name) for name in LADDERS[settings.preset]})


def changes(before: Settings, after: Settings) -> dict[str, Any]:
    """The tuned settings that differ, by dotted name."""
    values = {name: value_of(after, name) for name in LADDERS[after.preset]}
    return {name: value for name, value in values.items() if value != value_of(before, name)}


def changed(settings: Settings, values: dict[str, Any]) -> Settings:
    sections: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        section, key = name.split(".")
        sections.setdefault(section, {})[key] = value
    return replace(
        settings, **{name: replace(getattr(settings, name), **keys) for name, keys in sections.items()}
    )


def value_of(settings: Settings, name: str) -> Any:
    return reduce(getattr, name.split("."), settings)


def _neighbours(settings: Settings) -> Iterator[Settings]:
    for name, ladder in LADDERS[settings.preset].items():
        now = value_of(settings, name)
        if now is None or (settings.bank.overlap and name in ("bank.gamma", "bank.eta")):
            continue
        steps = [value for value in ladder if not isclose(value, now, rel_tol=0.05)]
        for value in [step for step in steps if step < now][-1:] + [step for step in steps if step > now][:1]:
            yield changed(settings, {name: value})
