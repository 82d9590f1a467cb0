"""From stored clips to frames on the device.

Threads read and decode ahead of the network; the decoders release the GIL. Small images skip that:
they are copied to the device once and indexed there.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch

from vidcl.data.augmentation import DRAWS, Augmenter
from vidcl.data.clips import Clips
from vidcl.data.codecs import CODECS
from vidcl.data.sampling import segment_frames
from vidcl.data.source import ClipSource
from vidcl.hardware import memory_capacity, send, stage

T = TypeVar("T")
READ_AHEAD = 2
MOST_THREADS = 6  # more only contend for the GIL with the thread that drives the GPU
# The distinct frames of some clips as uint8 [N, H, W, 3], and an order such that frames[order] has every
# segment of every clip. The order is None when no frame is repeated.
Frames = tuple[torch.Tensor, torch.Tensor | None]


def ahead(items: Iterable[T]) -> Iterator[T]:
    """Draw items early, so that the reads which they start overlap with the work on earlier ones."""
    queue: deque[T] = deque()
    for item in items:
        queue.append(item)
        if len(queue) > READ_AHEAD:
            yield queue.popleft()
    yield from queue


class Loader:
    def __init__(self, segments: int, augmenter: Augmenter, device: torch.device, workers: int | None) -> None:
        self.segments, self.augmenter, self.device = segments, augmenter, device
        # On a CPU the network needs the cores more than the decoders do.
        threads = workers or max(1, min(torch.get_num_threads() // (4 if device.type == "cpu" else 1), MOST_THREADS))
        self._pool = ThreadPoolExecutor(threads)
        self._resident: WeakKeyDictionary[ClipSource, torch.Tensor | None] = WeakKeyDictionary()

    @property
    def draws_a_clip(self) -> int:
        """The uniform numbers that decide a training view: its crop and flip, and a frame in each segment."""
        return DRAWS + self.segments

    def read(self, clips: Clips, draws: np.ndarray | None = None, mirror: bool = False) -> Callable[[], Frames]:
        """Start reading; call the result to get the frames. Without `draws` they are the test view."""
        images = self._resident_images(clips)
        start = self._pool.submit
        numbers = range(len(clips)) if images is None else ()
        reads = [start(self._decode, clips, n, None if draws is None else draws[n]) for n in numbers]

        def finish() -> Frames:
            pixels: torch.Tensor | list[torch.Tensor]
            if images is None:
                staged, orders = zip(*(pending.result() for pending in reads), strict=True)
                pixels = [send(clip, self.device) for clip in staged]
                starts = np.cumsum([0, *map(len, staged[:-1])])
                order = (np.stack(orders) + starts[:, None]).ravel()
            else:
                pixels, order = images, np.repeat(np.arange(len(clips)), self.segments)
            frames = self.augmenter(pixels, None if draws is None else draws[:, :DRAWS])
            repeats = None if len(order) == len(frames) else send(order, self.device)
            return frames.flip(2) if mirror else frames, repeats

        return finish

    def shown_frames(self, clips: Clips, number: int, draws: np.ndarray | None) -> np.ndarray:
        """The stored frame that each segment of one clip's view shows."""
        stored = clips.stored_frames(number)
        return stored[segment_frames(len(stored), self.segments, None if draws is None else draws[DRAWS:])]

    def _decode(self, clips: Clips, number: int, draws: np.ndarray | None) -> tuple[torch.Tensor, np.ndarray]:
        distinct, order = np.unique(self.shown_frames(clips, number, draws), return_inverse=True)
        source, row = clips.locate(number)
        return stage(source.decode(row, distinct), self.device), order

    def _resident_images(self, clips: Clips) -> torch.Tensor | None:
        """[B, 1, H, W, 3], if every clip is an image that is kept on the device."""
        batch = None
        for place in np.unique(clips.source):
            source = clips.sources[place]
            if source not in self._resident:
                self._resident[source] = self._make_resident(source)
            images = self._resident[source]
            if images is None or (batch is not None and batch.shape[1:] != images.shape[1:]):
                return None
            if batch is None:
                batch = images.new_empty((len(clips), *images.shape[1:]))
            here = np.flatnonzero(clips.source == place)
            chosen = images.index_select(0, send(clips.row[here], self.device))
            batch.index_copy_(0, send(here, self.device), chosen)
        return batch

    def _make_resident(self, source: ClipSource) -> torch.Tensor | None:
        index = source.index
        height, width = int(index["height"][0]), int(index["width"][0])
        alike = (index["height"] == height) & (index["width"] == width) & (index["frames"] == 1)
        fits = len(source) * height * width * 3 < memory_capacity(self.device) // 8
        if not (fits and (alike & (index["codec"] == CODECS.index("raw"))).all()):
            return None
        pixels = np.empty((len(source), height * width * 3), np.uint8)
        for row, blob in zip(pixels, source.all_blobs(), strict=True):
            row[:] = np.frombuffer(blob, np.uint8)
        return torch.from_numpy(pixels).view(len(source), 1, height, width, 3).to(self.device)
