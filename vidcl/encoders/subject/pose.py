"""Describing the subject's pose, and how it changes, from the patch tokens [B, K, N, D] of a few key frames."""

import math
from itertools import combinations

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.encoders.subject.geometry import lattice, shares, unit


def _unlikeness(tokens: Tensor) -> Tensor:
    """[B, K, N, K]: how unlike each token is to its best match in each frame. A mere shift does not count."""
    frames = F.normalize(tokens, dim=3).unbind(1)
    best = [[torch.ones_like(frames[0][..., 0])] * len(frames) for _ in frames]
    for earlier, later in combinations(range(len(frames)), 2):  # one product serves both directions
        cosines = frames[earlier] @ frames[later].mT
        best[earlier][later], best[later][earlier] = cosines.amax(2), cosines.amax(1)
    return (1 - torch.stack([torch.stack(matches, 2) for matches in best], 1)).clamp_min(0.02)


def _pooled(weights: Tensor, values: Tensor) -> Tensor:
    return (weights.flatten(1)[:, None] @ values.flatten(1, 2))[:, 0]


class Pose(nn.Module):
    detectors: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = {"subject": width, "parts": 2 * width, "changed": width, "upright": width}
        self.register_buffer("detectors", torch.randn(width, 2 * width, generator=torch.Generator().manual_seed(0)))

    def forward(self, tokens: Tensor, mask: Tensor, dtype: torch.dtype) -> tuple[dict[str, Tensor], Tensor]:
        """The blocks of features, and weights [B, K, N] of the parts of the subject that change."""
        unlike, body = _unlikeness(tokens), mask + 0.01
        new = unlike[..., 0]  # what the first key frame did not show
        subject, acting = _pooled(shares(body), tokens), shares(body * new**4)
        # Taking the subject's mean token away leaves what it does, more than who it is.
        own = F.normalize(tokens - subject[:, None, None], dim=3)
        detected = (own.to(dtype) @ self.detectors.to(dtype)).float().sub_(1).relu_()
        height = lattice(math.isqrt(tokens.shape[2]), tokens)[..., 1].flatten()
        height = height - (acting * height).sum((1, 2), keepdim=True)
        blocks = {
            "subject": unit(subject),
            "parts": unit(_pooled(acting, detected).sqrt()),
            "changed": unit(_pooled(shares(body * unlike.amax(3) ** 4), tokens) - subject / 2),
            "upright": unit(_pooled(acting * height, tokens)),
        }
        changing = body * new**3
        return blocks, changing / changing.amax((1, 2), keepdim=True)
