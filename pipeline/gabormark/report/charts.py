"""Charts, as SVG. They hold only numbers and our own words; users' names stay in the page's text."""

import io
from datetime import UTC, datetime
from itertools import chain

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gabormark.method.gabor.bank import Bank
from gabormark.report.tallies import Tally

_BLUE, _GREY = "#2563c9", "#cfd5df"


def timeline(periods: Tally, *, dated: bool) -> bytes:
    """Counts in periods whose starts are in seconds, since 1970 or since a video's start."""
    figure, axes = _chart("Time (UTC)" if dated else "Seconds into the video", "Frames")
    unit = 86_400 if dated else 1  # Matplotlib counts dates in days.
    places = periods.table["key"].to_numpy() / unit
    if dated:
        places += dates.date2num(datetime.fromtimestamp(0, UTC))
        locator = dates.AutoDateLocator(tz=UTC, minticks=3)
        axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz=UTC))
    for column, colour, label in (("frames", _GREY, "scored"), ("with_objects", _BLUE, "with an object")):
        axes.bar(
            places, periods.table[column], 0.9 * periods.step / unit, align="edge", color=colour, label=label
        )
    axes.margins(x=0)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    return _svg(figure)


def probability_histogram(counts: np.ndarray) -> bytes:
    """Counts in equal bins from 0 to 1."""
    figure, axes = _chart("Probability", "Objects")
    axes.stairs(counts, np.linspace(0, 1, len(counts) + 1), fill=True, color=_BLUE)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return _svg(figure)


def rank_curves(within: dict[str, list[float | None]]) -> bytes:
    """For each tolerance, the share of points that are right at each rank."""
    figure, axes = _chart("Rank", "Correct landmarks")
    for (tolerance, shares), marker in zip(within.items(), "os^", strict=True):
        ranks = np.arange(len(shares)) + 1
        axes.plot(ranks, np.array(shares, float), marker=marker, clip_on=False, label=f"within {tolerance}")
    axes.set(ylim=(0, 1), xticks=ranks)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return _svg(figure)


def bank_filters(bank: Bank) -> bytes:
    """Every filter at one scale, so that their sizes compare."""
    kernels = bank.kernels(deviations=2.2)
    reach = len(kernels[-1][0]) / 2
    figure = Figure(figsize=(0.9 + 1.1 * len(kernels[0]), 0.4 + 1.1 * len(kernels)), layout="constrained")
    grid = figure.subplots(len(kernels), len(kernels[0]), squeeze=False)
    for kernel, axes in zip(chain.from_iterable(kernels), grid.flat, strict=True):
        half, peak = len(kernel) / 2, np.abs(kernel).max()
        axes.imshow(kernel.real, cmap="gray", vmin=-peak, vmax=peak, extent=(-half, half, half, -half))
        axes.set(xlim=(-reach, reach), ylim=(reach, -reach), xticks=[], yticks=[], facecolor="#808080")
    for axes, orientation in zip(grid[0], bank.orientations, strict=True):
        axes.set_title(f"{orientation:.0f}°", fontsize=10)
    for axes, frequency in zip(grid[:, 0], bank.frequencies, strict=True):
        axes.set_ylabel(f"{1 / frequency:.1f} px")
    return _svg(figure)


def _chart(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(11.5, 2.8), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up, axisbelow=True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#eceef3")
    return figure, axes


def _svg(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
