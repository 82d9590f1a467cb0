"""Grouping the finished runs that repeat one experiment: those that differ in their seed, and in its class order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple

from vidcl.benchmark.run_folder import IDENTITY, RESULTS, read_versioned
from vidcl.config import Config, build
from vidcl.config.loading import flatten
from vidcl.config.scopes import OF_BUDGET, OF_FRAMES, OF_TRAINING, UNLIMITED
from vidcl.data.decoding.frame_folders import natural_key
from vidcl.errors import DamagedError, InputError, look_up
from vidcl.files import json_hash
from vidcl.progress import say

DEFAULT_METRICS = ("final_accuracy", "forgetting")
_RECIPE = ("method", "regularizers")
_ALWAYS_SHOWN = (*_RECIPE, "model.backbone", "train.epochs")
_ORDER = ("data.class_order", "data.class_order_seed")
LISTED_VALUES = 6  # of a list in a cell

Settings = dict[str, str]  # as text, by dotted key


class _Run(NamedTuple):
    folder: Path
    results: dict[str, Any]
    seed: int
    settings: Settings


@dataclass(frozen=True, eq=False)
class Group:
    settings: Settings  # those that the tables show
    all_settings: Settings
    folders: list[Path]
    runs: list[dict[str, Any]]
    label: str

    @cached_property
    def protocol(self) -> Settings:
        """The data and its division into tasks. Only groups that share it can be compared."""
        return {key: value for key, value in self.all_settings.items() if key.startswith("data.")}

    def values(self, metric: str) -> dict[tuple[int, tuple[str, ...]], float]:
        """By what pairs a run with one of another group: its seed, and its order of the classes."""
        return {key: metrics[metric] for key, metrics in self._metrics.items() if metric in metrics}

    @cached_property
    def _metrics(self) -> dict[tuple[int, tuple[str, ...]], dict[str, float]]:
        return {(run["config"]["seed"], tuple(run["classes"])): metrics_of(run) for run in self.runs}

    def statistics(self, metric: str) -> tuple[float, float | None] | None:
        """The mean, and the sample deviation if there are several runs. None if this group lacks the metric."""
        known = list(self.values(metric).values())
        return (fmean(known), stdev(known) if len(known) > 1 else None) if known else None


def _scores_of(readout: dict[str, Any]) -> dict[str, float]:
    by_task = {f"task.{task}": value for task, value in enumerate(readout["accuracy_matrix"][-1], 1)}
    return {name: readout[name] for name in DEFAULT_METRICS} | readout["metrics"] | by_task


def metrics_of(run: dict[str, Any]) -> dict[str, float]:
    return (
        _scores_of(run)
        | flatten({name: _scores_of(readout) for name, readout in run["readouts"].items()})
        | {name: run[name] for name in ("memory_bytes", "memory_clips", "seconds", "train_clips_per_second")}
        | {"memory_kb_per_clip": run["memory_bytes"] / max(run["memory_clips"], 1) / 1000}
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


def group_runs(folders: Sequence[Path]) -> list[Group]:
    experiments = list(_experiments(map(_read, folders)))
    settings = [_shared_settings(runs) for runs in experiments]
    shown = dict.fromkeys([*_ALWAYS_SHOWN, *_telling_keys(settings)])
    groups = []
    for runs, own in zip(experiments, settings, strict=True):
        cells = {name: own.get(name, "") for name in shown}
        members = [run.folder for run in runs], [run.results for run in runs]
        groups.append(Group(cells, own, *members, _label(own, settings)))
    return sorted(groups, key=lambda group: [natural_key(value) for value in group.settings.values()])


def check_metrics(groups: Sequence[Group], metrics: Iterable[str]) -> None:
    known = {name: None for group in groups for name in metrics_of(group.runs[0])}
    for metric in metrics:
        look_up(known, metric, "metric")


def _read(folder: Path) -> _Run:
    results = read_versioned(folder / RESULTS)
    try:
        settings, _ = _settings(results), metrics_of(results)
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise DamagedError(folder / RESULTS, repr(error)) from error
    return _Run(folder, results, int(settings.pop("seed")), settings)


def _settings(run: dict[str, Any]) -> Settings:
    settings = flatten(build(Config, run["config"]).identity())
    settings["regularizers"] = " + ".join(settings["regularizers"]) or "none"
    if settings["memory.size"] == UNLIMITED:
        settings["memory.size"] = "all"
    plugins = sorted(f"{name} {digest[:8]}" for digest, name in run.get("plugins", {}).items())
    # Runs in other precisions, on other data or with other code are other experiments even if their configs agree.
    data = run["data"]
    settings |= {"train.precision": run["hardware"]["precision"], "data": data["source"], "split": data["split"]}
    settings |= {"data.fingerprint": data["fingerprint"][:8], "plugins": ", ".join(plugins) or "none"}
    unread = _unread_settings(run)
    return {key: _text(value) for key, value in settings.items() if key not in unread}


def _unread_settings(run: dict[str, Any]) -> frozenset[str]:
    """Told from what the run did, since its method may be a plugin's."""
    if not (terms := run["config"]["terms"]):
        return OF_TRAINING | OF_FRAMES
    if run["memory_clips"]:
        return frozenset()
    return (OF_BUDGET | OF_FRAMES) - ({"memory.frames"} if "tc" in terms else set())


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) > LISTED_VALUES:
        return f"{', '.join(map(str, value[:3]))}, ... ({json_hash(value)[:8]})"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _split_by(runs: Iterable[_Run], ignoring: Sequence[str]) -> list[list[_Run]]:
    alike = defaultdict(list)
    for run in runs:
        alike[json_hash({key: value for key, value in run.settings.items() if key not in ignoring})].append(run)
    return list(alike.values())


def _experiments(runs: Iterable[_Run]) -> Iterator[list[_Run]]:
    """Class orders are averaged together where each seed has one. Where a seed has several, they are an axis."""
    for alike in _split_by(runs, ignoring=_ORDER):
        by_order = [_without_repeats(part) for part in _split_by(alike, ignoring=())]
        pooled = [run for part in by_order for run in part]
        for part in [pooled] if len({run.seed for run in pooled}) == len(pooled) else by_order:
            yield sorted(part, key=lambda run: run.seed)


def _without_repeats(runs: Iterable[_Run]) -> list[_Run]:
    by_seed: dict[int, _Run] = {}
    for run in runs:
        if by_seed.setdefault(run.seed, run) is not run:
            say(f"{run.folder} repeats another run's settings and seed, and is left out.")
    return list(by_seed.values())


def _shared_settings(runs: Sequence[_Run]) -> Settings:
    varying = [key for key in _ORDER if len({run.settings[key] for run in runs}) > 1]
    return runs[0].settings | dict.fromkeys(varying, "by seed")


def _recipe(settings: Settings) -> str:
    return " + ".join(settings[key] for key in _RECIPE if settings[key] != "none")


def _label(own: Settings, groups: Iterable[Settings]) -> str:
    """The recipe, and only the settings that tell this group from others of that recipe."""
    alike = [group for group in groups if _recipe(group) == _recipe(own)]
    return ", ".join([_recipe(own), *(f"{key}={own[key]}" for key in _telling_keys(alike) if key in own)])


def _telling_keys(groups: list[Settings]) -> list[str]:
    """The settings that vary among the groups that have them, or that only some groups of one recipe have."""

    def varies(key: str) -> bool:
        having = [group for group in groups if key in group]
        lacking = {_recipe(group) for group in groups if key not in group}
        return len({group[key] for group in having}) > 1 or any(_recipe(group) in lacking for group in having)

    varying = filter(varies, dict.fromkeys(key for group in groups for key in group if key not in _RECIPE))
    # The fingerprint is shown only where nothing more readable tells two data sets apart.
    named = {group["data.fingerprint"]: (group["data"], group["split"]) for group in groups}
    return [key for key in varying if key != "data.fingerprint" or len(set(named.values())) < len(named)]
