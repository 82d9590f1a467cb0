"""Dividing a store's classes into a sequence of tasks."""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from vidcl.benchmark.class_order import class_order
from vidcl.config.schema import DataConfig
from vidcl.data.clips import Clips
from vidcl.data.grouping import shared_sources
from vidcl.data.splitting import hold_out, hold_out_recordings
from vidcl.data.store import Store
from vidcl.errors import InputError

DEFAULT_TASKS = 10


def task_sizes(classes: int, tasks: int, first: int | None = None) -> list[int]:
    """As even as can be, the earliest tasks taking the remainder: 101 classes in 10 are 11 + 9 x 10."""
    fixed = [] if first is None else [first]
    rest, later = classes - sum(fixed), tasks - len(fixed)
    if rest < later or (rest and not later):
        wish = f"data.tasks={tasks}" + (f" with data.first_task={first}" if first else "")
        raise InputError(f"{classes} classes have clips here, and they cannot be divided as {wish}.")
    return fixed + [rest // later + (task < rest % later) for task in range(later)]


@dataclass(frozen=True)
class Scenario:
    """Labels are renumbered so that classes arrive in the order 0, 1, 2, ..."""

    classes: list[str]
    sizes: list[int]
    train: Clips
    test: Clips
    description: dict[str, Any]
    validation: Clips | None = None  # clips that may be looked at while tuning

    def labels_of(self, task: int) -> range:
        return range(*list(pairwise(accumulate(self.sizes, initial=0)))[task])

    def train_clips(self, task: int) -> Clips:
        return self.train[np.isin(self.train.labels, self.labels_of(task))]

    def test_clips(self, task: int) -> Clips:
        return self.test[np.isin(self.test.labels, self.labels_of(task))]

    def names_of(self, task: int) -> list[str]:
        return [self.classes[label] for label in self.labels_of(task)]


def _train_and_test(store: Store, settings: DataConfig) -> tuple[Clips, Clips, str]:
    train, val, test = store.split("train"), store.split("val"), store.split("test")
    if settings.evaluate_on == "test":
        return (train, test, "test") if len(test) else (train, val, "val, as the data has no test split")
    if len(val) and len(test):
        return train, val, "val"
    # A lone val split is the one that results are reported on, so tuning must keep away from it.
    # Other stores keep the plain draw, which their runs were made with.
    draw = hold_out_recordings if store.grouped_by_content else hold_out
    held = draw(train.labels.tolist(), train.groups, settings.val_fraction, seed=0)
    return train[~held], train[held], "groups held out of train"


def build_scenario(store: Store, settings: DataConfig, all_at_once: bool = False, seed: int = 0) -> Scenario:
    train, test, evaluated = _train_and_test(store, settings)
    order = class_order(store, np.unique(train.labels), settings, seed)
    own = store.meta["tasks"]
    as_stored = own and settings.tasks in (None, len(own)) and settings.first_task is None
    if all_at_once:
        sizes = task_sizes(len(order), 1)
    elif as_stored:
        counts = np.bincount(np.searchsorted(np.cumsum(own), np.sort(order), "right"))
        sizes = counts[counts > 0].tolist()
    else:
        sizes = task_sizes(len(order), settings.tasks or min(DEFAULT_TASKS, len(order)), settings.first_task)
    renumber = np.full(len(store.classes), -1)
    renumber[order] = np.arange(len(order))
    relabelled = (clips.relabelled(renumber[clips.labels]) for clips in (train, test, store.split("val")))
    train, test, val = (clips[clips.labels >= 0] for clips in relabelled)
    description = store.summary() | {
        "evaluated_on": evaluated,
        "train_clips": len(train),
        "test_clips": len(test),
        "shared_with_train": shared_sources(store, train, test),
    }
    test = test[np.argsort(test.labels, kind="stable")]
    validation = test if settings.evaluate_on == "val" else val if evaluated == "test" and len(val) else None
    scenario = Scenario([store.classes[label] for label in order], sizes, train, test, description, validation)
    for task in range(len(sizes)):
        if not len(scenario.test_clips(task)):
            raise InputError(
                f"Task {task + 1} ({', '.join(scenario.names_of(task)[:5])}) has no clip to evaluate on "
                f"({evaluated}). Add clips, or use fewer tasks."
            )
    return scenario
