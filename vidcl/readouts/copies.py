"""Finding the clips that are near copies of each other: the same footage, encoded again or resized."""

import torch
from torch import Tensor

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.readouts.neighbours import column_scales
from vidcl.seeding import stream

# Squared distances, on a scale where two unrelated clips are 2 apart. Clips cut from one video start at about 0.18.
NEAR, SAME = 0.15, 0.01
# Where many clips are alike, as before a fixed camera, a copy must also be much nearer than the others.
NEIGHBOURS, MUCH_NEARER = 8, 0.3
SKETCH_WIDTH = 128
ROWS_A_PASS = 256


def find_copies(features: Tensor, blocks: FeatureBlocks) -> Tensor:
    """[2, pairs]: the rows of each pair of near copies, both ways round. The nearest pairs come first."""
    if len(features) < 2:
        return torch.zeros(2, 0, dtype=torch.long)
    # All blocks count the same, since a copy agrees in the motion as well as in the scene.
    points = (features - features.mean(0)).mul_(column_scales(features, blocks, (1.0,) * len(blocks.widths)))
    points /= points.norm(dim=1).square().mean().clamp_min(SAME).sqrt()  # photos leave the blocks of motion empty
    sketch = _sketch(points)
    found = {}
    for rows in torch.arange(len(points)).split(ROWS_A_PASS):
        rough = torch.cdist(sketch[rows], sketch)
        rough[torch.arange(len(rows)), rows] = torch.inf
        nearest = rough.topk(min(NEIGHBOURS, len(points) - 1), largest=False)
        suspect = nearest.values[:, 0].square() < 2 * NEAR  # with room for the sketch's error
        rows, others = rows[suspect], nearest.indices[suspect]
        distances = (points[rows, None] - points[others]).square().sum(2)
        limits = (MUCH_NEARER * distances.amax(1, keepdim=True)).clamp(SAME, NEAR)
        for place, neighbour in (distances < limits).nonzero().tolist():
            row, other = int(rows[place]), int(others[place, neighbour])
            found[row, other] = found[other, row] = float(distances[place, neighbour])
    return torch.tensor(sorted(found, key=found.__getitem__), dtype=torch.long).view(-1, 2).T


def _sketch(points: Tensor) -> Tensor:
    """A random projection. It keeps distances roughly, and makes comparing every pair affordable."""
    directions = stream("sketch of copies").standard_normal((points.shape[1], SKETCH_WIDTH)) / SKETCH_WIDTH**0.5
    return points @ torch.from_numpy(directions).to(points.dtype)
