"""The clip descriptor of the recipe learn_light."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.data.sampling import centre_frames
from vidcl.encoders import motion
from vidcl.encoders.backbone import summary_and_patches, takes_clips, token_width
from vidcl.encoders.encoder import FeatureBlocks, PlainEncoder
from vidcl.encoders.pixels import Pixels
from vidcl.errors import InputError
from vidcl.hardware import autocast

MOTION_GAINS = (1.0, 10.0, 100.0)  # how much more than usual a readout may weigh the blocks that show motion


class Descriptor(PlainEncoder):
    """One row a clip: what a few key frames show, what the moving parts of them show and how that changes,
    and the optical flow of all frames."""

    def __init__(self, backbone: nn.Module, pixels: Pixels, settings: ModelConfig) -> None:
        self.channels = width = token_width(backbone, "model.temporal=descriptor")
        if takes_clips(backbone):
            raise InputError(f"{settings.backbone} models time itself. Use model.temporal=tsn with it.")
        widths = (width, width, width, width, motion.STATISTICS, motion.LAYOUT)
        weightings = tuple((1.0, 1.0, 1.0, 0.1 * gain, 0.3 * gain, 0.1 * gain) for gain in MOTION_GAINS)
        super().__init__(backbone, pixels, settings, FeatureBlocks(widths, weightings))
        self.spec = replace(self.spec, backbone_frames=settings.keyframes)
        self.segments, self.keyframes = settings.segments, centre_frames(settings.segments, settings.keyframes).tolist()

    def forward(self, frames: torch.Tensor, order: torch.Tensor | None = None) -> torch.Tensor:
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
        pixels = self.pixels(frames)
        with autocast(pixels.device, self.dtype):
            return summary_and_patches(self.backbone, pixels)
