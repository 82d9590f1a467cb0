"""Keeping the model that is served the same as the one in its folder."""

import asyncio
import gc
import logging
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from vidcl import model_folder
from vidcl.api.learner import Learner
from vidcl.cli.changing import changing
from vidcl.data.origins import clip_id
from vidcl.errors import InputError
from vidcl.files import json_hash, sole_writer
from vidcl.progress import printable

log = logging.getLogger("vidcl.serve")
T = TypeVar("T")
LOOK_SECONDS, RETRY_SECONDS = 0.2, 5.0
PATIENCE_SECONDS = 2.0  # how long a request waits for a newer model, before the older one answers it
_BLANK = np.zeros((1, 64, 64, 3), np.uint8)


def _version(manifest: Mapping[str, Any]) -> str:
    return json_hash(manifest["current"])[:16]


@dataclass(frozen=True, eq=False)
class Served:
    """One version of the model. Its learner is never changed, so a request is answered by one version throughout."""

    learner: Learner
    version: str
    undoable: int  # steps

    @property
    def erasures(self) -> int:
        return self.learner.state.ledger.erasures

    @cached_property
    def pictured(self) -> set[str]:
        """The ids of the clips whose pictures it holds."""
        return set(map(clip_id, self.learner.state.stored_clips.column("digest").tolist()))


class Keeper:
    """The folder is the truth. A change is saved there and read back, just as another process's change is."""

    def __init__(self, folder: Path, overrides: Mapping[str, Any], on_forgetting: Callable[[], None]) -> None:
        self.folder, self._overrides, self._on_forgetting = folder, overrides, on_forgetting
        self.problem: str | None = None  # why the folder's model cannot be served, while an older one is
        self._loading, self._closing, self._has_garbage = threading.Lock(), threading.Event(), threading.Event()
        self._seen, self._retry_at = self._stamp(), 0.0
        self.current = self._load(like=None)
        self._watcher = threading.Thread(target=self._watch, name="vidcl-watching")
        self._watcher.start()

    async def latest(self) -> Served:
        """The model in the folder, if it can be loaded soon. Otherwise the one before it."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._stamp() != self._seen and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return self.current

    def change(self, action: Callable[[Learner], T], version: str | None = None) -> T:
        """Do `action` to a learner of the folder, and save it. With `version`, only if the model is still that one."""

        def open_learner() -> Learner:
            self._check_version(version)
            return Learner.load(self.folder, like=self.current.learner)

        model_folder.read_manifest(self.folder)  # before locking, which would make a folder that has gone
        with changing(self.folder, open_learner) as learner:
            before = learner.state
            result = action(learner)
            if learner.state is not before:
                learner.save(self.folder)
        self._refresh()
        return result

    def undo(self, version: str | None) -> None:
        model_folder.read_manifest(self.folder)
        with sole_writer(self.folder):
            self._check_version(version)
            Learner.undo(self.folder)
        self._refresh()

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()

    def _check_version(self, version: str | None) -> None:
        if version is not None and version != _version(model_folder.read_manifest(self.folder)):
            raise InputError("The model has changed since you looked at it. Look again, and then repeat this.")

    def _stamp(self) -> tuple[int, ...]:
        """It changes with every update, since an update replaces the manifest."""
        try:
            status = (self.folder / model_folder.MANIFEST).stat()
        except OSError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _load(self, like: Learner | None) -> Served:
        while True:
            manifest = model_folder.read_manifest(self.folder)
            learner = Learner.load(self.folder, self._overrides, like)
            if model_folder.read_manifest(self.folder) == manifest:  # or else it is unknown which one was loaded
                break
        learner.predict(_BLANK)  # the first prediction prepares the encoder, and no request should wait for that
        return Served(learner, _version(manifest), len(manifest["history"]))

    def _refresh(self) -> None:
        with self._loading:
            stamp = self._stamp()
            if stamp == self._seen and not (self.problem and time.monotonic() > self._retry_at):
                return
            try:
                self._switch_to(self._load(like=self.current.learner))
            except Exception as error:  # whatever it is, the model that is loaded goes on answering
                if self._stamp() != stamp:
                    return  # a further update took its files away, and that one is loaded next
                if str(error) != self.problem:
                    log.warning("Still serving version %s. %s", self.current.version, printable(str(error)))
                self.problem, self._retry_at = str(error) or repr(error), time.monotonic() + RETRY_SECONDS
            self._seen = stamp

    def _switch_to(self, served: Served) -> None:
        earlier, self.current, self.problem = self.current, served, None
        if has_forgotten := served.erasures != earlier.erasures:
            self._on_forgetting()
        if has_forgotten or served.learner.state.fixtures.feed is not earlier.learner.state.fixtures.feed:
            weakref.finalize(earlier.learner, self._has_garbage.set)
        log.info("Serving version %s, with %d classes.", served.version, len(served.learner.classes))

    def _watch(self) -> None:
        while not self._closing.wait(LOOK_SECONDS):
            self._refresh()
            if self._has_garbage.is_set():
                # The last request of an older model has ended. Its own encoder and forgotten clips go with it.
                self._has_garbage.clear()
                gc.collect()
