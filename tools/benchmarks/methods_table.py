"""A table of docs/figures.md: methods and selectors on a frozen encoder, with differences paired by seed.

python tools/benchmarks/methods_table.py data/ucf101 --out runs/methods
"""

import json
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

from vidcl.benchmark.contrasts import mean_difference
from vidcl.benchmark.run_folder import RESULTS
from vidcl.benchmark.sweep import plan, run_all
from vidcl.config import Config, load_config
from vidcl.data.store import Store

EXEMPLARS_A_CLASS = (2, 20)
READOUTS = ("linear", "nme")


class Row(NamedTuple):
    changes: dict[str, Any]  # to ucf101_icarl_im_fast
    control: str | None = None  # the row that it is compared with


_PLAIN = {"regularizers": "none", "memory.selector": "herding"}
ROWS = {
    "iCaRL": Row(_PLAIN),
    "replay": Row({"method": "replay", "regularizers": "none"}, "iCaRL"),
    "iCaRL, half the cross-entropy": Row(_PLAIN | {"terms.ce.weight": 0.5}, "iCaRL"),
    "+ IM as published": Row(
        {"memory.selector": "herding", "terms.im.weight": 0.5, "terms.im.discount": "ce"}, "iCaRL"
    ),
    "+ IM without its entropy": Row(
        {"memory.selector": "herding", "terms.im.weight": 0.3, "terms.im.entropy": 0}, "iCaRL"
    ),
    "+ light IM": Row({"memory.selector": "herding"}, "iCaRL"),
    "+ light IM, random": Row({"memory.selector": "random"}, "+ light IM"),
    "+ light IM, ESR": Row({"memory.selector": "esr"}, "+ light IM"),
    "+ light IM, energy": Row({"memory.selector": "energy"}, "+ light IM"),
}


def configs(stores: list[Path], seeds: int, tasks: int) -> dict[tuple[str, int, int], Config]:
    """By row, exemplars a class and seed. A seed also chooses the order of the classes, and one of the stores."""
    classes, runs = Store(stores[0]).summary()["classes"], {}
    for (name, row), each, seed in product(ROWS.items(), EXEMPLARS_A_CLASS, range(seeds)):
        data = {"root": str(stores[seed % len(stores)]), "tasks": tasks, "class_order_seed": seed}
        changes = {"data": data, "seed": seed, "memory.size": each * classes} | row.changes
        runs[name, each, seed] = load_config("ucf101_icarl_im_fast", changes)
    return runs


def cell(values: np.ndarray, control: np.ndarray | None) -> str:
    """The mean and deviation; or the mean, and the paired difference with the half-width of its 95% interval."""
    if control is None:
        return f"{values.mean():.1f} ± {values.std(ddof=1):.1f}"
    difference = mean_difference((values - control).tolist())
    text = f"{difference.mean:+.1f} ± {difference.margin:.1f}"
    return f"{values.mean():.1f} ({f'**{text}**' if difference.excludes_zero else text})"


def main(
    stores: Annotated[list[Path], typer.Argument(help="A clip store, or one for each fold of a data set.")],
    out: Annotated[Path, typer.Option(help="The folder of the runs. The same command resumes them.")],
    seeds: Annotated[int, typer.Option(min=2)] = 10,
    tasks: int = 3,
    jobs: int = 1,
) -> None:
    planned = {key: plan([config], out) for key, config in configs(stores, seeds, tasks).items()}
    run_all({folder: config for run in planned.values() for folder, config in run.items()}, jobs)
    results = {key: json.loads((next(iter(run)) / RESULTS).read_bytes()) for key, run in planned.items()}

    def accuracies(name: str, each: int, readout: str) -> np.ndarray:
        return np.array([results[name, each, seed]["readouts"][readout]["final_accuracy"] for seed in range(seeds)])

    columns = list(product(EXEMPLARS_A_CLASS, READOUTS))
    print("| Method |", *(f"{each} a class, {readout} |" for each, readout in columns))
    print("|---" * (len(columns) + 1) + "|")
    for name, row in ROWS.items():
        cells = (cell(accuracies(name, *c), accuracies(row.control, *c) if row.control else None) for c in columns)
        print(f"| {name} |", *(f"{text} |" for text in cells))


if __name__ == "__main__":
    typer.run(main)
