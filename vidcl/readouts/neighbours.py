"""The distance from a clip to the nearest one that a model has stored. It does not depend on any readout."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.pieces import ROWS, mean_and_variance, product
from vidcl.seeding import stream

MUCH_NEARER = 0.8
FARTHEST = 2.0  # of two unit vectors
MOST_CONVERTED = 4 * ROWS  # more stored clips stay in the precision that they have, and are shared with the memory
MOST_PAIRS = 2000 * 3000  # past this, `across_groups` measures only the clips that a sketch finds near
SKETCH_WIDTH, CANDIDATES = 1024, 24


def block_scales(variances: torch.Tensor, blocks: FeatureBlocks, weights: tuple[float, ...]) -> torch.Tensor:
    """From the columns' variances, scales that give each block its share, by `weights`, of a total variance of 1."""
    totals = torch.stack([part.sum() for part in variances.split(blocks.widths)])
    return (torch.tensor(weights) / sum(weights) / totals.clamp_min(blocks.least_variance)).sqrt()


def _for_each_column(scales: torch.Tensor, blocks: FeatureBlocks) -> torch.Tensor:
    return scales.repeat_interleave(torch.tensor(blocks.widths))


def column_scales(features: torch.Tensor, blocks: FeatureBlocks, weights: tuple[float, ...]) -> torch.Tensor:
    """`block_scales` of these features, for each column."""
    return _for_each_column(block_scales(mean_and_variance(features)[1], blocks, weights), blocks)


class Neighbours(nn.Module):
    """Clips are compared by the directions of their scaled features."""

    scales: torch.Tensor
    centre: torch.Tensor
    stored: torch.Tensor  # as they were given
    norms: torch.Tensor  # of the scaled features
    lengths: torch.Tensor  # squared, from the centre
    nonsense: torch.Tensor

    def __init__(self, stored: torch.Tensor, nonsense: torch.Tensor, blocks: FeatureBlocks) -> None:
        super().__init__()
        mean, variances = mean_and_variance(stored)
        self.register_buffer("scales", _for_each_column(block_scales(variances, blocks, blocks.weightings[0]), blocks))
        # Centring keeps small distances clear of rounding.
        self.register_buffer("centre", F.normalize(mean * self.scales, dim=0))
        self.register_buffer("stored", stored.float() if len(stored) <= MOST_CONVERTED else stored)
        self.register_buffer("norms", torch.empty(len(stored)))
        self.register_buffer("lengths", torch.empty(len(stored)))
        for piece, norms, lengths in zip(
            *(part.split(ROWS) for part in (stored, self.norms, self.lengths)), strict=True
        ):
            scaled = piece.to(torch.float32, copy=True).mul_(self.scales)
            norms[:] = scaled.norm(dim=1).clamp_min(1e-12)
            lengths[:] = scaled.div_(norms[:, None]).sub_(self.centre).square_().sum(1)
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
        if len(rows) * len(self.stored) > MOST_PAIRS:
            return self._across_groups_by_sketch(rows, group)
        squared = self._squared(self._placed(self.stored[rows])).masked_fill_(group[rows, None] == group, torch.inf)
        return squared.amin(1).clamp_min(0).sqrt()

    def _across_groups_by_sketch(self, rows: torch.Tensor, group: torch.Tensor) -> torch.Tensor:
        """Where the sketch misses the nearest clip, another is nearly as near, so the distance is slightly long."""
        sketch, distances = self._sketch(), []
        for own in rows.split(ROWS // 2):
            likeness = product(sketch[own], sketch).sub_(self.lengths, alpha=0.5)
            best = likeness.masked_fill_(group[own, None] == group, -torch.inf).topk(CANDIDATES)
            points = self._placed(self.stored[own])
            measured = torch.stack([self._squared_to(points, others) for others in best.indices.T], 1)
            distances.append(measured.masked_fill_(best.values.isinf(), torch.inf).amin(1))
        return torch.cat(distances).clamp_min(0).sqrt()

    def _sketch(self) -> torch.Tensor:
        """The stored clips' points, with their columns given random signs and added up in runs. That keeps products."""
        signs = torch.from_numpy(stream("sketch").choice(np.array([-1, 1], np.float32), len(self.scales)))

        def add_folded(sums: torch.Tensor, points: torch.Tensor, factors: torch.Tensor) -> None:
            for run, own in zip(points.split(SKETCH_WIDTH, 1), factors.split(SKETCH_WIDTH), strict=True):
                sums[:, : len(own)].addcmul_(run, own)

        sketch, centre = torch.zeros(len(self.stored), SKETCH_WIDTH), torch.zeros(1, SKETCH_WIDTH)
        for sums, piece in zip(sketch.split(ROWS), self.stored.split(ROWS), strict=True):
            add_folded(sums, piece.float(), self.scales * signs)
        add_folded(centre, self.centre[None], signs)
        return sketch.div_(self.norms[:, None]).sub_(centre)

    def _placed(self, features: torch.Tensor) -> torch.Tensor:
        return F.normalize(features * self.scales, dim=1) - self.centre

    def _squared(self, points: torch.Tensor) -> torch.Tensor:
        """[points, stored]. The scales go to the points, so that the stored clips need only be converted."""
        scaled = points * self.scales
        pieces = [self.stored] if self.stored.dtype == scaled.dtype else self.stored.split(ROWS)
        products = torch.cat([scaled @ piece.float().T for piece in pieces], 1) / self.norms
        return (points * (points + 2 * self.centre)).sum(1, keepdim=True) + self.lengths - 2 * products

    def _squared_to(self, points: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        """From each point to the stored clip of its own row."""
        others = self.stored.index_select(0, rows).float().mul_(self.scales).div_(self.norms[rows, None])
        return others.sub_(self.centre).sub_(points).square_().sum(1)
