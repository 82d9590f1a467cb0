"""Sharing a budget of clips, frames or bytes among classes or tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any

import numpy as np
import torch

from vidcl.config.schema import MemoryConfig
from vidcl.data.clip_file import clip_bytes, empty_file_bytes
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.sampling import spread_frames
from vidcl.memory.coding import code_exemplar

MEMORY_META: dict[str, Any] = {"kind": "memory"}


class Budget:
    def __init__(self, settings: MemoryConfig) -> None:
        self.settings = settings
        self.overhead = empty_file_bytes(MEMORY_META) if settings.unit == "bytes" else 0
        self.available = max(settings.size - self.overhead, 0)
        self._by_clip = settings.unit == "clips" or settings.is_per_class

    def _total(self, groups: int) -> int:
        return self.available * groups if self.settings.is_per_class else self.available

    def cost(self, clip: CodedClip) -> int:
        return 1 if self._by_clip else clip.frames if self.settings.unit == "frames" else clip_bytes(clip)

    def costs(self, clips: Clips) -> list[int]:
        """What each clip would cost, with evenly spaced frames."""
        if self._by_clip:
            return [1] * len(clips)
        keep = None if self.settings.frames == "all" else self.settings.frames
        reduced = clips.reduced([spread_frames(available, keep) for available in clips.frame_counts])
        if self.settings.unit == "frames":
            return reduced.frame_counts
        return [clip_bytes(code_exemplar(reduced, number, self.settings)) for number in range(len(clips))]

    def expected_count(self, clips: Clips, groups: int) -> int:
        """How many of `clips` one group's share holds. For bytes, an estimate that errs on the high side."""
        sample = clips[spread_frames(len(clips), 4)] if self.settings.unit == "bytes" else clips
        slack = 2 if self.settings.unit == "bytes" else 1
        share = slack * self._total(groups) / groups / min(self.costs(sample))
        return math.ceil(share) if self.settings.balance == "task" else math.floor(share)

    def least(self, clips: Clips) -> int:
        """The smallest budget that keeps one clip of each class, judged by each class's costliest of a few."""
        if self.settings.is_per_class:
            return 1
        by_class = [clips[np.flatnonzero(clips.labels == label)] for label in np.unique(clips.labels)]
        samples = by_class if self.settings.unit != "bytes" else [c[spread_frames(len(c), 4)] for c in by_class]
        return self.overhead + sum(max(self.costs(sample)) for sample in samples)

    def fill(
        self, rankings: Sequence[Sequence[int]], code: Callable[[int], CodedClip]
    ) -> Iterator[tuple[int, CodedClip]]:
        """Take each group's best clip, then each group's second best, until a round does not fit.

        Classes get whole rounds only, which is vCLIMB's quota floor(size / classes). Among tasks the
        last round goes to the earliest, as in Avalanche.
        """
        left = self._total(len(rankings))
        for place in count():
            waiting = [ranking[place] for ranking in rankings if place < len(ranking)]
            with ThreadPoolExecutor(torch.get_num_threads()) as threads:  # the codecs release the GIL
                coded = list(threads.map(code, waiting))
            spent = np.cumsum([self.cost(clip) for clip in coded])
            unused = len(rankings) - len(waiting) if self._by_clip else 0
            if not waiting or spent[-1] + unused > left:
                whole_rounds = self.settings.balance == "class" and place > 0
                fitting = 0 if whole_rounds else int((spent <= left).sum())
                yield from zip(waiting[:fitting], coded, strict=False)
                return
            left -= int(spent[-1]) + unused
            yield from zip(waiting, coded, strict=True)
