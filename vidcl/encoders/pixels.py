"""From decoded frames to what a backbone takes."""

import torch
from torch import nn

from vidcl.config.schema import ModelConfig


class Pixels(nn.Module):
    """Normalises uint8 frames [N, H, W, 3] to [N, 3, H, W], or with `as_clips` to [B, 3, T, H, W]."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, settings: ModelConfig, as_clips: bool) -> None:
        super().__init__()
        self.as_clips, self.segments = as_clips, settings.segments
        self.size = settings.size
        self.register_buffer("mean", 255 * torch.tensor(settings.mean).repeat(settings.size), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(settings.std).repeat(settings.size), persistent=False)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        # Whole rows at a time: broadcasting over three channels does not vectorise on a CPU.
        rows = frames.flatten(2).to(torch.float32, copy=True).sub_(self.mean).div_(self.std)
        planes = rows.view(frames.shape).permute(0, 3, 1, 2)  # channels-last in memory
        return planes.unflatten(0, (-1, self.segments)).transpose(1, 2) if self.as_clips else planes

    def sample(self, clips: int) -> torch.Tensor:
        """A backbone's input for so many black clips."""
        return self(torch.zeros(clips * self.segments, self.size, self.size, 3, dtype=torch.uint8))
