"""The labelled features that a memory offers to the readouts."""

from dataclasses import dataclass

import numpy as np
import torch

from vidcl.encoders.encoder import FeatureBlocks


@dataclass(frozen=True)
class Examples:
    """All tensors are on the CPU."""

    features: torch.Tensor  # [N, D]
    labels: torch.Tensor
    groups: np.ndarray  # a number for each recording
    classes: int  # all that the model has, whether or not they have examples
    blocks: FeatureBlocks
    mirrored: torch.Tensor | None = None  # the features of the same clips flipped, with `mirror_means`
    names: torch.Tensor | None = None  # [classes, D]: each name in the space of the first block, given a text tower
    digests: np.ndarray | None = None  # uint64: the clip of each row

    def __len__(self) -> int:
        return len(self.labels)
