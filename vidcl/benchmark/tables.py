"""A comparison as Markdown, CSV and LaTeX. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Sequence

from vidcl.benchmark.comparison import Group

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


def cells(
    groups: Sequence[Group], metrics: Sequence[str], escape: Callable[[str], str] = str, plus_minus: str = "±"
) -> list[list[str]]:
    """A header row, then a row a group."""

    def figure(group: Group, metric: str) -> str:
        mean, deviation = group.statistics(metric) or (None, None)
        return (
            "" if mean is None else f"{mean:.1f}" if deviation is None else f"{mean:.1f} {plus_minus} {deviation:.1f}"
        )

    header = [escape(name) for name in (*groups[0].settings, "seeds", *metrics)]
    rows = [[*map(escape, g.settings.values()), str(len(g.runs)), *(figure(g, m) for m in metrics)] for g in groups]
    return [header, *rows]


def markdown(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))

    header, *rows = cells(groups, metrics, escape)
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    table = [header, ["-" * width for width in widths], *rows]
    return "".join("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in table)


def latex(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    table = cells(groups, metrics, lambda text: "".join(_LATEX.get(char, char) for char in text), r"$\pm$")
    header, *rows = (" & ".join(row) + r" \\" for row in table)
    columns = "l" * len(groups[0].settings) + "r" * (1 + len(metrics))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([r"% Needs \usepackage{booktabs}.", *lines, r"\end{tabular}", ""])


def as_csv(groups: Sequence[Group], metrics: Sequence[str]) -> str:
    def inert(text: str) -> str:  # a spreadsheet would run it as a formula
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text

    buffer = io.StringIO()
    writer = csv.writer(buffer)
    names = [*groups[0].settings, "seeds", *(f"{metric}_{part}" for metric in metrics for part in ("mean", "std"))]
    writer.writerow(map(inert, names))
    for group in groups:
        figures = [value for metric in metrics for value in group.statistics(metric) or (None, None)]
        writer.writerow([*map(inert, group.settings.values()), len(group.runs), *figures])
    return buffer.getvalue()
