"""Batched feature passes over stored clips, in evaluation mode."""

import numpy as np
import torch

from vidcl import distributed
from vidcl.data.clips import Clips
from vidcl.features.feeds import Feed
from vidcl.models.network import ClipNetwork
from vidcl.progress import tracking


class Embedder:
    def __init__(self, network: ClipNetwork, feed: Feed) -> None:
        self.network, self.feed = network, feed
        self.batch_size = feed.clips_a_pass * distributed.world_size()

    @torch.no_grad()
    def features(self, clips: Clips, rng: np.random.Generator | None = None, mirror: bool = False) -> torch.Tensor:
        """Clip features [N, D] of the test view, or of one training view given `rng`."""
        features = torch.empty(len(clips), self.network.tail.blocks.width, device=self.feed.device)
        batches = self.feed.batches(clips, self.batch_size, rng, mirror)
        visible = len(clips) > 4 * self.batch_size and distributed.rank() == 0
        with self.network.evaluating(), tracking("Encoding", len(clips), visible=visible) as advance:
            for start, batch in zip(range(0, len(clips), self.batch_size), batches, strict=True):
                features[start : start + self.batch_size] = self.network.encode(batch).mean(1)
                advance(len(batch.labels))
        return features

    @torch.no_grad()
    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return self.network.head(features)

    def frame_features(self, clips: Clips, number: int) -> torch.Tensor:
        """Features [F, D] of each frame of one clip, taken as a still clip."""
        count = len(clips.stored_frames(number))
        stills = clips[np.full(count, number)].reduced(list(np.arange(count)[:, None]))
        return self.features(stills)
