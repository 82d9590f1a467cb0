"""The replay memory: exemplars in an HDF5 clip file that is written anew at the end of each task."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from vidcl import distributed
from vidcl.config.schema import MemoryConfig
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.errors import InputError
from vidcl.hardware import send
from vidcl.memory.budget import MEMORY_META, Budget
from vidcl.memory.coding import code_exemplar
from vidcl.memory.frames import reduce_frames
from vidcl.memory.reservoir import Slots
from vidcl.memory.selectors import RESERVOIR, SELECTORS, Candidates


class ReplayMemory:
    """During a task, clips are numbered as in `new clips + memory.clips`, and `slots` holds such numbers."""

    def __init__(self, settings: MemoryConfig) -> None:
        self.settings, self.budget = settings, Budget(settings)
        self.file: ClipFile | None = None
        self.clips = Clips.empty()
        self.slots = Slots(np.zeros(0, np.int64))
        # A row a slot, for methods that replay logits. NaN marks classes that came after a row was stored.
        self.logits: torch.Tensor | None = None

    @property
    def is_reservoir(self) -> bool:
        return self.settings.selector == RESERVOIR

    @property
    def nbytes(self) -> int:
        return self.file.nbytes if self.file else 0

    def open(self, path: Path) -> None:
        self.file = ClipFile(path)
        self.clips = Clips.of(self.file)

    def capacity(self, clips: Clips) -> int:
        """Slots of a reservoir, each large enough for the costliest clip."""
        return max(self.budget.available // max(self.budget.costs(clips)), len(self.clips))

    def begin_task(self, clips: Clips, outputs: int | None, device: torch.device) -> None:
        """`outputs` is the width of the logits to keep, if any are."""
        held = len(self.clips)
        self.slots = Slots(np.arange(len(clips) - held, len(clips)), self.slots.offered)
        if outputs is not None:
            logits = torch.empty(0, 0, device=device) if self.logits is None else self.logits
            rows = self.capacity(clips) if self.is_reservoir else held
            self.logits = F.pad(logits, (0, outputs - logits.shape[1], 0, rows - len(logits)), value=torch.nan)

    def advance(self, slots: Slots, batch_logits: torch.Tensor) -> None:
        self.slots = slots
        if self.logits is not None and slots.written is not None and slots.admitted is not None:
            device = self.logits.device
            admitted = batch_logits.detach().index_select(0, send(slots.admitted, device))
            self.logits.index_copy_(0, send(slots.written, device), admitted)

    def end_task(self, everything: Candidates, class_tasks: np.ndarray, rng: np.random.Generator, path: Path) -> None:
        """Choose among the task's clips and the exemplars, and write the chosen to a new file at `path`."""
        first_old = len(everything) - len(self.clips)
        new = np.unique(self.slots.ids[self.slots.ids < first_old]) if self.is_reservoir else np.arange(first_old)
        clips = replace(everything.clips, kept=everything.clips.kept.copy())
        clips.kept[new] = reduce_frames(everything[new], rng).kept
        candidates = Candidates(clips, everything.embedder, everything.seen_classes, self.settings)
        rankings = None if self.is_reservoir else self._rank(candidates, class_tasks, first_old, rng)
        chosen = np.array(distributed.on_first_rank(lambda: self._write(clips, rankings, first_old, path)), np.int64)
        if self.logits is not None:
            self.logits = (
                self.logits[: len(chosen)] if self.is_reservoir else self._carry(candidates, chosen, first_old)
            )
        previous = self.file
        self.open(path)
        self.slots = Slots(np.arange(len(chosen)), self.slots.offered)
        if previous:
            previous.close()
            if previous.path.parent == path.parent and previous.path != path and distributed.rank() == 0:
                with suppress(OSError):
                    previous.path.unlink()

    def _rank(
        self, candidates: Candidates, class_tasks: np.ndarray, first_old: int, rng: np.random.Generator
    ) -> list[Sequence[int]]:
        """A ranking for each class or task. A group without new clips keeps the order that it has."""
        labels = candidates.clips.labels
        of_class = np.arange(len(class_tasks)) if self.settings.balance == "class" else class_tasks
        groups, rankings = np.unique(of_class), list[Sequence[int]]()
        for group in groups:
            members = np.flatnonzero(of_class[labels] == group)
            if len(members) and members[0] < first_old:
                count = max(self.budget.expected_count(candidates.clips[members], len(groups)), 1)
                order = torch.as_tensor(SELECTORS[self.settings.selector](candidates[members], count, rng)).cpu()
                if order.is_floating_point() or order.ndim != 1 or len(order.unique()) != len(order):
                    raise InputError(f"The selector '{self.settings.selector}' must return distinct positions.")
                members = members[order.numpy()]
            rankings.append(members.tolist())
        return rankings

    def _write(self, clips: Clips, rankings: list[Sequence[int]] | None, first_old: int, path: Path) -> list[int]:
        chosen: list[int] = []

        def code(number: int) -> CodedClip:
            source, row = clips.locate(number)
            return source.coded(row) if number >= first_old else code_exemplar(clips, number, self.settings)

        def exemplars() -> Iterator[CodedClip]:
            in_slots = ((number, code(number)) for number in self.slots.ids.tolist())
            for number, clip in in_slots if rankings is None else self.budget.fill(rankings, code):
                chosen.append(number)
                yield clip

        write_clips(path, exemplars(), MEMORY_META)
        return chosen

    def _carry(self, candidates: Candidates, chosen: np.ndarray, first_old: int) -> torch.Tensor:
        """Old exemplars keep their logits; new ones get those of the network as it is now."""
        assert self.logits is not None
        is_new = chosen < first_old
        logits = self.logits.new_empty(len(chosen), self.logits.shape[1])
        logits[torch.from_numpy(is_new)] = candidates.embedder.logits(candidates[chosen[is_new]].features)
        logits[torch.from_numpy(~is_new)] = self.logits[torch.from_numpy(chosen[~is_new] - first_old)]
        return logits
