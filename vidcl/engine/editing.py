"""Changing a state's classes and clips between tasks. A change of classes or labels needs a `refit` afterwards."""

from collections.abc import Collection, Mapping
from datetime import UTC, datetime

import numpy as np
import torch

from vidcl.data.clips import Clips
from vidcl.engine.ledger import Step
from vidcl.engine.state import State
from vidcl.memory import pictures


def remap_classes(state: State, old_to_new: np.ndarray) -> None:
    """Renumber the classes. Classes that get one number are merged, and -1 drops a class."""
    for part in state.parts.values():
        part.remap(old_to_new)


def drop_classes(state: State, names: Collection[str]) -> None:
    if names:
        stays = np.array([name not in names for name in state.classes])
        remap_classes(state, np.where(stays, stays.cumsum() - 1, -1))


def drop_empty_classes(state: State, but: Collection[str] = ()) -> list[str]:
    """Drop and return the classes that the model had only through clips that are gone."""
    ledger = state.ledger
    empty = [name for name, clips in zip(ledger.classes, ledger.class_clips(), strict=True) if not clips]
    drop_classes(state, gone := [name for name in empty if name not in ledger.named and name not in but])
    return gone


def rename_class(state: State, old: str, new: str) -> None:
    """If there is a class `new`, the two are merged."""
    renamed = [new if name == old else name for name in state.classes]
    classes = list(dict.fromkeys(renamed))
    if len(classes) < len(renamed):
        remap_classes(state, np.array([classes.index(name) for name in renamed]))
    ledger = state.ledger
    ledger.classes, ledger.named = classes, sorted({new if name == old else name for name in ledger.named})
    state.names.read_again(classes.index(new))


def relabel_clips(state: State, changes: Mapping[int, int]) -> None:
    """Give some clips, by digest, other labels. A label of -1 removes a clip."""
    for part in (state.ledger, state.memory):
        pairs = zip(part.digests.tolist(), part.labels.tolist(), strict=True)
        part.set_labels(np.array([changes.get(digest, label) for digest, label in pairs], np.int64))


def keep_pictures(state: State, offered: Clips) -> None:
    """Keep the pictures of the ledger's clips, old and `offered`, that the budget has room for. It follows `refit`."""
    settings, clips = state.config.memory, state.pictures.clips + offered
    digests = clips.column("digest")
    first = np.unique(digests, return_index=True)[1]
    clips = clips[first[np.isin(digests[first], state.ledger.digests)]]
    sizes, room = pictures.picture_bytes(clips), pictures.usable_bytes(settings.pictures)
    if room <= 0:
        clips = clips[:0]
    elif sizes.sum() > room:
        row_of = {digest: row for row, digest in enumerate(state.memory.digests.tolist())}
        rows = np.array([row_of[digest] for digest in clips.column("digest").tolist()])
        neighbours, temperature = state.stored_neighbours(), state.judgement.calibration.temperature
        assert neighbours

        def features_and_logits(chosen: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
            features = neighbours.stored[rows[chosen]].float()
            return features * neighbours.scales, state.evidence_of(features, with_distances=False).scores / temperature

        clips = clips[pictures.select(state.memory.labels[rows], sizes, room, features_and_logits, settings.strata)]
    state.pictures.hold(clips, settings.pictures)


def log_step(state: State, action: str) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    state.ledger.log(Step(action, now, len(state.classes), len(state.ledger.digests), state.judgement.accuracy()))
