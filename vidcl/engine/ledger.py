"""A model's account of its classes, of the clips that it has learnt, and of the steps that led to it."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch

from vidcl.data import origins
from vidcl.data.origins import LearntClip, Origins

LOGGED_STEPS = 500


@dataclass(frozen=True)
class Step:
    """One change of a model. It names no class or clip, so that forgetting leaves nothing in it."""

    action: str  # learn, relabel, rename, forget or upgrade
    time: str  # ISO 8601
    classes: int  # afterwards
    clips: int
    accuracy: float | None  # per cent, as a mean over the classes that the model could be judged on


class Ledger:
    """Classes are in the order of their numbers. Its arrays are replaced, never changed."""

    def __init__(self) -> None:
        self.classes: list[str] = []
        self.class_tasks: list[int] = []  # the task that brought each class
        self.named: list[str] = []  # the classes that were given by name, and so may be without clips
        self.tasks_done = 0
        self.digests, self.labels = np.zeros(0, np.uint64), np.zeros(0, np.int64)
        self.origins: Origins = {}
        self.steps: list[Step] = []
        self.erasures = 0  # how often it has forgotten. A folder keeps no record from before the last time.

    def __deepcopy__(self, memo: dict[int, object]) -> "Ledger":
        twin = Ledger()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def add_classes(self, names: Sequence[str]) -> None:
        self.classes += names
        self.class_tasks += [self.tasks_done] * len(names)

    def add_clips(self, digests: np.ndarray, labels: np.ndarray) -> None:
        self.digests, self.labels = np.concatenate([self.digests, digests]), np.concatenate([self.labels, labels])

    def keep_clips(self, mask: np.ndarray) -> None:
        self.digests, self.labels = self.digests[mask], self.labels[mask]
        self.origins = {digest: self.origins[digest] for digest in self.digests.tolist() if digest in self.origins}

    def log(self, step: Step) -> None:
        self.steps = [*self.steps, step][-LOGGED_STEPS:]

    def class_clips(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))

    def labels_by_digest(self) -> dict[int, int]:
        return dict(zip(self.digests.tolist(), self.labels.tolist(), strict=True))

    def names_by_digest(self) -> dict[int, str]:
        return {digest: self.classes[label] for digest, label in self.labels_by_digest().items()}

    def clip(self, digest: int) -> LearntClip:
        label = self.labels[np.argmax(self.digests == np.uint64(digest))]
        return LearntClip.of(int(digest), self.classes[label], self.origins)

    def clips(self) -> list[LearntClip]:
        return [LearntClip.of(digest, label, self.origins) for digest, label in self.names_by_digest().items()]

    def record(self) -> dict[str, Any]:
        """What stands in model.json, where it can be read without torch."""
        return {
            "classes": list(self.classes),
            "class_tasks": list(self.class_tasks),
            "class_clips": self.class_clips().tolist(),
            "named": list(self.named),
            "tasks_done": self.tasks_done,
            "steps": [asdict(step) for step in self.steps],
            "erasures": self.erasures,
        }

    def load_record(self, record: Mapping[str, Any]) -> None:
        self.classes, self.class_tasks = list(record["classes"]), list(record["class_tasks"])
        self.named, self.tasks_done = list(record["named"]), record["tasks_done"]
        self.steps, self.erasures = [Step(**step) for step in record["steps"]], record["erasures"]

    def state_dict(self) -> dict[str, torch.Tensor]:
        arrays = {
            "digests": self.digests.view(np.int64),
            "labels": self.labels,
            "origins": origins.pack(self.origins, self.digests),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.digests, self.labels = state["digests"].numpy().view(np.uint64), state["labels"].numpy()
        self.origins = origins.unpack(state["origins"].numpy(), self.digests)

    def remap(self, old_to_new: np.ndarray) -> None:
        """Merged classes take the name and the task of the earliest of them."""
        earliest = [old_to_new.tolist().index(new) for new in range(old_to_new.max(initial=-1) + 1)]
        named = {new for name, new in zip(self.classes, old_to_new.tolist(), strict=True) if name in self.named}
        self.classes = [self.classes[old] for old in earliest]
        self.class_tasks = [self.class_tasks[old] for old in earliest]
        self.named = [name for label, name in enumerate(self.classes) if label in named]
        self.set_labels(old_to_new[self.labels])

    def set_labels(self, labels: np.ndarray) -> None:
        """A label of -1 removes its clip."""
        self.labels = labels
        self.keep_clips(labels >= 0)
