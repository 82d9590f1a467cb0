"""Grouping finished runs that differ in their seed alone, and averaging within each group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from vidcl.benchmark.run_folder import IDENTITY, RESULTS, read_versioned
from vidcl.config import Config, build
from vidcl.config.loading import flatten
from vidcl.data.decoding.frame_folders import natural_key
from vidcl.errors import DamagedError, InputError, look_up
from vidcl.files import json_hash
from vidcl.progress import say

DEFAULT_METRICS = ("final_accuracy", "forgetting")
_ALWAYS_SHOWN = ("method", "regularizers")


@dataclass(frozen=True)
class Group:
    settings: dict[str, str]  # those that tell it from the other groups
    folders: list[Path]
    runs: list[dict[str, Any]]
    label: str

    def statistics(self, metric: str) -> tuple[float, float | None] | None:
        """The mean, and the sample deviation if there are several runs. None if this group lacks the metric."""
        values = [metrics_of(run).get(metric) for run in self.runs]
        known = [value for value in values if value is not None]
        return (fmean(known), stdev(known) if len(known) > 1 else None) if known else None


def metrics_of(run: dict[str, Any]) -> dict[str, float]:
    scalars = (*DEFAULT_METRICS, "memory_bytes", "memory_clips", "seconds", "train_clips_per_second")
    return (
        {name: run[name] for name in scalars}
        | run["metrics"]
        | {"memory_kb_per_clip": run["memory_bytes"] / max(run["memory_clips"], 1) / 1000}
        | {f"{readout}.{name}": own[name] for readout, own in run["readouts"].items() for name in DEFAULT_METRICS}
        | {f"task.{task}": value for task, value in enumerate(run["accuracy_matrix"][-1], 1)}
        | {f"feature_drift.{task}": value for task, value in enumerate(run["feature_drift"], 1)}
    )


def find_runs(paths: Iterable[Path]) -> list[Path]:
    folders: dict[Path, Path] = {}
    for path in paths:
        root = path.parent if path.name == RESULTS else path
        if not root.exists():
            raise InputError(f"{path}: no such folder.")
        for marker in sorted([*root.rglob(IDENTITY), *root.rglob(RESULTS)]):
            folders.setdefault(marker.parent.resolve(), marker.parent)
    finished = [folder for folder in folders.values() if (folder / RESULTS).is_file()]
    if len(finished) < len(folders):
        say(f"{len(folders) - len(finished)} runs have not finished, and are left out.")
    if not finished:
        raise InputError(f"No finished run (a folder with {RESULTS}) was found.")
    return finished


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    settings = flatten(build(Config, run["config"]).identity())
    settings["regularizers"] = " + ".join(settings["regularizers"]) or "none"
    # Runs in other precisions, or on other data, are other experiments even if their configs agree.
    data = run["data"]
    settings |= {"train.precision": run["hardware"]["precision"], "data": data["source"], "split": data["split"]}
    return settings | {"data.fingerprint": data["fingerprint"][:8]}


def group_runs(folders: Sequence[Path]) -> list[Group]:
    members: defaultdict[str, dict[int, tuple[Path, dict[str, Any]]]] = defaultdict(dict)
    settings: dict[str, dict[str, Any]] = {}
    for folder in folders:
        run = read_versioned(folder / RESULTS)
        try:
            own, _ = _settings(run), metrics_of(run)
        except (KeyError, TypeError, IndexError) as error:
            raise DamagedError(folder / RESULTS, repr(error)) from error
        seed = own.pop("seed")
        settings[json_hash(own)] = own
        if members[json_hash(own)].setdefault(seed, (folder, run))[0] != folder:
            say(f"{folder} repeats another run's settings and seed, and is left out.")
    shown = [*_ALWAYS_SHOWN, *_telling_keys(list(settings.values()))]
    groups = []
    for key, own in settings.items():
        runs = [members[key][seed] for seed in sorted(members[key])]
        cells = {name: _text(own[name]) if name in own else "" for name in shown}
        label = _label(own, settings.values())
        groups.append(Group(cells, [folder for folder, _ in runs], [run for _, run in runs], label))
    return sorted(groups, key=lambda group: [natural_key(value) for value in group.settings.values()])


def _label(own: dict[str, Any], groups: Iterable[dict[str, Any]]) -> str:
    """The recipe, and only the settings that tell this group from others of that recipe."""
    alike = [group for group in groups if all(group[key] == own[key] for key in _ALWAYS_SHOWN)]
    recipe = own["method"] if own["regularizers"] == "none" else f"{own['method']} + {own['regularizers']}"
    return ", ".join([recipe, *(f"{key}={_text(own[key])}" for key in _telling_keys(alike) if key in own)])


def _text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _telling_keys(groups: list[dict[str, Any]]) -> list[str]:
    """The settings that vary, among the groups that have them."""
    keys = dict.fromkeys(key for group in groups for key in group if key not in _ALWAYS_SHOWN)
    varying = [key for key in keys if len({_text(group[key]) for group in groups if key in group}) > 1]
    # The fingerprint is shown only where nothing more readable tells two data sets apart.
    named = {group["data.fingerprint"]: (group["data"], group["split"]) for group in groups}
    return [key for key in varying if key != "data.fingerprint" or len(set(named.values())) < len(named)]


def check_metrics(groups: Sequence[Group], metrics: Iterable[str]) -> None:
    known = {name: None for group in groups for name in metrics_of(group.runs[0])}
    for metric in metrics:
        look_up(known, metric, "metric")
