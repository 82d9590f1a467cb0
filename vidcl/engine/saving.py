"""A state as the files and the record of a model folder, and back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from vidcl import __version__
from vidcl.config import Config, build, differences
from vidcl.config.loading import merge
from vidcl.engine.judging import Judgement
from vidcl.engine.migrations import to_current_version
from vidcl.engine.parts import Tensors, prefixed, section
from vidcl.engine.state import State, fixtures_fit
from vidcl.engine.tensor_files import file_pieces
from vidcl.errors import DamagedError, InputError
from vidcl.methods import refuse_unused
from vidcl.model_folder import PICTURES, SHARD, VERSION, WORKINGS, Record, add_file, checked_file, reuse_file


def _is_apart(role: str) -> bool:
    return role.startswith((SHARD, WORKINGS))


def _by_file(state: Tensors) -> dict[str, dict[str, torch.Tensor]]:
    """A large bank's shards get a file each, which steps can share, and its workings one that the history drops."""
    files: dict[str, dict[str, torch.Tensor]] = {}
    for name, tensor in state.items():
        role = name.removeprefix("memory/").split("/")[0]
        files.setdefault(role if _is_apart(role) else "state", {})[name] = tensor
    return files


def write_state(state: State, folder: Path, others: Sequence[Path] = ()) -> Record:
    """Add the state's files to `folder`, and return the record that describes them.

    `others` are model folders that may have the same encoder. Its file is then shared with them, not written again.
    """
    fixtures, files = state.fixtures, {}
    if fixtures.encoder:
        if not (fixtures.encoder_file and reuse_file(folder, fixtures.encoder_file, others)):
            fixtures.encoder_file = add_file(folder, "encoder", file_pieces(fixtures.encoder.state_dict()), others)
        files["encoder"] = fixtures.encoder_file
    sections = {name: part.state_dict() for name, part in state.parts.items()} | {
        "attachments": state.attachments,
        "training": state.training.state() if state.training else state.paused or {},
    }
    contents = {
        "blueprint": {
            key: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
            for key, text in fixtures.blueprint.items()
        },
        "tail": state.network.tail.state_dict(),
        **_by_file(prefixed(sections)),
    }
    files |= {
        role: add_file(folder, role.split()[0], file_pieces(tensors)) for role, tensors in contents.items() if tensors
    }
    if state.memory.file:
        files["memory"] = add_file(folder, "memory", state.memory.file.path)
    files |= {f"{PICTURES} {n}": add_file(folder, PICTURES, path) for n, path in enumerate(state.pictures.paths())}
    about = {"version": VERSION, "vidcl": __version__, "config": state.config.model_dump(mode="json")}
    return about | state.ledger.record() | state.judgement.record() | {"files": files}


def _has_encoder(state: State, record: Record, blueprint: Mapping[str, str]) -> bool:
    file = state.fixtures.encoder_file
    return file is not None and file == record["files"].get("encoder") and state.fixtures.blueprint == blueprint


def read_state(config: Config, folder: Path, record: Record, like: State | None = None) -> State:
    """If `like` has the same encoder, the two states share it."""
    try:
        paths = {role: checked_file(folder, entry) for role, entry in record["files"].items()}
        tensors = {role: load_file(path) for role, path in paths.items() if path.suffix == ".safetensors"}
        for role in filter(_is_apart, paths):
            tensors["state"] |= tensors.pop(role)
        record, files = to_current_version(record, tensors)
        blueprint = {key: text.numpy().tobytes().decode() for key, text in files.get("blueprint", {}).items()}
        shared = like if like and _has_encoder(like, record, blueprint) and fixtures_fit(like, config) else None
        state = State(config, blueprint, like=shared)
        if shared and shared.ledger.erasures != record["erasures"]:
            state.fixtures.feed.let_go()  # it may hold the features of clips that were forgotten since
        if not shared and (encoder := state.fixtures.encoder):
            encoder.load_state_dict(files["encoder"], assign=True)  # mapped from the file, not copied
            state.fixtures.encoder_file = record["files"].get("encoder")
        state.network.tail.load_state_dict(files.get("tail", {}))
        for name, part in state.parts.items():
            part.load_state_dict(section(files["state"], name))
        if "memory" in paths:
            state.memory.open(paths["memory"])
        state.pictures.open(path for role, path in paths.items() if role.startswith(PICTURES))
        state.ledger.load_record(record)
        state.network.head.seen_classes = len(state.classes)
        state.judgement = Judgement.from_record(record)
        state.paused = section(files["state"], "training") or None
        state.attachments = section(files["state"], "attachments")
    except (KeyError, TypeError, ValueError, AttributeError, RuntimeError, SafetensorError) as error:
        raise DamagedError(folder, repr(error)) from error
    return state


def check_same_recipe(saved: Config, wanted: Config) -> None:
    """Only how a model trains, and how much it keeps, can change once it has learnt something."""
    free = ("train.", "terms.", "data.", "memory.size", "augment.views", "seed")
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
    refuse_unused(config, before=saved)
    return config
