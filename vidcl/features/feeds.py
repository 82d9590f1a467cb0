"""Feeds hand batches to the network. The training loop cannot tell pixels from cached features."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from vidcl import distributed
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader, ahead
from vidcl.hardware import send
from vidcl.models.network import Batch

# The limits of a pass without gradients: on a CPU small batches stay in its cache; a GPU wants large ones.
CPU_PIXELS, CPU_CLIPS = 2**20, 64
GPU_PIXELS, GPU_CLIPS = 2**24, 256


class Feed(ABC):
    def __init__(self, loader: Loader, backbone_frames: int) -> None:
        self.loader, self.device = loader, loader.device
        pixels, clips = (CPU_PIXELS, CPU_CLIPS) if self.device.type == "cpu" else (GPU_PIXELS, GPU_CLIPS)
        self.clips_a_pass = min(max(pixels // (backbone_frames * loader.augmenter.size**2), 1), clips)

    @abstractmethod
    def request(
        self, clips: Clips, rng: np.random.Generator | None = None, mirror: bool = False
    ) -> Callable[[], Batch]:
        """Start reading this rank's share of a batch; call the result to get it. With `rng` it is a training view."""

    def let_go(self) -> None:  # noqa: B027 (a feed need not keep anything)
        """Drop whatever is kept in memory of the clips read so far."""

    def batches(
        self, clips: Clips, size: int, rng: np.random.Generator | None = None, mirror: bool = False
    ) -> Iterator[Batch]:
        requests = (self.request(clips[start : start + size], rng, mirror) for start in range(0, len(clips), size))
        return (finish() for finish in ahead(requests))


class PixelFeed(Feed):
    """For a network without an encoder. Every training view is drawn afresh."""

    def __init__(self, loader: Loader) -> None:
        super().__init__(loader, loader.segments)

    def request(
        self, clips: Clips, rng: np.random.Generator | None = None, mirror: bool = False
    ) -> Callable[[], Batch]:
        mine = distributed.share(len(clips))
        draws = None if rng is None else rng.random((len(clips), self.loader.draws_a_clip))[mine]
        frames = self.loader.read(clips[mine], draws, mirror)
        return lambda: Batch(*frames(), send(clips.labels, self.device))
