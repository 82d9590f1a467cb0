"""The labelled features that a memory offers to the readouts."""

from dataclasses import dataclass

import numpy as np
import torch

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.workings import Workings

MANY_CLIPS = 3000  # a model with more keeps its workings between updates, and is judged on a sample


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
    workings: Workings | None = None  # of the last fit. A readout replaces them with its own.
    judged_clips: int | None = None  # held-out scores of about so many clips are enough; by default all are wanted

    def usable_workings(self) -> Workings:
        """Empty ones, which nobody keeps, unless the rows are known clips."""
        return self.workings if self.workings is not None and self.digests is not None else Workings()

    def __len__(self) -> int:
        return len(self.labels)
