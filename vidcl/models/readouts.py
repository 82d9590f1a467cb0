"""Readouts turn clip features into one score a class."""

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.models.head import Head

ABSENT = -1e4  # a score that never wins, and unlike -inf keeps softmax and its gradient finite


class LinearReadout(nn.Module):
    """The trained head, over the classes seen so far."""

    def __init__(self, head: Head, classes: int) -> None:
        super().__init__()
        self.head, self.classes = head, classes

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head.corrected(features)[:, : self.classes]


class NearestMean(nn.Module):
    """iCaRL's readout. For unit vectors the nearest mean is the one with the largest dot product."""

    means: torch.Tensor

    def __init__(self, means: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("means", means)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        has_exemplars = self.means.abs().sum(1) > 0
        return torch.where(has_exemplars, F.normalize(features, dim=1) @ self.means.T, ABSENT)


class Affine(nn.Module):
    """A readout that was solved for, not trained."""

    weight: torch.Tensor
    bias: torch.Tensor

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return F.linear(features, self.weight, self.bias)


FITTED_READOUTS: dict[str, type[nn.Module]] = {"nme": NearestMean, "ridge": Affine}


def class_sums(features: torch.Tensor, labels: torch.Tensor, classes: int) -> torch.Tensor:
    # On the CPU, where index_add_ sums in a fixed order.
    return torch.zeros(classes, features.shape[1]).index_add_(0, labels.cpu(), features.cpu())
