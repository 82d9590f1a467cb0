"""A learner's whole state as tensors and JSON, and back."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from vidcl import __version__
from vidcl.config import Config, build, differences
from vidcl.config.loading import merge
from vidcl.errors import DamagedError, InputError, look_up
from vidcl.learner.core import TaskLearner
from vidcl.learner.fitting import Fit
from vidcl.memory.bank import FeatureBank
from vidcl.memory.reservoir import Slots
from vidcl.methods import METHODS
from vidcl.model_folder import Record, add_file, checked_file
from vidcl.models.calibration import Calibration
from vidcl.models.readouts import FITTED_READOUTS

Tensors = Mapping[str, torch.Tensor]


def _pack(tensors: Tensors) -> bytes:
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def _section(tensors: Tensors, prefix: str) -> dict[str, torch.Tensor]:
    return {name.removeprefix(f"{prefix}/"): t for name, t in tensors.items() if name.startswith(f"{prefix}/")}


def write_state(learner: TaskLearner, folder: Path) -> Record:
    """Add the learner's files to `folder`, and return the record that describes them."""
    memory = learner.memory
    slots = {"ids": torch.from_numpy(memory.slots.ids), "offered": torch.tensor(memory.slots.offered)}
    sections: dict[str, Tensors] = {
        "head": learner.network.head.state_dict(),
        "learnt": {"clips": torch.from_numpy(learner.learnt.view(np.int64))},
        "memory": slots if memory.logits is None else slots | {"logits": memory.logits},
        "bank": learner.bank.tensors() if learner.bank else {},
        "attachments": learner.attachments,
        "training": learner.training.state() if learner.training else learner.paused or {},
        **{f"readouts/{name}": readout.state_dict() for name, readout in learner.fit.readouts.items()},
        **{f"terms/{name}": state for name, state in learner.term_states.items()},
    }
    state = {f"{prefix}/{name}": tensor for prefix, part in sections.items() for name, tensor in part.items()}
    files = {
        "backbone": add_file(folder, "backbone", _pack(learner.network.trunk.state_dict())),
        "state": add_file(folder, "state", _pack(state)),
    }
    if memory.file:
        files["memory"] = add_file(folder, "memory", memory.file.path)
    return {
        "vidcl": __version__,
        "config": learner.config.model_dump(mode="json"),
        "classes": list(learner.classes),
        "class_tasks": list(learner.class_tasks),
        "tasks_done": learner.tasks_done,
        "class_clips": np.bincount(learner.learnt[:, 1].astype(np.int64), minlength=len(learner.classes)).tolist(),
        "calibration": asdict(learner.fit.calibration),
        "recall": {"classes": learner.fit.recall, "basis": learner.fit.basis},
        "files": files,
    }


def check_same_recipe(saved: Config, wanted: Config) -> None:
    """Only how a model trains, and how much it keeps, can change once it has learnt something."""
    free = ("train.", "terms.", "data.", "memory.size", "seed")
    if fixed := [line for line in differences(saved.identity(), wanted.identity()) if not line.startswith(free)]:
        raise InputError("\n  ".join(["These settings are fixed once a model has learnt:", *fixed]))


def saved_config(folder: Path, record: Record, overrides: Mapping[str, Any]) -> Config:
    if not isinstance(record, dict) or not isinstance(record.get("config"), dict):
        raise DamagedError(folder, "it has no config")
    # The device that a model was trained on says nothing about the machine that opens it.
    here = {"train.device": "auto", "train.compile": "auto", "train.workers": None}
    saved = build(Config, record["config"])
    if saved.train.precision != "fp32":
        here["train.precision"] = "auto"
    config = build(Config, merge(merge(record["config"], here), overrides))
    check_same_recipe(saved, config)
    look_up(METHODS, config.method, "method")
    return config


def read_state(learner: TaskLearner, folder: Path, record: Record) -> None:
    try:
        paths = {role: checked_file(folder, entry) for role, entry in record["files"].items()}
        state = load_file(paths["state"])
        on_device = {
            name: t.to(learner.device) for name, t in state.items() if not name.startswith(("training/", "bank/"))
        }
        learner.network.trunk.load_state_dict(load_file(paths["backbone"]))
        learner.grow_head(len(state["head/weight"]))
        learner.network.head.load_state_dict(_section(state, "head"))
        learner.classes, learner.class_tasks = list(record["classes"]), list(record["class_tasks"])
        learner.tasks_done = record["tasks_done"]
        learner.learnt = state["learnt/clips"].numpy().view(np.uint64)
        learner.paused = _section(state, "training") or None
        learner.attachments = _section(state, "attachments")
        learner.term_states = {name: _section(on_device, f"terms/{name}") for name in learner.config.terms}
        learner.mid_task = learner.paused is not None
        fitted = {name: _section(on_device, f"readouts/{name}") for name in FITTED_READOUTS}
        readouts = {name: FITTED_READOUTS[name](**tensors) for name, tensors in fitted.items() if tensors}
        learner.fit = Fit(
            readouts, Calibration(**record["calibration"]), record["recall"]["classes"], record["recall"]["basis"]
        )
        learner.bank = FeatureBank(**bank) if (bank := _section(state, "bank")) else None
        learner.memory.slots = Slots(state["memory/ids"].numpy(), int(state["memory/offered"]))
        learner.memory.logits = on_device.get("memory/logits")
        if "memory" in paths:
            learner.memory.open(paths["memory"])
    except (KeyError, TypeError, AttributeError, RuntimeError, SafetensorError) as error:
        raise DamagedError(folder, repr(error)) from error
