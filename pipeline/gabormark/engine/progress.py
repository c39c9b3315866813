"""A progress line on a terminal, and nothing anywhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def show_progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that adds to the count of things done."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich import progress
    from rich.console import Console

    count = "{task.completed:,.0f}" + ("" if total is None else f" of {total:,}")
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn(count),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda done: bar.advance(task, done)
