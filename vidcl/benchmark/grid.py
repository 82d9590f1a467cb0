"""From a config or a sweep file, and `key=a,b,c` axes, to the list of configs to run."""

import math
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from vidcl.config import Config, load_config
from vidcl.config.loading import find_config, parse_value, parse_yaml, read_settings, split_override
from vidcl.errors import InputError

MAX_RUNS = 10_000


def parse_axes(arguments: Iterable[str]) -> dict[str, list[Any]]:
    """`seed=0,1` is an axis of two values. A list in brackets is one value."""
    axes = {}
    for key, text in map(split_override, arguments):
        nested = any(bracket in text for bracket in "[{")
        axes[key] = parse_yaml(f"[{text}]", key) if nested else [parse_value(key, part) for part in text.split(",")]
    return axes


def _blocks(path: Path) -> list[dict[str, list[Any]]]:
    settings = read_settings(path)
    if "sweep" not in settings:
        return [{"config": [path.absolute()]}]
    blocks = settings["sweep"]
    if (
        settings.keys() - {"sweep", "metrics"}
        or not isinstance(blocks, list)
        or not all(isinstance(b, dict) and "config" in b for b in blocks)
    ):
        raise InputError(
            f"{path}: a sweep file holds `sweep`, a list of grids that each name a `config`, and may list `metrics`."
        )
    return [{key: value if isinstance(value, list) else [value] for key, value in b.items()} for b in blocks]


def listed_metrics(name: str) -> list[str]:
    """The columns that a sweep file asks for in its report."""
    metrics = read_settings(find_config(name)).get("metrics") or []
    return [str(metric) for metric in (metrics if isinstance(metrics, list) else [metrics])]


def expand(name: str, axes: Mapping[str, list[Any]]) -> list[Config]:
    """Every combination, in a fixed order. `axes` replace a sweep file's own values."""
    path = find_config(name)
    grids = [block | dict(axes) for block in _blocks(path)]
    if (count := sum(math.prod(map(len, grid.values())) for grid in grids)) > MAX_RUNS:
        raise InputError(f"This sweep has {count} runs, past the limit of {MAX_RUNS}.")
    configs = []
    for grid in grids:
        for values in product(*grid.values()):
            changes = dict(zip(grid, values, strict=True))
            configs.append(load_config(find_config(str(changes.pop("config")), path.parent), changes))
    return configs
