"""The closed-form rows of docs/figures.md: each readout on the same features, tuned on validation groups.

python tools/benchmarks/baselines_table.py learn data/ucf101
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
import typer

from vidcl.benchmark.contrasts import mean_difference
from vidcl.benchmark.tasks import build_scenario
from vidcl.config import Config, load_config
from vidcl.data.clips import Clips
from vidcl.data.store import Store
from vidcl.engine.state import State
from vidcl.features.examples import Examples
from vidcl.memory.base import group_numbers
from vidcl.methods import resolve
from vidcl.models.head import Head
from vidcl.readouts import READOUTS
from vidcl.readouts.neighbours import column_scales

CONTROL = "cues"
SHRINKAGES = (1, 0), (10, 10), (10, 0), (0.1, 0)  # the first two are the authors'
# The options to try. The baselines also choose how the encoder's blocks are weighed, as vidcl's readouts do themselves.
BASELINES: dict[str, list[dict[str, Any]]] = {
    "prototypes": [{}],
    "fecam": [{"shrink_diagonal": first, "shrink_off_diagonal": second} for first, second in SHRINKAGES],
    "ranpac": [{}],  # it chooses its own penalty
}


class Split(NamedTuple):
    train: Examples
    test: Examples


class Setting(NamedTuple):
    options: dict[str, Any]
    weighting: tuple[float, ...] | None = None


def encode(config: Config, store: Path, state: State, evaluate_on: str) -> Split:
    data = config.data.model_copy(update={"evaluate_on": evaluate_on})
    scenario = build_scenario(Store(store), data, all_at_once=True)
    names, blocks = state.names.of(scenario.classes, state.fixtures.encoder), state.network.tail.blocks

    def examples(clips: Clips) -> Examples:
        features, labels = state.embedder.features(clips).cpu(), torch.from_numpy(clips.labels)
        return Examples(features, labels, group_numbers(clips.groups), len(scenario.classes), blocks, names=names)

    return Split(examples(scenario.train), examples(scenario.test))


@torch.no_grad()
def right_answers(name: str, setting: Setting, split: Split) -> np.ndarray:
    train, test = split
    scales = column_scales(train.features, train.blocks, setting.weighting) if setting.weighting else 1
    kind = READOUTS[name]
    readout = kind(kind.Options(**setting.options), Head(train.blocks.width, cosine=False))
    readout.fit(replace(train, features=train.features * scales))
    return (readout(test.features * scales).argmax(1) == test.labels).numpy()


def tuned(name: str, validation: Split) -> Setting:
    blocks = validation.train.blocks
    weightings = [None, *blocks.weightings] if name in BASELINES and len(blocks.widths) > 1 else [None]
    settings = [Setting(*choice) for choice in product(BASELINES.get(name, [{}]), weightings)]
    if len(settings) == 1:
        return settings[0]
    return max(settings, key=lambda setting: right_answers(name, setting, validation).mean())


def rows(folds: Sequence[tuple[Split, Split]]) -> Iterator[str]:
    """Each fold has a split for tuning and one for testing. The interval is over the test clips' groups."""
    groups = np.unique(np.concatenate([split.test.groups for _, split in folds]), return_inverse=True)[1]
    right = {}
    for name in (CONTROL, "ridge", *BASELINES, *["names"] * (folds[0][1].train.names is not None)):
        right[name] = 100.0 * np.concatenate([right_answers(name, tuned(name, val), split) for val, split in folds])
        by_group = np.bincount(groups, right[name] - right[CONTROL]) / np.bincount(groups).mean()
        mean, margin = mean_difference(by_group.tolist())
        usual = [right_answers(name, Setting({}), split) for _, split in folds] if name in BASELINES else None
        untuned = f"{100 * np.concatenate(usual).mean():.1f}" if usual else ""
        yield f"| {name} | {right[name].mean():.1f} | {mean:+.1f} ± {margin:.1f} | {untuned} |"


def main(
    recipe: Annotated[str, typer.Argument(help="A config of a closed-form method, which gives the encoder.")],
    stores: Annotated[list[Path], typer.Argument(help="A clip store, or one for each fold of a data set.")],
    setting: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="A change to the recipe.")] = None,
) -> None:
    config = resolve(load_config(recipe, setting or []))
    state = State(config)
    folds = [(encode(config, store, state, "val"), encode(config, store, state, "test")) for store in stores]
    print(f"| Readout | Accuracy | Difference from {CONTROL} | Untuned |\n|---|---|---|---|")
    for row in rows(folds):
        print(row, flush=True)


if __name__ == "__main__":
    typer.run(main)
