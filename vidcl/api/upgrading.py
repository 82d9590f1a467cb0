"""Rebuilding a model on another encoder or recipe from the pictures that it holds."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vidcl.api import given
from vidcl.api.evaluation import Evaluation
from vidcl.api.updating import train_task
from vidcl.config import Config, build
from vidcl.config.loading import flatten, merge, overridden
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.engine.editing import keep_pictures, log_step
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.memory import pictures
from vidcl.methods import frozen_part, method_of, refuse_unused, resolve
from vidcl.models.backbones import find_backbone

_OF_A_BACKBONE = ("model.mean", "model.std", "model.activation")


@dataclass
class Upgrade:
    """What `upgrade` did. Accuracies are per cent, as a mean over classes."""

    clips: int  # that the new model was built from
    left_behind: int  # clips that had no pictures
    unlabelled_left_behind: int
    accuracy_before: float | None
    accuracy_after: float | None
    basis_before: str  # the data behind each accuracy
    basis_after: str
    held_out_before: Evaluation | None = None  # on the data given, if any
    held_out_after: Evaluation | None = None


def new_recipe(old: Config, recipe: Config | None, overrides: Mapping[str, Any]) -> Config:
    """`recipe` has had the overrides applied. Without one, they change the model's own recipe."""
    changed = flatten(merge({}, overrides))
    if recipe is None:
        recipe = _own_recipe(old, changed)
    else:
        # A model's limits are its owner's choice, not the recipe's.
        kept: dict[str, Any] = {"false_alarms": old.false_alarms}
        if not (method_of(old).terms or method_of(recipe).terms):
            kept |= {"memory.size": old.memory.size, "memory.pictures": old.memory.pictures}
            kept["memory.unit"] = old.memory.unit
        recipe = overridden(recipe, {key: value for key, value in kept.items() if key not in changed})
    config = resolve(recipe)
    refuse_unused(config, before=old if config.method == old.method else None)
    return config


def _own_recipe(old: Config, changed: dict[str, Any]) -> Config:
    if changed.get("method", old.method) != old.method:
        raise InputError("Another method needs its own settings. Choose its recipe with --config.")
    settings = flatten(old.model_dump())
    if changed.get("model.backbone", old.model.backbone) != old.model.backbone:
        settings["model.pretrained"] = bool(old.model.pretrained)  # a file of weights fits the old backbone only
        preprocessing = find_backbone(build(Config, merge({}, settings | changed)).model).defaults()
        settings = {key: value for key, value in settings.items() if key not in {*_OF_A_BACKBONE, *preprocessing}}
    return build(Config, merge({"readouts": dict.fromkeys(old.readouts)}, settings | changed))


def upgraded(before: State, config: Config, partial: bool) -> tuple[State, Upgrade]:
    """With `partial`, clips may be left behind although the model had room for their pictures."""
    stored = before.stored_clips
    _check_pictures(before, stored, partial)
    state = _empty_state(before, config)
    by_name = [name for name, clips in zip(before.classes, before.ledger.class_clips(), strict=True) if not clips]
    if by_name and not (state.readouts.chosen.uses_names and config.model.text):
        raise InputError(f"'{by_name[0]}' is known by name alone, which that recipe cannot do. Add clips to it.")
    ledger = state.ledger
    ledger.origins, ledger.named = dict(before.ledger.origins), list(before.ledger.named)
    ledger.steps, ledger.erasures = before.ledger.steps, before.ledger.erasures
    with given.scratch_folder(state) as folder:
        write_clips(folder / "task.h5", _labelled(before, stored), {})
        with closing(ClipFile(folder / "task.h5")) as file:
            train_task(state, Clips.of(file), before.classes)
            if not state.method.terms:
                ledger.class_tasks, ledger.tasks_done = list(before.ledger.class_tasks), before.ledger.tasks_done + 1
                state.pictures.files = before.pictures.files  # as they are, since each coding costs quality
                keep_pictures(state, Clips.of(file))
    log_step(state, "upgrade")
    return state, Upgrade(
        clips=len(stored),
        left_behind=len(before.ledger.digests) - len(stored),
        unlabelled_left_behind=len(before.unlabelled),
        accuracy_before=before.judgement.accuracy(),
        accuracy_after=state.judgement.accuracy(),
        basis_before=before.judgement.basis,
        basis_after=state.judgement.basis,
    )


def _check_pictures(state: State, stored: Clips, partial: bool) -> None:
    ledger, budget = state.ledger, state.config.memory.pictures
    held = np.isin(ledger.digests, stored.column("digest"))
    lacking = sorted(set(ledger.labels.tolist()) - set(ledger.labels[held].tolist()))
    if state.method.terms:
        fix = "A model that trains keeps them only in its replay memory."
    else:
        room = "" if budget else ", with memory.pictures=500MB"
        fix = f"Give its clips to `vidcl learn` again{room}: it keeps their pictures, and does not count them twice."
    if lacking:
        which = f"of the class '{state.classes[lacking[0]]}'" if held.any() else "at all"
        raise InputError(f"An upgrade rebuilds a model from its pictures, and this one holds none {which}. {fix}")
    if state.method.terms or partial or held.all():
        return
    if pictures.picture_bytes(stored).sum() + 2 * pictures.CLIP_BYTES < pictures.usable_bytes(budget):
        raise InputError(
            f"{np.count_nonzero(~held)} of this model's {len(held)} clips have no pictures, and an upgrade would lose "
            f"them. {fix} Or upgrade without them, with --partial."
        )


def _empty_state(before: State, config: Config) -> State:
    """An encoder that stays is taken from the model, so that nothing has to be downloaded."""
    old = before.config
    same_encoder = config.model == old.model and frozen_part(config) == frozen_part(old) == "all"
    state = State(config, before.fixtures.blueprint if same_encoder else None, before.fixtures.scratch)
    if same_encoder and state.fixtures.encoder and before.fixtures.encoder:
        state.fixtures.encoder.load_state_dict(before.fixtures.encoder.state_dict())
        state.fixtures.encoder_file = before.fixtures.encoder_file
    return state


def _labelled(state: State, stored: Clips) -> Iterator[CodedClip]:
    labels, origins = state.ledger.labels_by_digest(), state.ledger.origins
    for number in range(len(stored)):
        source, row = stored.locate(number)
        clip = source.coded(row)
        name, group, *_ = origins.get(clip.digest, (clip.name, clip.group))
        yield replace(clip, label=labels[clip.digest], name=name, group=group)
