"""The frame memory of a closed-form model, from which it can be rebuilt on another encoder (docs/editing.md).

It is several clip files, so that an update rewrites few of them and the model's earlier steps share the rest. The
files hold no label and no name: those are the ledger's, and can change without a file being written.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from vidcl.data.clip_file import ClipFile, empty_file_bytes
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, encode_within
from vidcl.features.pieces import ROWS
from vidcl.memory.base import Scratch
from vidcl.memory.selectors import herd_by_energy

FRAMES, SHORT_SIDE = 32, 512  # what is kept of a clip, at most
CLIP_BYTES = 95_000
FILE_BYTES, MOST_FILES = 16_000_000, 64  # files grow larger only where there would be more than that many
META = {"kind": "pictures"}
SKETCH_WIDTH = 256  # herding is quadratic in a class's clips, so it works on a random projection of the features
Describe = Callable[[np.ndarray], tuple[torch.Tensor, torch.Tensor]]  # some clips' features and logits


def code_pictures(clips: Clips, number: int) -> CodedClip:
    source, row = clips.locate(number)
    return replace(encode_within(clips.decode(number), CLIP_BYTES), digest=int(source.index["digest"][row]))


def picture_bytes(clips: Clips) -> np.ndarray:
    """What each clip adds to the size of the files, at most."""
    sizes = np.zeros(len(clips), np.int64)
    for place, file in enumerate(clips.sources):
        assert isinstance(file, ClipFile)
        here = clips.source == place
        sizes[here] = file.clip_sizes()[clips.row[here]]
    return sizes


def usable_bytes(budget: int) -> int:
    files = 2 * budget // _file_bytes(budget) + 1  # every file but one is at least half full
    return budget - files * empty_file_bytes(META)


def _file_bytes(budget: int) -> int:
    return max(FILE_BYTES, budget // MOST_FILES)


def _sketches_and_logits(rows: np.ndarray, features_and_logits: Describe) -> tuple[torch.Tensor, torch.Tensor]:
    projection, sketches, logits = None, [], []
    for start in range(0, len(rows), ROWS):
        features, own = features_and_logits(rows[start : start + ROWS])
        if projection is None:
            projection = torch.randn(features.shape[1], SKETCH_WIDTH, generator=torch.Generator().manual_seed(0))
        sketches.append(features @ projection)
        logits.append(own)
    return torch.cat(sketches), torch.cat(logits)


def select(labels: np.ndarray, sizes: np.ndarray, room: int, features_and_logits: Describe, strata: int) -> np.ndarray:
    """A mask of the clips that stay. The classes take turns, each with its best clip by the energy selector."""
    counts = np.bincount(labels)
    # Even with the largest clips, so many turns fit. A class with no more clips than that needs no ranking.
    turns = np.arange(1, counts.max() + 1)
    certain = np.searchsorted(np.minimum(counts, turns[:, None]).sum(1) * sizes.max(), room, "right")
    turn = np.zeros(len(labels), np.int64)
    if len(ranked := np.flatnonzero(counts[labels] > certain)):
        sketch, logits = _sketches_and_logits(ranked, features_and_logits)
        for label in np.flatnonzero(counts > certain):
            own = np.flatnonzero(labels[ranked] == label)
            turn[ranked[own[herd_by_energy(sketch[own], logits[own], len(own), strata)]]] = np.arange(len(own))
    order = np.argsort(turn, kind="stable")
    kept = np.zeros(len(labels), bool)
    kept[order[sizes[order].cumsum() <= room]] = True
    return kept


class Pictures:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self.files: list[ClipFile] = []

    @property
    def clips(self) -> Clips:
        return sum(map(Clips.of, self.files), Clips.empty())

    @property
    def digests(self) -> np.ndarray:
        return self.clips.column("digest")

    def open(self, paths: Iterable[Path]) -> None:
        """An open file can still be read after a later update has deleted it from the model's folder."""
        self.files = [ClipFile(path.absolute()) for path in paths]

    def paths(self) -> list[Path]:
        """Where the files are. One that has lost its name is written again."""
        self.files = [
            file if file.path.exists() else self._write(map(file.coded, range(len(file)))) for file in self.files
        ]
        return [file.path for file in self.files]

    def hold(self, clips: Clips, budget: int) -> None:
        """Keep exactly `clips`, which are in this memory's files or in others."""
        most, held = _file_bytes(budget), np.bincount(clips.source, minlength=len(clips.sources))
        whole = [file for file, count in zip(clips.sources, held, strict=True) if count == len(file)]
        staying = [file for file in self.files if file in whole]
        if sum(map(len, staying)) < len(clips):  # a file is written anyway, so it takes in the small ones
            staying = [file for file in staying if file.nbytes >= most // 2]
        loose = clips[np.array([file not in staying for file in clips.sources], bool)[clips.source]]
        loose = loose[np.argsort(loose.column("digest"))]  # the same files, however often the update was resumed
        numbers = picture_bytes(loose).cumsum() // most
        self.files = staying + [self._write(_anonymous(loose[numbers == number])) for number in np.unique(numbers)]

    def _write(self, clips: Iterable[CodedClip]) -> ClipFile:
        return self._scratch.adopt(self._scratch.write(clips, META))


def _anonymous(clips: Clips) -> Iterator[CodedClip]:
    for number in range(len(clips)):
        source, row = clips.locate(number)
        yield replace(source.coded(row), name="", group="", label=0)
