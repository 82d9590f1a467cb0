"""The trained head as a readout."""

from typing import Any

import torch

from vidcl.features.examples import Examples
from vidcl.models.head import Head
from vidcl.readouts.base import HeldOut, Readout


class Linear(Readout):
    """The head's logits of the classes seen so far. It was fitted by training, so no score of it is truly held out."""

    needs_examples = False
    needs_trained_head = True

    def __init__(self, options: Any, head: Head) -> None:
        super().__init__(options, head)
        self.head = head

    def fit(self, examples: Examples) -> HeldOut:
        return HeldOut(self(examples.features.to(self.head.weight.device)).cpu(), torch.arange(len(examples)))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head.corrected(features)[:, : self.head.seen_classes]
