"""Figures of one run or of several."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from vidcl.files import write_bytes

Results = Mapping[str, Any]
LABELLED_CELLS = 12  # a larger matrix has no room for numbers
NAMED_CLASSES = 30
LEGEND_COLUMNS = 85


def _axes(width: float = 5.2, height: float = 4.2) -> tuple[Figure, Axes]:
    figure = Figure((width, height), dpi=110, layout="constrained")
    return figure, figure.subplots()


def _literal(text: str) -> str:
    return text.replace("$", r"\$")  # matplotlib would read it as mathematics


def curves(series: Mapping[str, Sequence[Results]], classes: Mapping[str, Sequence[int]]) -> Figure:
    """Accuracy on the classes seen so far: for each name, the mean of its runs and a band of one deviation."""
    names = [textwrap.fill(_literal(name), LEGEND_COLUMNS) for name in series]
    figure, axes = _axes(7, 4.2 + 0.2 * sum(name.count("\n") + 1 for name in names))
    lines = []
    for number, (name, runs) in enumerate(series.items()):
        values, seen = np.array([run["accuracy_curve"] for run in runs]), np.cumsum(classes[name])
        mean, spread = values.mean(0), values.std(0, ddof=int(len(runs) > 1))
        lines += axes.plot(seen, mean, marker="osD^v"[number // 10 % 5], markersize=4)
        axes.fill_between(seen, mean - spread, mean + spread, alpha=0.15, color=lines[-1].get_color())
    axes.set(xlabel="Classes seen", ylabel="Accuracy on them (%)", ylim=(0, 102))
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    figure.legend(lines, names, loc="outside lower center", frameon=False, fontsize=9)
    return figure


def accuracy_matrix(runs: Sequence[Results]) -> Figure:
    tasks = len(runs[0]["accuracy_matrix"])
    matrix = np.full((tasks, tasks), np.nan)
    matrix[np.tril_indices(tasks)] = np.mean([np.concatenate(run["accuracy_matrix"]) for run in runs], 0)
    figure, axes = _axes()
    edges = (0.5, tasks + 0.5, tasks + 0.5, 0.5)
    figure.colorbar(axes.imshow(matrix, vmin=0, vmax=100, cmap="viridis", extent=edges), label="Accuracy (%)")
    axes.set(xlabel="Tested on task", ylabel="After learning task")
    axes.locator_params(integer=True, min_n_ticks=1)
    if tasks <= LABELLED_CELLS:
        for row, column in np.transpose(np.tril_indices(tasks)).tolist():
            value = matrix[row, column]
            colour = "black" if value > 60 else "white"
            axes.text(column + 1, row + 1, f"{value:.0f}", ha="center", va="center", color=colour, fontsize=9)
    return figure


def confusion(run: Results) -> Figure:
    classes = run["classes"]
    counts = np.zeros((len(classes), len(classes)))
    true, predicted, number = np.array(run["confusion"]).T
    counts[true, predicted] = number
    figure, axes = _axes()
    shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
    figure.colorbar(axes.imshow(shares, vmin=0, vmax=100, cmap="Blues"), label="Share of the true class (%)")
    axes.set(xlabel="Predicted class", ylabel="True class")
    if len(classes) <= NAMED_CLASSES:
        names = [_literal(name[:20]) for name in classes]
        axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
        axes.set_yticks(range(len(names)), names, fontsize=7)
    return figure


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with rc_context({"pdf.fonttype": 42}):  # TrueType: many publishers refuse the Type 3 fonts of the default
        figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()


def save_plots(results: Results, folder: Path) -> None:
    readouts = {f"{name} readout": [scores] for name, scores in results["readouts"].items()}
    figures = {
        "accuracy.png": curves(readouts, dict.fromkeys(readouts, tuple(results["task_sizes"]))),
        "accuracy_matrix.png": accuracy_matrix([results]),
    }
    for name, figure in figures.items():
        write_bytes(folder / name, png(figure))
