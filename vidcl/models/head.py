"""The classifier that gains a row for each new class."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

COSINE_SCALE = 10.0
ABSENT = -1e4  # a score that never wins, and unlike -inf keeps softmax and its gradient finite


def remap_rows(rows: torch.Tensor, old_to_new: np.ndarray) -> torch.Tensor:
    """Reorder a row a class. Merged classes get their mean, and rows of classes still to come stay at the end."""
    members = (np.flatnonzero(old_to_new == new) for new in range(old_to_new.max(initial=-1) + 1))
    return torch.cat([*(rows[old].mean(0, keepdim=True) for old in members), rows[len(old_to_new) :]])


class Head(nn.Module):
    # BiC's correction of each class's logit. It applies to predictions, not to training.
    scale: torch.Tensor
    shift: torch.Tensor

    def __init__(self, width: int, cosine: bool) -> None:
        super().__init__()
        self.cosine = cosine
        self.seen_classes = 0  # a fixed head has more outputs than that
        self.weight = nn.Parameter(torch.empty(0, width))
        self.bias = nn.Parameter(torch.empty(0))
        self.register_buffer("scale", torch.empty(0))
        self.register_buffer("shift", torch.empty(0))

    def grow(self, outputs: int, generator: torch.Generator, as_linear_layer: bool = False) -> None:
        """New rows start near zero, as in vCLIMB, or as a new `nn.Linear` would, as in Mammoth."""
        added, width = outputs - len(self.weight), self.weight.shape[1]
        if added <= 0:
            return
        rows = torch.zeros(added, width + 1)
        if as_linear_layer or self.cosine:
            rows.uniform_(-1 / math.sqrt(width), 1 / math.sqrt(width), generator=generator)
        else:
            rows[:, :width].normal_(0, 0.001, generator=generator)
        rows = rows.to(self.weight.device)
        self.weight = nn.Parameter(torch.cat([self.weight.detach(), rows[:, :width]]))
        self.bias = nn.Parameter(torch.cat([self.bias.detach(), rows[:, width]]), requires_grad=not self.cosine)
        self.scale, self.shift = F.pad(self.scale, (0, added), value=1.0), F.pad(self.shift, (0, added))

    def remap(self, old_to_new: np.ndarray) -> None:
        for tensor in (self.weight, self.bias, self.scale, self.shift) if len(self.weight) else ():
            tensor.data = remap_rows(tensor.data, old_to_new)
        self.seen_classes = int(old_to_new.max(initial=-1)) + 1

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        if self.cosine:
            return COSINE_SCALE * F.linear(_unit(features), _unit(self.weight))
        return F.linear(features, self.weight, self.bias)

    def corrected(self, features: torch.Tensor) -> torch.Tensor:
        return self(features) * self.scale + self.shift


def _unit(rows: torch.Tensor) -> torch.Tensor:
    return rows / (rows.norm(dim=-1, keepdim=True) + 1e-5)
