"""Trunks turn uint8 frames [N, H, W, 3] into features. They never depend on the number of classes,
so one compiled graph serves every task."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.data.sampling import centre_frames
from vidcl.errors import InputError
from vidcl.models import motion
from vidcl.models.backbones import build_backbone
from vidcl.models.temporal import add_temporal_shift


class Block(NamedTuple):
    """A run of feature columns that a closed-form readout weighs as one."""

    width: int
    weight: float = 1.0
    is_motion: bool = False


class Trunk(nn.Module):
    """A row of features a frame, or a row a clip for 3D backbones."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, settings: ModelConfig, load_weights: bool) -> None:
        super().__init__()
        self.backbone, width = build_backbone(settings, load_weights)
        if settings.temporal == "tsm":
            add_temporal_shift(self.backbone, settings.segments)
        self.bottleneck: nn.Module = nn.Identity()
        if narrow := settings.bottleneck:
            self.bottleneck = nn.Sequential(nn.Linear(width, narrow), nn.BatchNorm1d(narrow))
        self.blocks = [Block(narrow or width)]
        self.register_buffer("mean", 255 * torch.tensor(settings.mean).repeat(settings.size), persistent=False)
        self.register_buffer("std", 255 * torch.tensor(settings.std).repeat(settings.size), persistent=False)
        self.dtype = torch.float32

    @property
    def width(self) -> int:
        return sum(block.width for block in self.blocks)

    def normalised(self, frames: torch.Tensor) -> torch.Tensor:
        # Whole rows at a time: broadcasting over three channels does not vectorise on a CPU.
        rows = frames.flatten(2).to(torch.float32, copy=True).sub_(self.mean).div_(self.std)
        return rows.view(frames.shape).permute(0, 3, 1, 2)  # channels-last in memory

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.mean.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        pixels = self.normalised(frames)
        with self.autocast():
            return self.bottleneck(self.backbone(pixels)).float()


class Descriptor(Trunk):
    """A row a clip, made to be used frozen: what a few key frames show, what the moving parts of them
    show and how that changes, and the optical flow of all frames."""

    def __init__(self, settings: ModelConfig, load_weights: bool) -> None:
        super().__init__(settings, load_weights)
        if not hasattr(self.backbone, "forward_features"):
            raise InputError(f"model.temporal=descriptor needs a timm backbone, not {settings.backbone}.")
        self.segments, self.keyframes = settings.segments, centre_frames(settings.segments, settings.keyframes).tolist()
        self.channels = width = int(self.backbone.num_features)  # type: ignore[arg-type]
        self.blocks = [Block(width)] * 3
        self.blocks += [Block(width, 0.1, True), Block(motion.STATISTICS, 0.3, True), Block(motion.LAYOUT, 0.1, True)]

    def forward(self, frames: torch.Tensor, order: torch.Tensor | None = None) -> torch.Tensor:
        """`order`, as in a Batch, lets a frame that a short clip repeats be encoded once."""
        grey = motion.small_grey(frames)
        if order is None:
            scenes, patches = self._encode(frames.unflatten(0, (-1, self.segments))[:, self.keyframes].flatten(0, 1))
        else:
            distinct, again = order.view(-1, self.segments)[:, self.keyframes].flatten().unique(return_inverse=True)
            scenes, patches = (part[again] for part in self._encode(frames[distinct]))
            grey = grey[order]
        grey, parts = grey.unflatten(0, (-1, self.segments)), len(self.keyframes)
        side = math.isqrt(patches.shape[1])
        weights = motion.activity(grey, parts, side, side).flatten(0, 1)
        actors = (weights[:, None] @ patches).view(-1, parts, self.channels)
        actor = actors.mean(1)
        change = actors - actor[:, None]
        time = torch.linspace(-1, 1, parts, device=frames.device)[:, None]
        # Rounding noise in a still clip must not be scaled up into a direction.
        floor = 1e-3 * actor.norm(dim=1, keepdim=True) + 1e-12
        varying = [change.square().mean(1).sqrt(), (change * time).mean(1)]
        return torch.cat(
            [
                F.normalize(scenes.view(-1, parts, self.channels).mean(1), dim=1),
                F.normalize(actor, dim=1),
                *(part / (part.norm(dim=1, keepdim=True) + floor) for part in varying),
                *motion.describe_motion(grey),
            ],
            1,
        )

    def _encode(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """One vector a frame [N, D], and one a patch [N, P, D]."""
        pixels = self.normalised(frames)
        with self.autocast():
            tokens = self.backbone.forward_features(pixels).float()  # type: ignore[operator]
        if tokens.ndim == 4:
            tokens = (tokens.movedim(1, 3) if tokens.shape[1] == self.channels else tokens).flatten(1, 2)
        prefix = getattr(self.backbone, "num_prefix_tokens", 0)
        return tokens[:, 0] if prefix else tokens.mean(1), tokens[:, prefix:]
