"""A vision-language model's embedding of the whole view, which can be compared with that of a class's name."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import output_width, takes_clips
from vidcl.encoders.encoder import Encoder, EncoderSpec, FeatureBlocks, StandIns
from vidcl.encoders.lean.blocks import XClipBlock, lean_blocks
from vidcl.encoders.lean.products import PatchProduct
from vidcl.encoders.pixels import Pixels
from vidcl.encoders.vision_towers import XClip
from vidcl.hardware import autocast


class SceneNetwork(nn.Module):
    def __init__(self, tower: nn.Module, frames: int) -> None:
        super().__init__()
        self.tower, self.width, self.frames = tower, output_width(tower), frames

    def forward(self, pixels: Tensor, clips: int) -> Tensor:
        """From normalised frames [clips * T, 3, H, W] to [clips, D]. T is `frames`, or 1 for photos."""
        if isinstance(self.tower, XClip):
            rows = self.tower.of_few_frames(pixels, pixels.shape[0] // clips)
        elif takes_clips(self.tower):
            rows = self.tower(pixels.unflatten(0, (clips, -1)).expand(-1, self.frames, -1, -1, -1).transpose(1, 2))
        else:
            rows = self.tower(pixels)
        return rows.float().unflatten(0, (clips, -1)).mean(1)

    def stand_ins(self, dtype: torch.dtype) -> StandIns:
        if not (isinstance(self.tower, XClip) and all(map(XClipBlock.fits, self.tower.blocks))):
            return {}
        (patches,) = (layer for layer in self.tower.stem.modules() if isinstance(layer, nn.Conv2d))
        blocks = lean_blocks(XClipBlock, list(self.tower.blocks), dtype, class_only=True)
        return {patches: PatchProduct(patches, dtype), self.tower.blocks: nn.ModuleList(blocks)}


class SceneEncoder(Encoder):
    """The encoder of the recipe learn_fast: one row a clip, which is that embedding at length 1."""

    backbone: SceneNetwork

    def __init__(self, tower: nn.Module, settings: ModelConfig) -> None:
        network = SceneNetwork(tower, settings.segments)
        blocks = FeatureBlocks((network.width,), least_variance=5e-3)
        super().__init__(network, EncoderSpec(blocks, per_frame=False, backbone_frames=settings.segments))
        self.pixels = Pixels(settings, as_clips=False)

    def stand_ins(self, dtype: torch.dtype) -> StandIns:
        return self.backbone.stand_ins(dtype)

    def forward(self, frames: Tensor, order: Tensor | None = None) -> Tensor:
        clips = (frames if order is None else order).shape[0] // self.backbone.frames
        if order is not None and len(frames) > clips:  # of photos, one frame each is enough
            frames = frames[order]
        pixels = self.pixels(frames)
        with autocast(pixels.device, self.dtype):
            return F.normalize(self.backbone(pixels, clips), dim=1)
