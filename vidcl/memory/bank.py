"""The memory of a network that is never trained. Its features do not go stale, so they are kept instead of frames."""

from collections.abc import Mapping

import numpy as np
import torch

from vidcl.config import Config
from vidcl.data.clips import Clips
from vidcl.data.recordings import find_recordings, is_stated, signatures
from vidcl.errors import InputError
from vidcl.features.embedding import Embedder
from vidcl.features.examples import Examples
from vidcl.memory.base import Memory, Scratch, group_numbers


def fair_share(labels: np.ndarray, capacity: int) -> np.ndarray:
    """The `capacity` rows that stay: each class's first, then each class's second, and so on.

    Ties go to the earlier row. Rows that are cut now would also be cut from any larger set, so the result is the
    same however the clips were spread over updates.
    """
    by_class = np.argsort(labels, kind="stable")
    place = np.empty(len(labels), np.int64)
    place[by_class] = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.sort(np.argsort(place, kind="stable")[:capacity])


class FeatureBank(Memory):
    """Rows are sorted by their clips' digests: an order that is random, and the same however they arrived."""

    has_examples = True

    def __init__(self, config: Config, scratch: Scratch, device: torch.device) -> None:
        super().__init__(config, scratch, device)
        self._columns: dict[str, torch.Tensor] = {}

    @property
    def labels(self) -> np.ndarray:
        return self._columns["labels"].numpy() if self._columns else np.zeros(0, np.int64)

    @classmethod
    def check_settings(cls, config: Config) -> None:
        if config.memory.unit != "clips":
            raise InputError(f"method={config.method} counts its features by the clip. Use memory.unit=clips.")

    def check(self, clips: Clips, every_class: bool) -> None:
        if self.settings.size < (least := len(np.union1d(clips.labels, self.labels))):
            raise InputError(
                f"memory.size={self.settings.size} cannot hold a clip of every class. The least is {least}."
            )

    def usage(self) -> dict[str, int]:
        return {"clips": len(self.labels), "frames": 0, "bytes": sum(part.nbytes for part in self._columns.values())}

    def remember(self, new_clips: Clips, embedder: Embedder, class_tasks: np.ndarray, rng: np.random.Generator) -> None:
        columns = {
            "features": embedder.features(new_clips).cpu().half(),
            "labels": torch.from_numpy(new_clips.labels),
            "digests": torch.from_numpy(new_clips.column("digest").view(np.int64)),
            "groups": torch.from_numpy(group_numbers(new_clips.groups)),
            "stated": torch.tensor([is_stated(group) for group in new_clips.groups], dtype=torch.bool),
            "signatures": torch.from_numpy(signatures(new_clips)),
        }
        if self._columns:
            columns = {name: torch.cat([new, self._columns[name]]) for name, new in columns.items()}
        order = columns["digests"].argsort(stable=True)
        kept = order[fair_share(columns["labels"][order].numpy(), self.settings.size)]
        self._columns = {name: column[kept] for name, column in columns.items()}

    def remembers(self, digests: np.ndarray) -> np.ndarray:
        """A clip that has left the bank leaves nothing behind, so it may be given again."""
        return np.isin(digests.view(np.int64), self._columns["digests"].numpy())

    def stored_features(self, embedder: Embedder) -> torch.Tensor:
        return self._columns["features"].float()

    def examples(self, embedder: Embedder, classes: int) -> Examples:
        codes, groups, stated = (self._columns[name].numpy() for name in ("signatures", "groups", "stated"))
        # One part of a recording says nothing about how the model does on another recording.
        recordings = find_recordings(codes, self.labels, groups, stated, divide=False)
        features, blocks = self.stored_features(embedder), embedder.network.tail.blocks
        return Examples(features, self._columns["labels"], recordings, classes, blocks)

    def state_dict(self) -> dict[str, torch.Tensor]:
        return dict(self._columns)

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._columns = dict(state)

    def remap(self, old_to_new: np.ndarray) -> None:
        labels = torch.from_numpy(old_to_new[self.labels])
        self._columns = {name: column[labels >= 0] for name, column in (self._columns | {"labels": labels}).items()}
