"""The replay memory: exemplars in an HDF5 clip file that is written anew at the end of each task."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F

from vidcl import distributed
from vidcl.config import Config
from vidcl.data.clip_file import ClipFile
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, check_can_encode
from vidcl.errors import InputError, look_up
from vidcl.features.embedding import Embedder
from vidcl.features.examples import Examples
from vidcl.files import link_or_copy
from vidcl.hardware import send
from vidcl.memory.base import Memory, Scratch, group_numbers
from vidcl.memory.budget import MEMORY_META, Budget
from vidcl.memory.coding import code_exemplar
from vidcl.memory.frames import FRAME_POLICIES, reduce_frames
from vidcl.memory.reservoir import Slots
from vidcl.memory.selectors import RESERVOIR, SELECTORS, Candidates
from vidcl.models.head import remap_rows


class ReplayMemory(Memory):
    """During a task, clips are numbered as in `new clips + memory.clips`, and `slots` holds such numbers."""

    has_examples = True
    has_frames = True

    def __init__(self, config: Config, scratch: Scratch, device: torch.device) -> None:
        super().__init__(config, scratch, device)
        self.budget, self._mirror = Budget(self.settings), config.mirror_means
        self._features: torch.Tensor | None = None  # of the exemplars, by the network as it was after the last task

    @classmethod
    def check_settings(cls, config: Config) -> None:
        settings = config.memory
        look_up({**SELECTORS, RESERVOIR: None}, settings.selector, "memory.selector")
        look_up(FRAME_POLICIES, settings.frame_policy, "memory.frame_policy")
        if settings.size == 0:
            raise InputError(
                f"method={config.method} needs memory.size above 0. To train without a memory, use method=finetune."
            )
        if settings.selector == RESERVOIR and settings.unit == "bytes":
            raise InputError(
                "A reservoir has a fixed number of slots, so it cannot keep to a budget in bytes. "
                "Use memory.unit=clips or frames, or memory.selector=random."
            )

    @property
    def is_reservoir(self) -> bool:
        return self.settings.selector == RESERVOIR

    def usage(self) -> dict[str, int]:
        frames = int(self.clips.column("frames").sum())
        return {"clips": len(self.clips), "frames": frames, "bytes": self.file.nbytes if self.file else 0}

    def check(self, clips: Clips, every_class: bool) -> None:
        settings = self.settings
        several_frames = settings.frames != 1 and clips.column("frames").max(initial=0) > 1
        if several_frames or settings.codec != "auto":
            check_can_encode(settings.codec)
        least = self.budget.least(clips + self.clips if every_class else clips[:1])
        if settings.size < least:
            purpose = "one clip of every class, as the readout needs" if every_class else "one clip"
            raise InputError(
                f"memory.size={settings.size} {settings.unit} cannot hold {purpose}. The least is {least}."
            )

    def expected_clips(self, sample: Clips) -> int:
        return self.settings.size // self.budget.costs(sample[:1])[0]

    def reservoir_slots(self, clips: Clips) -> int:
        """Each slot is large enough for the costliest clip."""
        return self.budget.available // max(self.budget.costs(clips)) if self.is_reservoir else 0

    def begin_task(self, clips: Clips, outputs: int | None, rng: np.random.Generator) -> None:
        held = len(self.clips)
        rows = self.reservoir_slots(clips) if self.is_reservoir else held
        # A reservoir that has been made smaller keeps a random part, so it stays a uniform sample.
        kept = np.arange(held) if held <= rows else np.sort(rng.choice(held, rows, replace=False))
        self.slots = Slots(len(clips) - held + kept, self.slots.offered)
        if outputs is not None:
            logits = torch.empty(0, 0, device=self.device) if self.logits is None else self.logits[kept]
            self.logits = F.pad(logits, (0, outputs - logits.shape[1], 0, rows - len(logits)), value=torch.nan)

    def advance(self, slots: Slots, batch_logits: torch.Tensor) -> None:
        self.slots = slots
        if self.logits is not None and slots.written is not None and slots.admitted is not None:
            admitted = batch_logits.detach().index_select(0, send(slots.admitted, self.device))
            self.logits.index_copy_(0, send(slots.written, self.device), admitted)

    def remember(self, new_clips: Clips, embedder: Embedder, class_tasks: np.ndarray, rng: np.random.Generator) -> None:
        """Choose among the task's clips and the exemplars, and write the chosen to a new file."""
        candidates = Candidates(new_clips + self.clips, embedder, len(class_tasks), self.settings)
        first_old = len(new_clips)
        new = np.unique(self.slots.ids[self.slots.ids < first_old]) if self.is_reservoir else np.arange(first_old)
        candidates.clips.kept[new] = reduce_frames(candidates[new], rng).kept
        rankings = None if self.is_reservoir else self._rank(candidates, class_tasks, first_old, rng)
        path, numbers = distributed.on_first_rank(lambda: self._write_chosen(candidates.clips, rankings, first_old))
        chosen = np.array(numbers, np.int64)
        if self.logits is not None:
            self.logits = (
                self.logits[: len(chosen)] if self.is_reservoir else self._carry(candidates, chosen, first_old)
            )
        self._replace_file(path)

    def stored_features(self, embedder: Embedder) -> torch.Tensor:
        if self._features is None:
            self._features = embedder.features(self.clips).cpu()
        return self._features

    def examples(self, embedder: Embedder, classes: int) -> Examples:
        labels, groups = torch.from_numpy(self.clips.labels), group_numbers(self.clips.groups)
        mirrored = embedder.features(self.clips, mirror=True).cpu() if self._mirror else None
        return Examples(self.stored_features(embedder), labels, groups, classes, embedder.network.tail.blocks, mirrored)

    def state_dict(self) -> dict[str, torch.Tensor]:
        slots = {"ids": torch.from_numpy(self.slots.ids), "offered": torch.tensor(self.slots.offered)}
        optional = {"logits": self.logits, "features": self._features}
        return slots | {name: tensor for name, tensor in optional.items() if tensor is not None}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self.slots = Slots(state["ids"].numpy(), int(state["offered"]))
        self.logits = state["logits"].to(self.device) if "logits" in state else None
        self._features = state.get("features")

    def set_labels(self, labels: np.ndarray) -> None:
        if not (file := self.file) or np.array_equal(labels, self.labels):
            return
        kept = np.flatnonzero(labels >= 0)
        if self.logits is not None:
            self.logits = self.logits[kept]
        self._replace_file(self._write(replace(file.coded(row), label=int(labels[row])) for row in kept.tolist()))

    def remap(self, old_to_new: np.ndarray) -> None:
        super().remap(old_to_new)
        if self.logits is not None:
            self.logits = remap_rows(self.logits.T, old_to_new).T.contiguous()

    def open(self, path: Path) -> None:
        self._use(ClipFile(path))

    def detach(self) -> None:
        if self.file:
            link_or_copy(self.file.path, path := self.scratch.new_path())
            self._use(self.scratch.adopt(path))

    def _use(self, file: ClipFile) -> None:
        self.file, self.clips = file, Clips.of(file)

    def _replace_file(self, path: Path) -> None:
        self._use(self.scratch.adopt(path))
        self.slots, self._features = Slots(np.arange(len(self.clips)), self.slots.offered), None

    def _write(self, exemplars: Iterable[CodedClip]) -> Path:
        return self.scratch.write(exemplars, MEMORY_META)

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

    def _write_chosen(
        self, clips: Clips, rankings: list[Sequence[int]] | None, first_old: int
    ) -> tuple[Path, list[int]]:
        chosen: list[int] = []

        def code(number: int) -> CodedClip:
            source, row = clips.locate(number)
            return source.coded(row) if number >= first_old else code_exemplar(clips, number, self.settings)

        def exemplars() -> Iterator[CodedClip]:
            in_slots = ((number, code(number)) for number in self.slots.ids.tolist())
            for number, clip in in_slots if rankings is None else self.budget.fill(rankings, code):
                chosen.append(number)
                yield clip

        return self._write(exemplars()), chosen

    def _carry(self, candidates: Candidates, chosen: np.ndarray, first_old: int) -> torch.Tensor:
        """Old exemplars keep their logits; new ones get those of the network as it is now."""
        assert self.logits is not None
        is_new = chosen < first_old
        logits = self.logits.new_empty(len(chosen), self.logits.shape[1])
        logits[torch.from_numpy(is_new)] = candidates.embedder.logits(candidates[chosen[is_new]].features)
        logits[torch.from_numpy(~is_new)] = self.logits[torch.from_numpy(chosen[~is_new] - first_old)]
        return logits
