"""The distance from a clip to the nearest one that a model has stored. It does not depend on any readout."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from vidcl.encoders.encoder import FeatureBlocks

MUCH_NEARER = 0.8
FARTHEST = 2.0  # of two unit vectors


def column_scales(features: torch.Tensor, blocks: FeatureBlocks, weights: tuple[float, ...]) -> torch.Tensor:
    """Scales that give each block of columns its share, by `weights`, of a total variance of 1."""
    shares = torch.tensor(weights) / sum(weights)
    variances = torch.stack([part.sum() for part in features.var(0, correction=0).split(blocks.widths)])
    return (shares / variances.clamp_min(blocks.least_variance)).sqrt().repeat_interleave(torch.tensor(blocks.widths))


class Neighbours(nn.Module):
    scales: torch.Tensor
    centre: torch.Tensor
    stored: torch.Tensor
    lengths: torch.Tensor
    nonsense: torch.Tensor

    def __init__(self, stored: torch.Tensor, nonsense: torch.Tensor, blocks: FeatureBlocks) -> None:
        super().__init__()
        self.register_buffer("scales", column_scales(stored, blocks, blocks.weightings[0]))
        unit = F.normalize(stored * self.scales, dim=1)
        self.register_buffer("centre", unit.mean(0))  # centring keeps small distances clear of rounding
        self.register_buffer("stored", unit - self.centre)
        self.register_buffer("lengths", self.stored.square().sum(1))
        self.register_buffer("nonsense", self._placed(nonsense))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """A clip that is much more like a blank or noise clip than like any stored one counts as farthest away."""
        points = self._placed(features)
        to_stored = self._squared(points).amin(1).clamp_min(0).sqrt()
        to_nonsense = (points[:, None] - self.nonsense).norm(dim=2).amin(1)
        return torch.where(to_nonsense < MUCH_NEARER * to_stored - 1e-3, FARTHEST, to_stored)

    def nearest(self, features: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        """The distances and the rows [N, count] of the nearest stored clips, nearest first."""
        squared, rows = self._squared(self._placed(features)).topk(min(count, len(self.stored)), largest=False)
        return squared.clamp_min(0).sqrt(), rows

    def across_groups(self, rows: torch.Tensor, groups: np.ndarray) -> torch.Tensor:
        """For some stored clips, the distance to the nearest clip of another group."""
        group = torch.from_numpy(groups)
        squared = self._squared(self.stored[rows]).masked_fill_(group[rows, None] == group, torch.inf)
        return squared.amin(1).clamp_min(0).sqrt()

    def _placed(self, features: torch.Tensor) -> torch.Tensor:
        return F.normalize(features * self.scales, dim=1) - self.centre

    def _squared(self, points: torch.Tensor) -> torch.Tensor:
        return points.square().sum(1, keepdim=True) + self.lengths - 2 * points @ self.stored.T
