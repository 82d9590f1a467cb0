"""Zero-shot classification, as in CLIP (Radford et al., 2021)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.readouts.base import HeldOut, Readout


class NearestName(Readout):
    """The cosine with the text tower's vector of each class's name. No clip changes it, so all count as held out."""

    uses_names = True
    usual_temperature = 0.01
    names: Tensor

    def fit(self, examples: Examples) -> HeldOut:
        assert examples.names is not None
        self.register_buffer("names", examples.names.float().contiguous())
        return HeldOut(self(examples.features), torch.arange(len(examples)))

    def forward(self, features: Tensor) -> Tensor:
        """The first block of features is in the space of the names."""
        return F.normalize(features[:, : self.names.shape[1]], dim=1) @ self.names.T
