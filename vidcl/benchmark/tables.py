"""A comparison's tables, as Markdown, CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vidcl.benchmark.comparison import Group
from vidcl.benchmark.contrasts import best_rivals, controls, mean_difference, paired_differences
from vidcl.benchmark.headings import heading, metric_heading
from vidcl.benchmark.metrics import direction
from vidcl.data.cells import inert

_LATEX = {char: "\\" + char for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


class Figure(NamedTuple):
    value: float | None = None
    spread: float | None = None
    marked: bool = False


class Row(NamedTuple):
    texts: list[str]
    runs: int
    figures: list[Figure]


@dataclass(frozen=True)
class Table:
    columns: list[str]  # of the rows' texts, and last of their count
    metrics: Sequence[str]
    rows: list[Row]
    note: str
    parts: tuple[str, str]  # what a figure's value and spread are called
    signed: bool = False

    def text(self, figure: Figure, plus_minus: str = "±") -> str:
        if figure.value is None:
            return ""
        value = f"{figure.value:+z.1f}" if self.signed else f"{figure.value:z.1f}"
        return value if figure.spread is None else f"{value} {plus_minus} {figure.spread:.1f}"


def summary(groups: Sequence[Group], metrics: Sequence[str]) -> Table:
    def figure(group: Group, metric: str) -> Figure:
        mean, deviation = group.statistics(metric) or (None, None)
        return Figure(mean, deviation, group in best_rivals(group, groups, metric))

    rows = [Row(list(g.settings.values()), len(g.runs), [figure(g, metric) for metric in metrics]) for g in groups]
    note = "Mean and sample deviation over seeds. Bold marks the best of the rows that have the same data and tasks."
    return Table([*groups[0].settings, "seeds"], metrics, rows, note, ("mean", "std"))


def differences(groups: Sequence[Group], metrics: Sequence[str], baseline: Mapping[str, str]) -> Table:
    def figure(paired: list[float]) -> Figure:
        difference = mean_difference(paired) if paired else None
        return Figure(*difference, difference.excludes_zero) if difference else Figure()

    rows = []
    for group, control in controls(groups, metrics[0], baseline).items():
        by_metric = [paired_differences(group, control, metric) for metric in metrics]
        if pairs := max(map(len, by_metric)):
            rows.append(Row([group.label, control.label], pairs, list(map(figure, by_metric))))
    note = (
        "Each row less its control, paired by seed and class order: the mean, and half of its 95% interval. "
        "Bold intervals exclude zero. They cover the choice of seeds, not that of test clips."
    )
    return Table(["row", "control", "pairs"], metrics, rows, note, ("difference", "margin"), signed=True)


def markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))

    def cell(figure: Figure) -> str:
        return f"**{table.text(figure)}**" if figure.marked else table.text(figure)

    header = [escape(name) for name in (*table.columns, *table.metrics)]
    rows = [[*map(escape, row.texts), str(row.runs), *map(cell, row.figures)] for row in table.rows]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines) + f"\n{table.note}\n"


def latex(table: Table) -> str:
    def escape(text: str) -> str:
        return "".join(_LATEX.get(char, char) for char in text)

    def cell(figure: Figure) -> str:
        text = table.text(figure, r"$\pm$").replace("-", "$-$")
        return rf"\textbf{{{text}}}" if figure.marked else text

    arrows = {1: r" $\uparrow$", -1: r" $\downarrow$"}
    header = [escape(heading(name)) for name in table.columns]
    header += [escape(metric_heading(metric)) + arrows[direction(metric)] for metric in table.metrics]
    body = [[*map(escape, row.texts), str(row.runs), *map(cell, row.figures)] for row in table.rows]
    top, *rows = (" & ".join(row) + r" \\" for row in [header, *body])
    columns = "l" * (len(table.columns) - 1) + "r" * (1 + len(table.metrics))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", top, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([r"% Needs \usepackage{booktabs}.", f"% {table.note}", *lines, r"\end{tabular}", ""])


def as_csv(table: Table) -> str:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(map(inert, [*table.columns, *(f"{m}_{part}" for m in table.metrics for part in table.parts)]))
    for row in table.rows:
        numbers = [number for figure in row.figures for number in (figure.value, figure.spread)]
        writer.writerow([*map(inert, row.texts), row.runs, *numbers])
    return buffer.getvalue()
