"""The feed of a network that has an encoder. Each view of a clip is encoded once, and then read from the cache."""

import threading
from collections.abc import Callable
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
import torch
from safetensors.torch import load, save

from vidcl import distributed
from vidcl.data.clips import Clips
from vidcl.data.loading import Frames, Loader
from vidcl.data.source import ClipSource
from vidcl.encoders.encoder import Encoder
from vidcl.features.cache import DiskCache, cache_key
from vidcl.features.feeds import Feed
from vidcl.features.fingerprint import fingerprint
from vidcl.features.lanes import Lanes
from vidcl.hardware import memory_capacity, send
from vidcl.models.network import Batch
from vidcl.models.passes import working_copy
from vidcl.seeding import stream

TEST_VIEW = 0
RESIDENT_SHARE = 1 / 8  # of the device's memory
SLAB_BYTES = 2**23


class _Shelf:
    """Encoded views by key: on disk, and the latest of them on the device too."""

    def __init__(self, disk: DiskCache, device: torch.device) -> None:
        self._disk, self._device = disk, device
        self._resident: dict[str, torch.Tensor] = {}
        self._room = RESIDENT_SHARE * memory_capacity(device)
        self._lock = threading.Lock()
        self._slab = torch.empty(0)  # the part of the latest slab that is still free

    def get(self, key: str | None) -> torch.Tensor | None:
        if key is None:
            return None
        rows = self._resident.get(key)
        if rows is None and (content := self._disk.get(key)):
            rows = self._keep(key, load(content)["rows"].to(self._device))
        return rows

    def put(self, key: str | None, rows: torch.Tensor) -> None:
        if key is not None:
            self._disk.put(key, save({"rows": rows.cpu()}))
            self._keep(key, rows)

    def let_go(self) -> None:
        with self._lock:
            self._room += sum(rows.nbytes for rows in self._resident.values())
            self._resident, self._slab = {}, torch.empty(0)

    def _keep(self, key: str, rows: torch.Tensor) -> torch.Tensor:
        with self._lock:
            if key not in self._resident:
                self._resident[key] = self._in_slab(rows)
                self._room -= rows.nbytes
            while self._room < 0:
                self._room += self._resident.pop(next(iter(self._resident))).nbytes
        return rows

    def _in_slab(self, rows: torch.Tensor) -> torch.Tensor:
        """A small block that stays, among an encoder's large ones, costs glibc megabytes that it cannot use again."""
        if len(self._slab) < rows.numel() or self._slab.dtype != rows.dtype:
            self._slab = rows.new_empty(max(SLAB_BYTES // rows.nbytes, 1) * rows.numel())
        place, self._slab = self._slab.split([rows.numel(), len(self._slab) - rows.numel()])
        return place.view_as(rows).copy_(rows)


class CachedFeed(Feed):
    """A clip has `views` views: the test view, and training views that depend on the clip alone, not on the seed."""

    def __init__(self, loader: Loader, encoder: Encoder, dtype: torch.dtype, views: int, disk: DiskCache) -> None:
        super().__init__(loader, encoder.spec.backbone_frames)
        self._original, self._dtype, self._views = encoder, dtype, views
        self._shelf, self._lanes = _Shelf(disk, self.device), Lanes(self.device)
        self._clips_a_lane = max(self.clips_a_pass // self._lanes.count, 1)  # the lanes share the CPU's cache
        self.clips_a_pass = self._clips_a_lane * self._lanes.count
        self._working: Encoder | None = None
        self._copying = threading.Lock()
        self._keys: WeakKeyDictionary[ClipSource, dict[tuple[object, ...], str]] = WeakKeyDictionary()

    @property
    def _encoder(self) -> Encoder:
        with self._copying:
            if self._working is None:
                self._working = working_copy(self._original, self.device, self._dtype)
            return self._working

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self._original, self._encoder, self.loader)

    def request(
        self, clips: Clips, rng: np.random.Generator | None = None, mirror: bool = False
    ) -> Callable[[], Batch]:
        mine = distributed.share(len(clips))
        views = np.full(len(clips), TEST_VIEW) if rng is None else rng.integers(self._views, size=len(clips))
        local, views = clips[mine], views[mine]
        keys = [self._key(local, number, view, mirror) for number, view in enumerate(views.tolist())]

        def read(numbers: np.ndarray) -> Callable[[], Frames]:
            return self.loader.read(local[numbers], self._draws(local[numbers], views[numbers]), mirror)

        found = [self._shelf.get(key) for key in keys]
        passes = self._passes(np.flatnonzero([rows is None for rows in found]), views)
        reads = [read(numbers) for numbers in passes]

        def encode(numbers: np.ndarray, frames: Callable[[], Frames]) -> None:
            for number in numbers:  # an earlier batch or another process may have encoded it since the request
                found[number] = self._shelf.get(keys[number])
            if missing := [number for number in numbers.tolist() if found[number] is None]:
                wanted = frames if len(missing) == len(numbers) else read(np.array(missing))
                for number, rows in zip(missing, self._encode(wanted(), len(missing)), strict=True):
                    found[number] = rows
                    self._shelf.put(keys[number], rows)

        def finish() -> Batch:
            self._lanes.run([partial(encode, *each) for each in zip(passes, reads, strict=True)])
            inputs = torch.cat([rows for rows in found if rows is not None])
            return Batch(inputs, None, send(clips.labels, self.device))

        return finish

    def let_go(self) -> None:
        self._shelf.let_go()

    def _passes(self, missing: np.ndarray, views: np.ndarray) -> list[np.ndarray]:
        """The missing clips in groups that the encoder takes at once. The loader cannot mix test and training views."""
        tested, size = views[missing] == TEST_VIEW, self._clips_a_lane
        kinds = missing[tested], missing[~tested]
        return [kind[start : start + size] for kind in kinds for start in range(0, len(kind), size)]

    @torch.no_grad()
    def _encode(self, frames: Frames, clips: int) -> list[torch.Tensor]:
        return [rows.clone(memory_format=torch.contiguous_format) for rows in self._encoder(*frames).chunk(clips)]

    def _draws(self, clips: Clips, views: np.ndarray) -> np.ndarray | None:
        if views[0] == TEST_VIEW:
            return None
        streams = map(stream, ["view"] * len(clips), clips.column("digest").tolist(), views.tolist())
        return np.stack([rng.random(self.loader.draws_a_clip) for rng in streams])

    def _key(self, clips: Clips, number: int, view: int, mirror: bool) -> str | None:
        """Names the encoder, the stored bytes that the view shows, and the view.

        An exemplar that has lost frames or been compressed thus never passes for the clip that it came from.
        The clips of `predict` get no key and leave no trace.
        """
        source, row = clips.locate(number)
        kept, known = clips.kept[number], self._keys.setdefault(source, {})
        request = row, None if kept is None else kept.tobytes(), view, mirror
        if request not in known:
            draws = self._draws(clips[number : number + 1], np.array([view]))
            shown = self.loader.shown_frames(clips, number, None if draws is None else draws[0])
            if (content := source.identify_frames(row, shown)) is None:
                return None
            details = self.fingerprint + content + repr((view, mirror)).encode()
            known[request] = cache_key(int(source.index["digest"][row]), details)
        return known[request]
