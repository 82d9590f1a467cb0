"""A space in which the cosine of two clips says how alike they are. It depends on no label."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.readouts.neighbours import column_scales


def directions(sets: list[Tensor], blocks: FeatureBlocks) -> tuple[Tensor, ...]:
    """Each set of features as unit vectors from their common centre, so that unrelated clips have a cosine near 0."""
    points = torch.cat(sets).float()
    points.sub_(points.mean(0)).mul_(column_scales(points, blocks, blocks.weightings[0]))
    return F.normalize(points, dim=1, out=points).split([len(features) for features in sets])
