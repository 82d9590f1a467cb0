"""The frozen part of a network. What it gives for a clip never changes, so it is computed once and cached."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import summary_and_patches
from vidcl.encoders.pixels import Pixels
from vidcl.errors import InputError
from vidcl.hardware import autocast

StandIns = dict[nn.Module, nn.Module]  # a module -> one that does its work faster


@dataclass(frozen=True)
class FeatureBlocks:
    """The runs of feature columns that a closed-form readout weighs as one."""

    widths: tuple[int, ...]
    # The sets of block weights that a readout may choose from. The first is the usual one.
    weightings: tuple[tuple[float, ...], ...] = ((1.0,),)
    # For too few clips to choose on: in general, and where class names fit the first block. By default, the usual one.
    untested_weighting: tuple[float, ...] | None = None
    named_weighting: tuple[float, ...] | None = None
    least_variance: float = 1e-3  # a block that varies less is not scaled up any further

    @property
    def width(self) -> int:
        return sum(self.widths)


@dataclass(frozen=True)
class EncoderSpec:
    blocks: FeatureBlocks | None  # None for the first layers of a backbone, which give no features yet
    per_frame: bool  # whether each frame is encoded without regard to the others
    backbone_frames: int  # about how many frames of `model.size` the backbone sees of a clip


class Encoder(nn.Module):
    """It is always in evaluation mode."""

    def __init__(self, backbone: nn.Module, spec: EncoderSpec) -> None:
        super().__init__()
        self.backbone, self.spec, self.dtype = backbone, spec, torch.float32
        self.text_tower: nn.Module | None = None

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, frames: torch.Tensor, order: torch.Tensor | None = None) -> torch.Tensor:
        """The rows of each clip in turn, from uint8 frames [N, H, W, 3].

        With `order`, `frames[order]` are the clips, and a frame that a short clip repeats may be encoded once.
        """
        raise NotImplementedError

    def stand_ins(self, dtype: torch.dtype) -> StandIns:
        """What replaces parts of this encoder in a working copy on an x86 CPU."""
        return {}

    def embed_text(self, prompts: Sequence[str]) -> torch.Tensor:
        """A unit vector for each prompt, [len(prompts), D], in the space of the backbone's own output."""
        if self.text_tower is None:
            raise InputError("This model has no text tower. Make it with a backbone that has one, and model.text=true.")
        return self.text_tower(prompts)


class PlainEncoder(Encoder):
    """A whole backbone, or its first layers."""

    def __init__(
        self, backbone: nn.Module, pixels: Pixels, settings: ModelConfig, blocks: FeatureBlocks | None
    ) -> None:
        per_frame = settings.temporal == "tsn" and not pixels.as_clips
        super().__init__(backbone, EncoderSpec(blocks, per_frame, settings.segments))
        self.pixels = pixels

    def forward(self, frames: torch.Tensor, order: torch.Tensor | None = None) -> torch.Tensor:
        if order is None:
            return self._rows(frames)
        return self._rows(frames)[order] if self.spec.per_frame else self._rows(frames[order])

    def _rows(self, frames: torch.Tensor) -> torch.Tensor:
        pixels = self.pixels(frames)
        with autocast(pixels.device, self.dtype):
            rows = self.backbone(pixels)
        if not isinstance(rows, torch.Tensor):
            raise InputError(f"An encoder must end in a layer that gives one tensor, not a {type(rows).__name__}.")
        return rows.float() if self.spec.blocks else rows.to(self.dtype)


class PatchEncoder(PlainEncoder):
    """A row a frame, of shape [1 + patches, D]: the frame's summary, and then its patch tokens."""

    def _rows(self, frames: torch.Tensor) -> torch.Tensor:
        pixels = self.pixels(frames)
        with autocast(pixels.device, self.dtype):
            summary, patches = summary_and_patches(self.backbone, pixels)
        return torch.cat([summary[:, None], patches], 1).to(self.dtype)
