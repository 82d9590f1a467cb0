"""Placing one box about a clip's subject, from what looks like a thing that moves and from what does move."""

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.encoders.subject.geometry import axis, blur, moments, shares

MAP = 56  # cells a side of the maps that place the box
ASPECT = 0.75  # frames come squeezed square, and a box this much narrower than high is square in a 4:3 picture


def soft_mask(scores: Tensor, low: float, high: float) -> Tensor:
    """0 to 1, as the probe's scores [B, ., .] rise from `low` to `high` times the clip's highest."""
    return ((scores / scores.amax((1, 2), keepdim=True).clamp_min(0.1) - low) / (high - low)).clamp(0, 1)


def _box_about(weights: Tensor, spreads: float, least: float) -> Tensor:
    """[B, 4]: the centre and the half sides of a box about weights [B, N, N], with outliers trimmed."""
    places, kept = axis(weights.shape[1], weights), weights
    for _ in range(3):
        centre, spread = moments(kept)
        spread = spread + 0.01
        x, y = ((places - centre[..., None]) / spread[..., None]).square().unbind(1)
        kept = weights * torch.sigmoid(4 * (3 - (x[:, None] + y[:, :, None]).sqrt()))
    height = (spreads * torch.maximum(spread[:, 1], spread[:, 0] / ASPECT)).clamp(least, 1.0)
    half = torch.stack([ASPECT * height, height], 1)
    return torch.cat([torch.minimum(torch.maximum(centre, half - 1), 1 - half), half], 1)


def find_subject(grey: Tensor, scores: Tensor) -> Tensor:
    """A box halfway between the whole subject and the part of it that moves most.

    `grey` is [B, T, MAP, MAP], and `scores` [B, N, N] are the probe's on the middle frame.
    """
    change = grey[:, 1:] - grey[:, :-1]
    change = change - change.mean((2, 3), keepdim=True)  # flicker is no motion
    change = blur(change.square().mean(1), 0.8).sqrt()
    noise = change.flatten(1).topk(MAP**2 // 2).values[:, -1, None, None]  # the median, in a form that exports
    body = soft_mask(F.interpolate(scores[:, None], (MAP, MAP), mode="bilinear")[:, 0], 0.35, 0.65) + 1e-5
    near_body = blur(F.max_pool2d(body[:, None], 7, 1, 3)[:, 0], 2.0)
    change = shares(((change - 2 * noise).relu() + 1e-5) * (near_body.square() + 0.02))
    return (_box_about(shares(body) + change, 2.1, 0.2) + _box_about(change.square(), 2.2, 0.15)) / 2
