"""The memory of a network that is never trained. Its features do not go stale, so they are kept instead of frames."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from vidcl.config import Config
from vidcl.data.clips import Clips
from vidcl.data.recordings import find_recordings, is_stated, signatures
from vidcl.errors import InputError
from vidcl.features.embedding import Embedder
from vidcl.features.examples import MANY_CLIPS, Examples
from vidcl.features.workings import Workings
from vidcl.memory.base import Memory, Scratch, group_numbers
from vidcl.model_folder import SHARD, WORKINGS

Columns = dict[str, torch.Tensor]  # a row a clip
JUDGED_CLIPS = 2000  # of a bank with many clips
# A large bank saves its large columns in shards, by the first bits of the digest, so that an update changes few.
SHARDED, SHARD_BYTES = ("features", "signatures"), 8_000_000


def fair_share(labels: np.ndarray, capacity: int, per_class: bool = False) -> np.ndarray:
    """The `capacity` rows that stay: each class's first, then each class's second, and so on.

    With `per_class`, each class keeps that many.

    Ties go to the earlier row. Rows that are cut now would also be cut from any larger set, so the result is the
    same however the clips were spread over updates.
    """
    by_class = np.argsort(labels, kind="stable")
    place = np.empty(len(labels), np.int64)
    place[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.flatnonzero(place < capacity) if per_class else np.sort(np.argsort(place, kind="stable")[:capacity])


def describe(clips: Clips, features: torch.Tensor) -> Columns:
    """What the bank keeps of clips' content. With this, their frames are no longer needed."""
    return {
        "features": features.cpu().half(),
        "digests": torch.from_numpy(clips.column("digest").view(np.int64)),
        "signatures": torch.from_numpy(signatures(clips)),
    }


def _rows_of_both(first: torch.Tensor, second: torch.Tensor, rows: np.ndarray) -> torch.Tensor:
    """`torch.cat([first, second])[rows]`, without the copy in between."""
    if not len(second):
        return first[rows]
    taken = second.numpy().take(rows - len(first), axis=0, mode="clip")
    taken[rows < len(first)] = first.numpy()[rows[rows < len(first)]]
    return torch.from_numpy(taken)


class FeatureBank(Memory):
    """Rows are sorted by their clips' digests: an order that is random, and the same however they arrived."""

    has_examples = True

    def __init__(self, config: Config, scratch: Scratch, device: torch.device) -> None:
        super().__init__(config, scratch, device)
        self._columns: Columns = {}
        self._workings = Workings()

    @property
    def features(self) -> torch.Tensor:
        """In 16 bits, as they are kept."""
        return self._columns["features"]

    @property
    def labels(self) -> np.ndarray:
        return self._columns["labels"].numpy() if self._columns else np.zeros(0, np.int64)

    @property
    def digests(self) -> np.ndarray:
        return self._columns["digests"].numpy().view(np.uint64) if self._columns else np.zeros(0, np.uint64)

    def __deepcopy__(self, memo: dict[int, Any]) -> "FeatureBank":
        """The columns are replaced and never changed, so copies share them."""
        twin = copy.copy(self)
        twin.settings = copy.deepcopy(self.settings, memo)
        twin._workings = copy.copy(self._workings)
        return twin

    @classmethod
    def check_settings(cls, config: Config) -> None:
        if config.memory.unit != "clips" and not config.memory.is_per_class:
            raise InputError(f"method={config.method} counts its features by the clip. Use memory.unit=clips.")

    def check(self, clips: Clips, every_class: bool) -> None:
        self._check_classes(np.concatenate([clips.labels, self.labels]))

    def _check_classes(self, labels: np.ndarray) -> None:
        if self.settings.size < (least := 1 if self.settings.is_per_class else len(np.unique(labels))):
            raise InputError(
                f"memory.size={self.settings.size} cannot hold a clip of every class. The least is {least}."
            )

    def usage(self) -> dict[str, int]:
        return {"clips": len(self.labels), "frames": 0, "bytes": sum(part.nbytes for part in self._columns.values())}

    def remember(self, new_clips: Clips, embedder: Embedder, class_tasks: np.ndarray, rng: np.random.Generator) -> None:
        described = describe(new_clips, embedder.features(new_clips))
        self.add(described, new_clips.labels, new_clips.groups)

    def add(self, described: Columns, labels: np.ndarray, groups: Sequence[str]) -> None:
        columns = described | {
            "labels": torch.from_numpy(labels),
            "groups": torch.from_numpy(group_numbers(groups)),
            "stated": torch.tensor([is_stated(group) for group in groups], dtype=torch.bool),
        }
        old = self._columns or {name: column[:0] for name, column in columns.items()}
        kept = self._staying(
            np.concatenate([described["digests"].numpy().view(np.uint64), self.digests]),
            np.concatenate([labels, self.labels]),
        )
        self._columns = {name: _rows_of_both(new, old[name], kept) for name, new in columns.items()}

    def has_room_for(self, digests: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """A mask of the clips that `add` would keep, were they new. The others need not be decoded."""
        others = ~np.isin(self.digests, digests)
        labels = np.concatenate([labels, self.labels[others]])
        self._check_classes(labels)
        kept = self._staying(np.concatenate([digests, self.digests[others]]), labels)
        return np.isin(np.arange(len(digests)), kept)

    def _staying(self, digests: np.ndarray, labels: np.ndarray) -> np.ndarray:
        order = digests.view(np.int64).argsort(kind="stable")
        return order[fair_share(labels[order], self.settings.size, self.settings.is_per_class)]

    def remembers(self, digests: np.ndarray) -> np.ndarray:
        """A clip that has left the bank leaves nothing behind, so it may be given again."""
        return np.isin(digests, self.digests)

    def stored_features(self, embedder: Embedder) -> torch.Tensor:
        return self.features.float()

    def examples(self, embedder: Embedder, classes: int) -> Examples:
        return self._examples(self.features.float(), embedder, classes)

    def examples_to_refit(self, embedder: Embedder, classes: int, half: bool) -> Examples:
        """The examples for the model's own readouts, which start from the last fit's workings and leave their own.

        That is worth it only with many clips, and needs readouts that take their features in `half` precision.
        """
        if len(self.labels) <= MANY_CLIPS or not half:
            self._workings = Workings()
            return self.examples(embedder, classes)
        examples = self._examples(self.features, embedder, classes)
        return replace(examples, workings=self._workings, judged_clips=JUDGED_CLIPS)

    def _examples(self, features: torch.Tensor, embedder: Embedder, classes: int) -> Examples:
        codes, groups, stated = (self._columns[name].numpy() for name in ("signatures", "groups", "stated"))
        # One part of a recording says nothing about how the model does on another recording.
        recordings = find_recordings(codes, self.labels, groups, stated, divide=False)
        return Examples(features, self._columns["labels"], recordings, classes, embedder.network.tail.blocks)

    def state_dict(self) -> dict[str, torch.Tensor]:
        state = dict(self._columns)
        if len(self.labels) > MANY_CLIPS:
            bits = max((self.features.nbytes // SHARD_BYTES).bit_length(), 1)
            shard_of = self._columns["digests"] >> (64 - bits)
            sizes = shard_of.unique_consecutive(return_counts=True)[1].tolist()
            for name in SHARDED:
                state |= {f"{SHARD} {number}/{name}": part for number, part in enumerate(state.pop(name).split(sizes))}
        if self._workings.features is self._columns.get("features"):  # otherwise they are of other clips
            state |= {f"{WORKINGS}/{name}": tensor for name, tensor in self._workings.tensors.items()}
        return state

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._columns = {name: column for name, column in state.items() if "/" not in name}
        if shards := sum(name.startswith(SHARD) for name in state) // len(SHARDED):
            for name in SHARDED:  # NumPy asks for huge pages, and so fills a large array in half the time
                parts = [state[f"{SHARD} {number}/{name}"].numpy() for number in range(shards)]
                self._columns[name] = torch.from_numpy(np.concatenate(parts))
        workings = Workings(dict(state)).section(WORKINGS)
        self._workings = Workings(workings, self.features, self.digests) if workings else Workings()

    def set_labels(self, labels: np.ndarray) -> None:
        if self._columns:
            self._columns = self._columns | {"labels": torch.from_numpy(labels)}
        if not (kept := torch.from_numpy(labels >= 0)).all():
            self._columns = {name: column[kept] for name, column in self._columns.items()}
            self._workings = Workings()  # taking a clip out of a sum would leave a trace of it in the rounding
