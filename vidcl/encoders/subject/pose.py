"""Describing the subject's pose, and how it changes, from the patch tokens [B, K, N, D] of a few key frames."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.encoders.subject.geometry import lattice, shares, unit


def _unlikeness(tokens: Tensor) -> Tensor:
    """[B, K, N, K]: how unlike each token is to its best match in each frame. A mere shift does not count."""
    _, frames, count, _ = tokens.shape
    rows = F.normalize(tokens, dim=3).flatten(1, 2)
    return (1 - (rows @ rows.mT).view(-1, frames, count, frames, count).amax(4)).clamp_min(0.02)


def _pooled(weights: Tensor, values: Tensor) -> Tensor:
    return (weights.flatten(1)[:, None] @ values.flatten(1, 2))[:, 0]


class Pose(nn.Module):
    detectors: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.widths = {"subject": width, "parts": 2 * width, "changed": width, "upright": width}
        self.register_buffer("detectors", torch.randn(width, 2 * width, generator=torch.Generator().manual_seed(0)))

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """The blocks of features, and weights [B, K, N] of the parts of the subject that change."""
        unlike, body = _unlikeness(tokens), mask + 0.01
        new = unlike[..., 0]  # what the first key frame did not show
        subject, acting = _pooled(shares(body), tokens), shares(body * new**4)
        # Taking the subject's mean token away leaves what it does, more than who it is.
        detected = (F.normalize(tokens - subject[:, None, None], dim=3) @ self.detectors - 1).relu()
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
