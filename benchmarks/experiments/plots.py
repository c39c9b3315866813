"""The experiments' figures."""

from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from gabormark.method.models.measure import TOLERANCES


def plot_curves(curves: dict[str, np.ndarray], landmarks: int, path: Path) -> None:
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    panels = figure.subplots(1, len(TOLERANCES), sharey=True)
    for index, axes in enumerate(panels):
        for name, curve in curves.items():
            axes.plot(np.arange(curve.shape[1]) + 1, curve[index], label=name)
        axes.set(
            title=f"within {TOLERANCES[index]:.2f}", xlabel="rank", ylim=(0, landmarks), xticks=(1, 5, 10)
        )
        axes.grid(color="#eceef3")
    panels[0].set_ylabel("correct landmarks")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    _save(figure, path)


def plot_responses(responses: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    plane, magnitudes = figure.subplots(1, 2)
    bins = np.linspace(0, abs(responses).max(), 20)
    for name, values in zip(("left outer eye corner", "right outer eye corner"), responses, strict=True):
        plane.plot(values.real, values.imag, ".", label=name)
        magnitudes.hist(abs(values), bins, alpha=0.6)
    plane.set(xlabel="real part", ylabel="imaginary part", aspect="equal", adjustable="datalim")
    magnitudes.set(xlabel="magnitude", ylabel="images")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    _save(figure, path)


def plot_point_sets(needed: dict[str, np.ndarray], most: int, path: Path) -> None:
    figure = Figure(figsize=(6, 2.9), layout="constrained")
    axes, sets = figure.subplots(), np.arange(1, most + 1)
    for name, counts in needed.items():
        axes.step(sets, 100 * (counts <= sets[:, None]).mean(axis=1), where="post", label=name)
    axes.set(xscale="log", xlabel="point sets", ylabel="% of images with three evidences", ylim=(0, 101))
    axes.legend(frameon=False)
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gabormark"}):
        figure.savefig(path, metadata={"Date": None})
