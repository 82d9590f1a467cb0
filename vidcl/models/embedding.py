"""Batched feature passes over stored clips, in evaluation mode."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import torch

from vidcl import distributed
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader
from vidcl.models.network import ClipNetwork

# The limits of a pass: on a CPU small batches stay in the cache; a GPU wants large ones.
CPU_PIXELS, CPU_CLIPS = 2**20, 64
GPU_PIXELS, GPU_CLIPS = 2**24, 256


class Embedder:
    def __init__(self, network: ClipNetwork, loader: Loader) -> None:
        self.network, self.loader = network, loader
        self._on_clips: Callable[[int], None] = lambda count: None
        settings = network.settings
        frames = settings.keyframes if settings.temporal == "descriptor" else settings.segments
        pixels, clips = (CPU_PIXELS, CPU_CLIPS) if loader.device.type == "cpu" else (GPU_PIXELS, GPU_CLIPS)
        self.batch_size = min(max(pixels // (frames * settings.size**2), 1), clips) * distributed.world_size()

    @contextmanager
    def reporting(self, on_clips: Callable[[int], None]) -> Iterator[None]:
        """Tell `on_clips` of each batch that is done in this block."""
        silent, self._on_clips = self._on_clips, on_clips
        try:
            yield
        finally:
            self._on_clips = silent

    @torch.no_grad()
    def features(self, clips: Clips, rng: np.random.Generator | None = None, mirror: bool = False) -> torch.Tensor:
        """Clip features [N, D] of the test view, or of one training view given `rng`."""
        features = torch.empty(len(clips), self.network.trunk.width, device=self.loader.device)
        batches = self.loader.batches(clips, self.batch_size, rng)
        with self.network.evaluating():
            for start, batch in zip(range(0, len(clips), self.batch_size), batches, strict=True):
                seen = replace(batch, frames=batch.frames.flip(2)) if mirror else batch
                features[start : start + self.batch_size] = self.network.encode(seen).mean(1)
                self._on_clips(len(batch.labels))
        return features

    @torch.no_grad()
    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return self.network.head(features)

    def frame_features(self, clips: Clips, number: int) -> torch.Tensor:
        """Features [F, D] of each frame of one clip, taken as a still clip."""
        count = len(clips.stored_frames(number))
        stills = clips[np.full(count, number)].reduced(list(np.arange(count)[:, None]))
        return self.features(stills)
