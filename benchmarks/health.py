"""False alarms and delays of `status --check`, on a simulated month of cameras.

The check runs every hour from the third day on, on the counts so far. Its thresholds were chosen on
`--world commuters --seed 0` and `--world mixed --seed 1`. The default world is a third, with other
hours, weekends, weather and cameras.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from benchmarks.common import Row, at_least, at_most, finish
from gabormark.report.health.activity import Activity
from gabormark.report.health.check import HISTORY
from gabormark.report.health.counts import SLOT
from gabormark.report.health.signs import DAY, HOUR, find_sign, is_quiet_day

DAYS, FIRST_CHECK = 30, 3
SLOTS = np.arange(DAYS * DAY)
PARTLY_BLIND = "nine in ten missed"  # It has no target, since some cameras' weekends look the same.
BUSY = 60  # passes an hour, at the time of the fault


@dataclass(frozen=True)
class World:
    peaks: tuple[float, ...]  # the hours of the rush
    night: float  # traffic then, beside the day's
    first_weekday: int  # 0 is the first day of work
    weekends: tuple[float, ...]  # the traffic then, beside a working day's; each camera has one
    weather: float  # the deviation of the logarithm of the traffic, from day to day and over hours
    holiday: int  # a day that is like a weekend
    clocks_change: int  # the day from which all is an hour earlier


WORLDS = {
    "commuters": World((8, 17), 0.05, 0, (0.7, 0.7, 0.5, 0.3, 0.1), 0.2, 17, 20),
    "mixed": World((7, 12.5, 18.5), 0.02, 3, (1.4, 1, 0.8, 0.6, 0.6, 0.4, 0.2, 0.05), 0.25, 11, 24),
    "town": World((6.5, 9, 15.5), 0.1, 1, (1.2, 0.9, 0.75, 0.5, 0.5, 0.35, 0.15, 0.02), 0.22, 22, 13),
}


def traffic(world: World, random: np.random.Generator) -> np.ndarray:
    """One camera's mean passes in each slot: from 5 to 20,000 a day."""
    day, hour = SLOTS // DAY, (SLOTS / HOUR + (world.clocks_change * DAY <= SLOTS)) % 24
    opens, closes = random.uniform(5, 8), random.uniform(18, 23)
    daylight = 1 / (1 + np.exp(3 * (opens - hour))) / (1 + np.exp(1.5 * (hour - closes)))
    rush = sum(random.uniform(0, 2) * np.exp(-(((hour - peak) / 1.2) ** 2)) for peak in world.peaks)
    is_off = ((day + world.first_weekday) % 7 >= 5) | (day == world.holiday)
    shape = world.night * random.uniform(0, 2) + daylight * np.where(
        is_off, random.choice(world.weekends), 1 + rush
    )
    hourly = gaussian_filter1d(random.normal(size=len(SLOTS)), HOUR)
    weather = np.exp(world.weather * (random.normal(size=DAYS)[day] + hourly / hourly.std()))
    return shape / shape.mean() * weather * np.exp(random.uniform(np.log(5), np.log(20_000))) / DAY


def record(rate: np.ndarray, random: np.random.Generator) -> Activity:
    """As video, as stills on a timer, only by day, or only on motion; with restarts and damaged frames."""
    passes, hour = random.poisson(rate), SLOTS / HOUR % 24
    frames = [0 * passes + 1500, 0 * passes + 5, 30 * ((hour > 5) & (hour < 22)), 3 * passes][
        random.integers(4)
    ]
    for restart in random.choice(SLOTS, random.poisson(6)):
        frames[restart : restart + random.integers(1, HOUR)] = 0
    passes[frames == 0] = 0
    failed = random.binomial(frames, random.choice([0, 0.002, 0.03]))
    checksums = np.where(frames > 0, [SLOTS, SLOTS + 0.5], np.nan)
    return Activity(frames, failed, passes, passes, checksums)


def _after(start: int, values: np.ndarray, instead: object) -> np.ndarray:
    return np.where(start <= SLOTS, instead, values)


def _seeing(share: float) -> Callable[..., Activity]:
    return lambda camera, start, random: replace(
        camera, passes=_after(start, camera.passes, random.binomial(camera.passes, share))
    )


FAULTS: dict[str, Callable[..., Activity]] = {
    "silent": lambda camera, start, _: replace(
        camera, frames=_after(start, camera.frames, 0), passes=_after(start, camera.passes, 0)
    ),
    "blind": _seeing(0),
    PARTLY_BLIND: _seeing(0.1),
    "half of the frames fail": lambda camera, start, random: replace(
        camera, failed=_after(start, camera.failed, random.binomial(camera.frames, 0.5))
    ),
    "frozen": lambda camera, start, _: replace(
        camera, checksums=_after(start, camera.checksums, 0), passes=_after(start, camera.passes, 0)
    ),
}


def seen_at(camera: Activity, now: int) -> Activity:
    window = slice(max(now - HISTORY // SLOT, 0), now)
    return Activity(*(values[..., window] for values in vars(camera).values() if np.ndim(values)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", choices=WORLDS, default="town")
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--cameras", type=int, default=100)
    options = parser.parse_args()
    random = np.random.default_rng(options.seed)
    rates = [traffic(WORLDS[options.world], random) for _ in range(options.cameras)]
    cameras = [record(rate, random) for rate in rates]

    @cache
    def quiet_at(hour: int) -> bool:
        """One camera's fault hardly moves the median of them all, so this leaves it out."""
        return is_quiet_day(seen_at(camera, hour * HOUR) for camera in cameras)

    def trouble_at(camera: Activity, now: int) -> str | None:
        sign = find_sign(seen_at(camera, now), quiet_at(now // HOUR))
        return sign and sign.kind

    alarms: Counter[str] = Counter()  # A camera counts once on each day with any.
    caught: dict[str, list[bool]] = {fault: [] for fault in FAULTS}
    lasting = []
    for rate, camera in zip(rates, cameras, strict=True):
        for day in range(FIRST_CHECK, DAYS):
            kinds = (trouble_at(camera, day * DAY + hour * HOUR) for hour in range(24))
            alarms.update(filter(None, [next(filter(None, kinds), None)]))
        quietest = np.lib.stride_tricks.sliding_window_view(rate * (camera.frames > 0), 3 * HOUR).min(axis=1)
        busy = np.flatnonzero(quietest * HOUR >= BUSY)
        busy = busy[busy >= FIRST_CHECK * DAY]
        for fault, spoil in FAULTS.items() if len(busy) else ():
            for start in random.choice(busy, 5):
                spoilt = spoil(camera, start, random)
                checks = range(start + 3 * HOUR, start, -HOUR // 2)
                caught[fault].append(any(trouble_at(spoilt, now) for now in checks))
        if rate.mean() * DAY >= 100:
            lasting.append(bool(trouble_at(FAULTS["blind"](camera, 20 * DAY, random), 26 * DAY)))
    rate = 100 * alarms.total() / (options.cameras * (DAYS - FIRST_CHECK))
    partly = caught.pop(PARTLY_BLIND)
    finish(
        [
            at_most("false alarms in 100 camera-days", rate, 1),
            Row("their kinds", ", ".join(f"{count} {kind}" for kind, count in alarms.items())),
            *(
                at_least(f"{fault}: caught in 3 hours, of {len(hits)}", np.mean(hits), 0.95, "{:.0%}")
                for fault, hits in caught.items()
            ),
            Row(f"{PARTLY_BLIND}: caught in 3 hours, of {len(partly)}", f"{np.mean(partly):.0%}"),
            Row(f"blind for six days: named, of {len(lasting)}", f"{np.mean(lasting):.0%}"),
        ]
    )


if __name__ == "__main__":
    main()
