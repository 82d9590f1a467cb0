"""What a closed-form model keeps of new clips, gathered while they are decoded.

It is written to the scratch folder every few seconds, so that an update that was killed goes on where it stopped.
"""

import shutil
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from vidcl.api import intake
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import Settings
from vidcl.data.manifest import Row
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.features.cached_feed import CachedFeed
from vidcl.files import json_hash, remove, write_bytes
from vidcl.memory import pictures
from vidcl.memory.bank import Columns, describe
from vidcl.progress import say

FOLDER = "staged"
PART_SECONDS = 10.0


def discard_staged(state: State) -> None:
    shutil.rmtree(state.fixtures.scratch.folder / FOLDER, ignore_errors=True)


class Staging:
    def __init__(self, state: State) -> None:
        feed = state.fixtures.feed
        assert isinstance(feed, CachedFeed)
        # Parts are named after all that decides their features, so that another recipe's are passed over.
        self._recipe = json_hash([feed.fingerprint.hex(), state.config.identity()["model"], state.config.seed])[:16]
        self._state, self._folder = state, state.fixtures.scratch.folder / FOLDER
        self._described: list[Columns] = []
        self._files: list[ClipFile] = []
        for path in sorted(self._folder.glob(f"{self._recipe}-*")):
            with suppress(InputError, SafetensorError):  # its clips are decoded again
                self._adopt(path)

    @property
    def pictures(self) -> Clips:
        return sum(map(Clips.of, self._files), Clips.empty())

    def encode(self, rows: Sequence[Row], skipped: intake.Skipped, with_pictures: bool) -> tuple[list[Row], Columns]:
        """The readable rows, and what the bank keeps of each."""
        done = set(self._digests())
        waiting = [row for row in rows if row.digest not in done]
        if len(waiting) < len(rows):
            say(f"{len(rows) - len(waiting)} of {len(rows)} clips are already encoded.")
        self._gather(waiting, intake.decoding_for(self._state, with_pictures), skipped, True, with_pictures)
        place = {digest: number for number, digest in enumerate(self._digests())}
        read = [row for row in rows if row.digest in place and row.name not in skipped]
        if with_pictures:
            self.take_pictures(read, {})
        columns = _joined([describe(Clips.empty(), self._state.embedder.features(Clips.empty())), *self._described])
        places = [place[row.digest] for row in read]
        return read, {name: column[places] for name, column in columns.items()}

    def take_pictures(self, rows: Sequence[Row], skipped: intake.Skipped) -> None:
        """Decode clips for their pictures alone: those learnt earlier, and those that the recipe shrinks too much."""
        done = set(self.pictures.column("digest").tolist())
        settings = Settings(pictures.FRAMES, pictures.SHORT_SIDE, lossless=True)
        self._gather([row for row in rows if row.digest not in done], settings, skipped, False, True)

    def _digests(self) -> list[int]:
        return [digest for part in self._described for digest in part["digests"].numpy().view(np.uint64).tolist()]

    def _gather(
        self, rows: Sequence[Row], settings: Settings, skipped: intake.Skipped, features: bool, with_pictures: bool
    ) -> None:
        described, coded, saved = list[Columns](), list[CodedClip](), time.monotonic()
        with ThreadPoolExecutor(intake.decoding_workers()) as threads:  # x264 releases the GIL
            for _, clips in intake.decoded_batches(self._state, rows, settings, skipped):
                wanted = np.flatnonzero(with_pictures & _as_large_as_pictures(clips, settings))
                coding = threads.map(partial(pictures.code_pictures, clips), wanted.tolist())
                if features:
                    described.append(describe(clips, self._state.embedder.features(clips)))
                coded += coding
                if time.monotonic() - saved > PART_SECONDS:
                    self._save(described, coded)
                    described, coded, saved = [], [], time.monotonic()
        self._save(described, coded)

    def _save(self, described: list[Columns], coded: list[CodedClip]) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        part = self._folder / f"{self._recipe}-{uuid.uuid4().hex}"
        if coded:
            # Each file stays open, so a small one is taken into the next.
            small = [file for file in self._files if file.nbytes < pictures.FILE_BYTES // 2]
            earlier = (file.coded(row) for file in small for row in range(len(file)))
            write_clips(path := part.with_suffix(".h5"), chain(earlier, coded), pictures.META)
            self._files = [file for file in self._files if file not in small] + [ClipFile(path)]
            for file in small:
                file.close()
                remove(file.path)
        if described:
            self._described.append(_joined(described))
            write_bytes(part.with_suffix(".safetensors"), save(self._described[-1]))

    def _adopt(self, path: Path) -> None:
        if path.suffix == ".safetensors":
            self._described.append(load(path.read_bytes()))
        elif path.suffix == ".h5":
            (file := ClipFile(path)).verify()
            self._files.append(file)


def _as_large_as_pictures(clips: Clips, settings: Settings) -> np.ndarray:
    """Decoding has shrunk a clip if its short side is the limit that `settings` set."""
    sides = np.minimum(clips.column("height"), clips.column("width"))
    limit = settings.short_side or pictures.SHORT_SIDE
    return (sides < limit) | (limit >= pictures.SHORT_SIDE)


def _joined(parts: Sequence[Columns]) -> Columns:
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
