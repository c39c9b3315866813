"""What the benchmarks share: where the data is, one-core timing, and the table of targets."""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from gabormark.engine.task import ONE_THREAD

DATA = Path(os.environ.get("GABORMARK_DATA") or Path(__file__).parents[2] / "shared" / "data")


def data_folder(name: str) -> Path:
    """One of the real data sets."""
    if not (DATA / name).is_dir():
        sys.exit(f"There is no {DATA / name}. Set GABORMARK_DATA to the folder of the real data sets.")
    return DATA / name


def use_one_core() -> None:
    """Start this benchmark again with every library on one thread, pinned to one core. Call it first."""
    if any(os.environ.get(name) != "1" for name in ONE_THREAD):
        os.execve(sys.executable, sys.orig_argv, os.environ | ONE_THREAD)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


class Row(NamedTuple):
    """A measurement. One with no target has `met` None."""

    what: str
    measured: str
    target: str = ""
    met: bool | None = None


def at_least(what: str, value: float, target: float, form: str = "{:.2f}") -> Row:
    return Row(what, form.format(value), f"at least {form.format(target)}", bool(value >= target))


def at_most(what: str, value: float, target: float, form: str = "{:.2f}") -> Row:
    return Row(what, form.format(value), f"at most {form.format(target)}", bool(value <= target))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def finish(rows: Sequence[Row]) -> NoReturn:
    """Print the rows as Markdown, and exit with 1 if any target was missed."""
    verdicts = {None: "", True: "yes", False: "NO"}
    print_table(["what", "measured", "target", "met"], [(*row[:3], verdicts[row.met]) for row in rows])
    sys.exit(any(row.met is False for row in rows))
