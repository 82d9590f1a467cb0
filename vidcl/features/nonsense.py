"""Blank and noise clips, encoded as landmarks. A clip that is much nearer to one than to any stored clip is unknown."""

from collections.abc import Mapping

import numpy as np
import torch

from vidcl.data.clips import Clips
from vidcl.data.codecs import encode
from vidcl.data.source import ClipList
from vidcl.features.embedding import Embedder
from vidcl.seeding import stream

SHAPE = 240, 320


def _clips(frames: int) -> Clips:
    rng = stream("nonsense")
    blank = [np.full((1, *SHAPE, 3), level, np.uint8) for level in (0, 128, 255)]
    # In colour, in grey, and as faint as a covered camera gives it.
    noise = [
        rng.integers(top, size=(frames, *SHAPE, depth), dtype=np.uint8) for top, depth in ((256, 3), (256, 1), (12, 1))
    ]
    return Clips.of(ClipList([encode(np.broadcast_to(clip, (len(clip), *SHAPE, 3)), "jpeg") for clip in blank + noise]))


class Nonsense:
    """A part of a model's state. The clips are encoded when first needed, and again after the network has trained."""

    def __init__(self) -> None:
        self._features: torch.Tensor | None = None

    def features(self, embedder: Embedder) -> torch.Tensor:
        if self._features is None:
            self._features = embedder.features(_clips(embedder.network.settings.segments)).cpu()
        return self._features

    def state_dict(self) -> dict[str, torch.Tensor]:
        return {} if self._features is None else {"features": self._features}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        self._features = state.get("features")

    def remap(self, old_to_new: np.ndarray) -> None:
        pass
