"""Small networks, data and configs that the tests share. Also a plugin, for tests that start a process."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from vidcl.benchmark.tasks import build_scenario
from vidcl.config import load_config
from vidcl.data.store import Store
from vidcl.engine.learning import learn_task
from vidcl.engine.saving import read_state, write_state
from vidcl.engine.state import State
from vidcl.methods import METHODS, resolve
from vidcl.models.backbones import BACKBONES

ROOT = Path(__file__).parents[1]
EMPTY = ROOT / "tests" / "empty.yaml"


class Tiny(nn.Sequential):
    num_features = 12

    def __init__(self, norm):
        layers = nn.Conv2d(3, 8, 3, 2, 1), norm(8), nn.Tanh(), nn.Conv2d(8, 12, 3, 2, 1), nn.Tanh()
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


class TinyWithTokens(Tiny):
    def forward_features(self, pixels):
        return nn.Sequential(*list(self)[:5])(pixels)


BACKBONES["tiny_with_tokens"] = lambda: TinyWithTokens(nn.BatchNorm2d)
BACKBONES["tiny"] = lambda: Tiny(nn.BatchNorm2d)
BACKBONES["tiny_without_norm"] = lambda: Tiny(nn.Identity)

TINY = {
    "data.tasks": 3,
    "model.backbone": "tiny",
    "model.pretrained": False,
    "model.dropout": 0.1,
    "train.lr": 0.03,
    "model.size": 16,
    "model.segments": 2,
    "train.epochs": 1,
    "train.batch_size": 4,
    "train.precision": "fp32",
    "train.device": "cpu",
}
_FROZEN = {"model.freeze": "all", "model.tail_width": 8}
TAILS = {
    "adapter": _FROZEN | {"model.tail": "adapter"},
    "frames": _FROZEN | {"model.tail": "temporal"},
    "patches": _FROZEN | {"model.tail": "temporal", "model.tokens": "patches", "model.backbone": "tiny_with_tokens"},
    "last layers": {"model.freeze": "2", "augment.views": 2},
}
IMAGES = {"model.segments": 1, "augment.crop": "pad", "model.head": "fixed", "train.drop_last": False}


def settings(store, changes=None):
    """Dotted overrides of the empty config."""
    own = IMAGES if "images" in store.name else {}
    usual = TINY | {"data.root": str(store), "memory.size": 12} | own
    unused = METHODS.get((changes or {}).get("method"), METHODS["icarl"]).unused
    return {key: value for key, value in usual.items() if key not in unused} | (changes or {})


def tiny_config(store, changes=None):
    return load_config(EMPTY, settings(store, changes))


def arguments(store, changes=None):
    overrides = [f"{key}={'null' if value is None else value}" for key, value in settings(store, changes).items()]
    return [str(EMPTY), *overrides, f"--plugin={__file__}"]


def start(store, changes=None):
    """A new learner, and the tasks to give it."""
    config = resolve(tiny_config(store, changes))
    scenario = build_scenario(Store(store), config.data)
    learner = State(config)
    if config.model.head == "fixed":
        learner.grow_head(len(scenario.classes))
    return learner, scenario


def learn(learner, scenario, tasks=None, on_step=None):
    for task in range(learner.ledger.tasks_done, tasks or len(scenario.sizes)):
        learn_task(learner, scenario.train_clips(task), scenario.names_of(task), on_step)
    return learner


def resumed_at(store, changes, folder, task=1, done=2):
    """A state that learnt every task unbroken, and one that was read from a checkpoint on the way and went on."""
    (unbroken, scenario), records = start(store, changes), []

    def save(training, _):
        if (training.task.index, training.done) == (task, done):
            records.append(write_state(unbroken, folder))

    learn(unbroken, scenario, on_step=save)
    return unbroken, learn(read_state(unbroken.config, folder, records[0]), scenario)


def weights(learner):
    return torch.cat([value.flatten().double() for value in learner.network.state_dict().values()])


def command(*words):
    return [sys.executable, "-m", "vidcl", *map(str, words)]


def run_process(*words, **options):
    return subprocess.run(command(*words), capture_output=True, text=True, timeout=300, **options)


def noise(frames, height=24, width=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (frames, height, width, 3), np.uint8)
