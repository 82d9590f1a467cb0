"""What the engine asks of a memory."""

import tempfile
import uuid
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

from vidcl import distributed
from vidcl.config import Config
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import short_digest
from vidcl.features.embedding import Embedder
from vidcl.features.examples import Examples
from vidcl.memory.reservoir import Slots


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


class Scratch:
    """Where files wait until a model is saved: a temporary folder, unless another is chosen."""

    def __init__(self) -> None:
        self._chosen: Path | None = None

    @property
    def folder(self) -> Path:
        return self._chosen or Path(self._temporary.name)

    def use(self, folder: Path) -> None:
        """Under torchrun, all ranks must see `folder`."""
        if folder.is_symlink():  # a folder from a stranger must not steer writes elsewhere
            folder.unlink()
        folder.mkdir(exist_ok=True)
        self._chosen = folder

    @property
    def is_temporary(self) -> bool:
        return self._chosen is None

    def new_path(self) -> Path:
        return self.folder / f"memory-{uuid.uuid4().hex}.h5"

    def write(self, clips: Iterable[CodedClip], meta: dict[str, Any]) -> Path:
        write_clips(path := self.new_path(), clips, meta)
        return path

    @staticmethod
    def adopt(path: Path) -> ClipFile:
        """Copies of a model share a file, so it is deleted when the last of them has let go of it."""
        file = ClipFile(path)
        if distributed.rank() == 0:
            weakref.finalize(file, _discard, path)
        return file

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="vidcl-", ignore_cleanup_errors=True)


def group_numbers(groups: Sequence[str]) -> np.ndarray:
    return np.array([short_digest(group.encode(errors="replace")) for group in groups], np.uint64).view(np.int64)


class Memory:
    """The memory that keeps nothing. Subclasses keep frames or features."""

    has_examples: ClassVar[bool] = False  # readouts can be fitted to it
    has_frames: ClassVar[bool] = False  # its clips can be replayed

    def __init__(self, config: Config, scratch: Scratch, device: torch.device) -> None:
        self.settings, self.scratch, self.device = config.memory, scratch, device
        self.file: ClipFile | None = None
        self.clips = Clips.empty()  # those that can be replayed
        self.slots = Slots(np.zeros(0, np.int64))
        # A row a slot, for methods that replay logits. NaN marks classes that came after a row was stored.
        self.logits: torch.Tensor | None = None

    @classmethod
    def check_settings(cls, config: Config) -> None:
        """Refuse settings that cannot work on any data."""

    def check(self, clips: Clips, every_class: bool) -> None:
        """Refuse a budget that is too small for `clips`. With `every_class`, each class must keep a clip."""

    @property
    def labels(self) -> np.ndarray:
        return self.clips.labels

    @property
    def digests(self) -> np.ndarray:
        """The clip behind each of `labels`, and behind each row of `stored_features`."""
        return self.clips.column("digest")

    def usage(self) -> dict[str, int]:
        return {"clips": 0, "frames": 0, "bytes": 0}

    def expected_clips(self, sample: Clips) -> int:
        """About how many clips like `sample` it will hold for replay when it is full."""
        return 0

    def reservoir_slots(self, clips: Clips) -> int:
        """The slots that are filled while a task trains. It is 0 for a memory that is chosen afterwards."""
        return 0

    def begin_task(self, clips: Clips, outputs: int | None, rng: np.random.Generator) -> None:
        """`clips` are the task's and then the memory's. `outputs` is the width of the logits to keep, if any are."""

    def advance(self, slots: Slots, batch_logits: torch.Tensor) -> None:
        """Runs after each step."""

    def remember(self, new_clips: Clips, embedder: Embedder, class_tasks: np.ndarray, rng: np.random.Generator) -> None:
        """Runs after each task."""

    def remembers(self, digests: np.ndarray) -> np.ndarray:
        """Which of the clips given so far the model still owes something to. Trained weights owe to them all."""
        return np.ones(len(digests), bool)

    def stored_features(self, embedder: Embedder) -> torch.Tensor | None:
        return None

    def examples(self, embedder: Embedder, classes: int) -> Examples | None:
        return None

    def open(self, path: Path) -> None:
        """Use the clip file of a saved model."""

    def detach(self) -> None:
        """Take a copy of the clip file, so that the folder that it was loaded from may change or go."""

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        pass

    def set_labels(self, labels: np.ndarray) -> None:
        """Replace `labels`. A label of -1 removes its clip."""

    def remap(self, old_to_new: np.ndarray) -> None:
        self.set_labels(old_to_new[self.labels])
