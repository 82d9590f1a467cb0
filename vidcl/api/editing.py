"""Renaming, relabelling and forgetting. Each returns a new state, and leaves the one that it was given as it is."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from pydantic import ByteSize

from vidcl.api.matching import ClipSpec, match_clips
from vidcl.config.schema import DataConfig
from vidcl.data.clips import Clips
from vidcl.data.origins import LearntClip
from vidcl.data.sources.naming import class_names
from vidcl.engine import editing
from vidcl.engine.learning import refit
from vidcl.engine.state import State
from vidcl.errors import InputError, suggestion


@dataclass
class Edit:
    """What `rename`, `relabel` or `forget` did. Accuracies are per cent, as a mean over classes."""

    clips: list[LearntClip] = field(default_factory=list)  # those that it changed or removed, as they were
    removed_classes: list[str] = field(default_factory=list)  # forgotten, merged into another, or left without clips
    accuracy_before: float | None = None
    accuracy_after: float | None = None
    basis: str = "none"  # the data behind those two
    trace: bool = False  # trained weights still carry a trace of what was changed
    unnamed: int = 0  # clips that no name or pattern could match, as the model does not know where they came from


def _spelt(name: str, classes: Sequence[str]) -> str:
    if not name.strip():
        raise InputError("The name of a class cannot be empty.")
    return class_names([name], classes, Counter())[name]


def _existing(name: str, classes: Sequence[str]) -> str:
    if (spelt := _spelt(name, classes)) not in classes:
        raise InputError(f"This model has no class '{name}'. {suggestion(name, classes)}")
    return spelt


def _finish(before: State, state: State, action: str, edit: Edit) -> tuple[State, Edit]:
    editing.log_step(state, action)
    edit.accuracy_before, edit.accuracy_after = before.judgement.accuracy(), state.judgement.accuracy()
    edit.basis = state.judgement.basis
    return state, edit


def renamed(before: State, old: str, new: str) -> tuple[State, Edit]:
    old = _existing(old, before.classes)
    others = [name for name in before.classes if name != old]
    new = _spelt(new, others)
    if new == old:
        raise InputError(f"The class is called '{old}' already.")
    state, merging = before.copy(), new in others
    editing.rename_class(state, old, new)
    if merging or state.readouts.chosen.uses_names:  # otherwise the scores stay, and so does a calibration
        refit(state)
    clips = [clip for clip in before.ledger.clips() if clip.label == old]
    return _finish(before, state, "rename", Edit(clips, [old] * merging))


def relabelled(before: State, clips: Iterable[ClipSpec], label: str) -> tuple[State, Edit]:
    label, learnt = _spelt(label, before.classes), before.ledger.names_by_digest()
    matched = match_clips(before, clips).held
    if matched - learnt.keys():
        raise InputError("Some of these clips were given without labels. Give their files to `learn` to label them.")
    state, trained = before.copy(), bool(before.method.terms)
    if label not in state.classes:
        if trained:
            raise InputError("A trained model needs the files for a new class: give them to `learn --relabel`.")
        state.ledger.add_classes([label])
    editing.relabel_clips(state, dict.fromkeys(matched, state.classes.index(label)))
    emptied = editing.drop_empty_classes(state)
    refit(state)
    changed = [clip for clip in before.ledger.clips() if int(clip.id, 16) in matched]
    return _finish(before, state, "relabel", Edit(changed, emptied, trace=trained))


@dataclass
class Forgetting:
    """What a `forget` would remove."""

    classes: list[str]
    clips: list[LearntClip]
    digests: set[int]  # of those, and of any other files given, which may have features in the cache
    unnamed: int


def plan_forgetting(state: State, classes: Iterable[str], clips: Sequence[ClipSpec]) -> Forgetting:
    names = [_existing(name, state.classes) for name in classes]
    matches = match_clips(state, clips)
    held = [*state.ledger.clips(), *state.unlabelled.clips()]
    going = [clip for clip in held if clip.label in names or int(clip.id, 16) in matches.held]
    left = Counter(clip.label for clip in held) - Counter(clip.label for clip in going)
    if not any(left[name] or name in state.ledger.named for name in state.classes if name not in names):
        raise InputError("That is everything that the model has learnt. Delete its folder instead.")
    return Forgetting(names, going, {int(clip.id, 16) for clip in going} | matches.given, matches.unnamed)


def forgotten(before: State, plan: Forgetting, pictures: bool) -> tuple[State, Edit]:
    """With `pictures`, the model gives up all its pictures and keeps none from now on."""
    state = before.copy()
    state.ledger.erasures += 1
    if pictures:
        if state.memory.has_frames:
            raise InputError("A trained model needs its pictures to learn. `vidcl export` writes one without them.")
        state.config.memory.pictures = ByteSize(0)
    if plan.clips or plan.classes:
        editing.relabel_clips(state, dict.fromkeys(plan.digests, -1))
        state.unlabelled.remove(np.array(list(plan.digests), np.uint64))
        editing.drop_classes(state, plan.classes)
        editing.drop_empty_classes(state)
        refit(state)
    editing.keep_pictures(state, Clips.empty())
    gone = [name for name in before.classes if name not in state.classes]
    trace = bool(state.method.terms and plan.clips)
    return _finish(before, state, "forget", Edit(plan.clips, gone, trace=trace, unnamed=plan.unnamed))


def anonymous(before: State) -> State:
    """A state for sharing: without pictures, and without the names of files and groups."""
    state, _ = forgotten(before, Forgetting([], [], set(), 0), pictures=True)
    state.ledger.origins, state.unlabelled.origins, state.ledger.steps = {}, {}, []
    state.config.data, state.config.output = DataConfig(), None
    return state
