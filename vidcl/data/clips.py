"""A labelled selection of stored clips. It holds references, so slicing and joining are cheap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vidcl.data.source import CLIP_COLUMNS, ClipSource


@dataclass(frozen=True, eq=False)
class Clips:
    sources: tuple[ClipSource, ...]
    source: np.ndarray  # each clip's place in `sources`
    row: np.ndarray
    labels: np.ndarray
    kept: np.ndarray  # for each clip, the stored frames that it is reduced to, or None

    @classmethod
    def of(cls, source: ClipSource) -> "Clips":
        count = len(source)
        labels = source.index["label"].astype(np.int64)
        return cls((source,), np.zeros(count, np.int64), np.arange(count), labels, np.full(count, None))

    @classmethod
    def empty(cls) -> "Clips":
        none = np.zeros(0, np.int64)
        return cls((), none, none, none, np.full(0, None))

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, rows: Any) -> "Clips":
        return Clips(self.sources, self.source[rows], self.row[rows], self.labels[rows], self.kept[rows])

    def __add__(self, other: "Clips") -> "Clips":
        return Clips(
            self.sources + other.sources,
            np.concatenate([self.source, other.source + len(self.sources)]),
            np.concatenate([self.row, other.row]),
            np.concatenate([self.labels, other.labels]),
            np.concatenate([self.kept, other.kept]),
        )

    def relabelled(self, labels: np.ndarray) -> "Clips":
        return replace(self, labels=labels.astype(np.int64))

    def reduced(self, frames: Sequence[np.ndarray]) -> "Clips":
        """Each clip cut down to the given frames of it."""
        kept = np.full(len(self), None)
        for number, chosen in enumerate(frames):
            kept[number] = self.stored_frames(number)[chosen]
        return replace(self, kept=kept)

    def locate(self, number: int) -> tuple[ClipSource, int]:
        return self.sources[self.source[number]], int(self.row[number])

    def stored_frames(self, number: int) -> np.ndarray:
        source, row = self.locate(number)
        kept = self.kept[number]
        return np.arange(source.index["frames"][row]) if kept is None else kept

    def decode(self, number: int) -> np.ndarray:
        source, row = self.locate(number)
        return source.decode(row, self.stored_frames(number))

    def column(self, name: str) -> np.ndarray:
        values = np.zeros(len(self), CLIP_COLUMNS[name])
        for place, source in enumerate(self.sources):
            here = self.source == place
            values[here] = source.index[name][self.row[here]]
        return values

    @property
    def frame_counts(self) -> list[int]:
        stored = self.column("frames").tolist()
        return [count if kept is None else len(kept) for count, kept in zip(stored, self.kept, strict=True)]

    @property
    def names(self) -> list[str]:
        return [self.sources[place].names[row] for place, row in zip(self.source, self.row, strict=True)]

    @property
    def groups(self) -> list[str]:
        return [self.sources[place].groups[row] for place, row in zip(self.source, self.row, strict=True)]
