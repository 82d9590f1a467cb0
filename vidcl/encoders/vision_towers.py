"""The vision halves of transformers' models, each as a plain stack of `blocks` that can be cut anywhere."""

import copy
from typing import Any

import torch
from torch import nn


class VisionTower(nn.Module):
    """Subclasses take their layers from a whole transformers model, and pool as that model does."""

    takes_clips = False
    num_prefix_tokens = 1

    def __init__(self, config: Any, stem: nn.Module, blocks: nn.ModuleList, norm: nn.Module) -> None:
        super().__init__()
        self.num_features, self.stem, self.blocks, self.norm = config.hidden_size, stem, blocks, norm

    def forward_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.norm(self._last_tokens(pixels))

    def _last_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens = self.stem(pixels)
        for block in self.blocks:
            tokens = block(tokens, None)  # no attention mask
        return tokens


class Clip(VisionTower):
    def __init__(self, model: Any) -> None:
        vision = model.vision_model
        stem = nn.Sequential(vision.embeddings, vision.pre_layrnorm)
        super().__init__(vision.config, stem, vision.encoder.layers, vision.post_layernorm)
        self.projection, self.head_hidden_size = model.visual_projection, model.config.projection_dim

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.projection(self.norm(self._last_tokens(frames)[:, 0]))


class Siglip(VisionTower):
    num_prefix_tokens = 0

    def __init__(self, model: Any) -> None:
        vision = model.vision_model
        super().__init__(vision.config, vision.embeddings, vision.encoder.layers, vision.post_layernorm)
        self.attention_pool = vision.head

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.attention_pool(self.forward_features(frames))


class _Integration(nn.Module):
    """X-CLIP's transformer over the frames of each clip, from rows [B * T, D] to rows of the same shape."""

    def __init__(self, transformer: nn.Module, frames: int) -> None:
        super().__init__()
        self.transformer, self.frames = transformer, frames

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return self.transformer(rows.unflatten(0, (-1, self.frames)))[0].flatten(0, 1)


class XClip(VisionTower):
    """It gives a row a frame. Their mean is X-CLIP's video embedding."""

    takes_clips = True

    def __init__(self, model: Any) -> None:
        vision = model.vision_model
        stem = nn.Sequential(vision.embeddings, vision.pre_layernorm)
        super().__init__(vision.config, stem, vision.encoder.layers, vision.post_layernorm)
        self.projection, self.head_hidden_size = model.visual_projection, model.config.projection_dim
        self.integration = _Integration(model.mit, vision.config.num_frames)

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self.integration(self.projection(self.norm(self._last_tokens(clips)[:, 0])))

    def of_few_frames(self, frames: torch.Tensor, count: int) -> torch.Tensor:
        """What `forward` gives for clips of `count` frames that are each shown equally often, at the cost of those.

        `frames` is [B * count, 3, H, W].
        """
        tokens = self.stem(frames)
        for block in self.blocks:
            shorter = copy.copy(block)  # attention over repeated frames gives what it gives over one of each
            shorter.num_frames = count  # type: ignore[assignment]
            tokens = shorter(tokens, None)
        rows = self.projection(self.norm(tokens[:, 0]))
        return self.integration(rows.repeat_interleave(self.integration.frames // count, 0))

    def _last_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        return super()._last_tokens(pixels.transpose(1, 2).flatten(0, 1))


class VideoMae(VisionTower):
    """It gives a row a clip. Its patches span `tubelet_size` frames, and it has no class token."""

    takes_clips = True
    num_prefix_tokens = 0

    def __init__(self, model: Any) -> None:
        vision, config = model.videomae, model.config
        super().__init__(config, vision.embeddings, vision.encoder.layer, model.fc_norm or vision.layernorm)
        self.pools_before_norm, self.steps = config.use_mean_pooling, config.num_frames // config.tubelet_size

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        tokens = self._last_tokens(clips)
        return self.norm(tokens.mean(1)) if self.pools_before_norm else self.norm(tokens).mean(1)

    def forward_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return super().forward_features(pixels).unflatten(1, (self.steps, -1)).flatten(0, 1)

    def _last_tokens(self, pixels: torch.Tensor) -> torch.Tensor:
        tokens = self.stem(pixels.transpose(1, 2), None)  # no patch is masked
        for block in self.blocks:
            tokens = block(tokens)
        return tokens
