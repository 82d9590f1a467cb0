"""Dense optical flow, by Lucas and Kanade's method from coarse scales to fine ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.encoders.subject.geometry import blur, lattice

SIDE = 96  # pixels a side of the frames
GRID = 16  # cells a side of the result
_LEVELS = ((8, 2), (4, 2), (2, 2), (1, 1))  # how much the frames are shrunk, and the rounds at that scale


def optical_flow(grey: Tensor) -> Tensor:
    """From [B, T, SIDE, SIDE] to [B, T - 1, 2, GRID, GRID]: the steps right and down, in 64ths of the frame.

    Steps of more than about three pixels come out too short, in the right direction.
    """
    pairs = grey.shape[1] - 1
    flow = grey.new_zeros(grey.shape[0] * pairs, 2, SIDE // 16, SIDE // 16)
    for step, rounds in _LEVELS:
        level = F.avg_pool2d(grey, step)
        level = level - 0.8 * blur(level, 2.0)  # changes of light are no motion
        before, after = level[:, :-1].flatten(0, 1)[:, None], level[:, 1:].flatten(0, 1)[:, None]
        flow = 2 * F.interpolate(flow, level.shape[2:], mode="bilinear")
        for _ in range(rounds):
            flow = _refined(flow, before, after, pairs)
    changed = (grey[:, 1:] - grey[:, :-1]).abs().amax((2, 3)) > 0  # rounding must not make a repeated frame move
    return F.avg_pool2d(flow, SIDE // GRID).unflatten(0, (-1, pairs)) * (changed * (64 / SIDE))[:, :, None, None, None]


def _refined(flow: Tensor, before: Tensor, after: Tensor, pairs: int) -> Tensor:
    side = flow.shape[2]
    grid = lattice(side, flow) + flow.permute(0, 2, 3, 1) * (2 / side)
    warped = F.grid_sample(after, grid, padding_mode="border", align_corners=False)
    middle = F.pad((before + warped) / 4, (1, 1, 1, 1), mode="replicate")
    x, y = middle[..., 1:-1, 2:] - middle[..., 1:-1, :-2], middle[..., 2:, 1:-1] - middle[..., :-2, 1:-1]
    error = warped - before
    t = error - x * flow[:, :1] - y * flow[:, 1:]
    xx, yy, xy, xt, yt, right, down = blur(torch.cat([x * x, y * y, x * y, x * t, y * t, flow], 1), 1.5).split(1, 1)
    # Where the texture is weak against the clip's own noise, follow the neighbours.
    noise = error.abs().view(-1, pairs * side * side).mean(1, keepdim=True)
    doubt = (1e-4 + 4 * noise.square()).expand(-1, pairs).reshape(-1, 1, 1, 1)
    xx, yy, xt, yt = xx + doubt, yy + doubt, xt - 0.9 * doubt * right, yt - 0.9 * doubt * down
    solved = torch.cat([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)
    return flow + (solved - flow).clamp(-1.5, 1.5)
