"""SimpleCIL (Zhou et al., Revisiting Class-Incremental Learning with Pre-Trained Models)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.models.head import ABSENT
from vidcl.readouts.baselines.base import ClassStatistics


class Prototypes(ClassStatistics):
    """The cosine with each class's mean feature. Unlike `nme`, it does not normalise the features before the mean."""

    prototypes: Tensor
    present: Tensor

    def describe(self, by_class: list[Tensor]) -> dict[str, Tensor]:
        return {"prototypes": F.normalize(torch.stack([features.mean(0) for features in by_class]), dim=1)}

    def forward(self, features: Tensor) -> Tensor:
        return torch.where(self.present, F.normalize(features, dim=1) @ self.prototypes.T, ABSENT)
