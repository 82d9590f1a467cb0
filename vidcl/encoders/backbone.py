"""What vidcl asks of a backbone. Each library has an adapter, and nothing else looks at a backbone's name.

An adapter builds a module that follows timm's conventions:

- `forward` maps normalised frames [N, 3, H, W] to features [N, D].
- `num_features` is D. Where the output is not as wide as the tokens, `head_hidden_size` is its width.
- `forward_features`, which is optional, gives tokens [N, P, D] or a map [N, D, H, W]. The first
  `num_prefix_tokens` tokens are not patches.
- With `takes_clips = True` it gets [B, 3, T, H, W] instead, and gives one row a clip, or several in the order of time.
"""

from abc import ABC, abstractmethod
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.errors import InputError

# Text that a saved model keeps, so that its network can be built again without a download.
Blueprint = dict[str, str]


class Backbone(ABC):
    """The adapter of the backbone that `settings` name."""

    trusts_cpu_bf16 = True

    def __init__(self, settings: ModelConfig) -> None:
        self.settings, self.name = settings, settings.backbone

    @property
    def has_int8(self) -> bool:
        """Whether the encoder that is built on it can run in int8."""
        return False

    def defaults(self) -> dict[str, Any]:
        """The settings that the pretrained weights expect, by dotted key."""
        return {}

    def pretraining_data(self) -> str | None:
        """What the published weights were trained on, if that is known."""
        return None

    @abstractmethod
    def architecture(self, blueprint: Blueprint) -> nn.Module:
        """The module that awaits a saved model's weights. This reads no file and fetches nothing."""

    def new(self) -> tuple[nn.Module, Blueprint]:
        """The module with the weights that `model.pretrained` asks for."""
        if self.settings.pretrained is True:
            raise InputError(f"{self.name} has no pretrained weights. Set model.pretrained=false.")
        module = self.architecture({})
        if isinstance(self.settings.pretrained, str):
            module.load_state_dict(load_file(self.settings.pretrained))
        return module, {}


def output_width(backbone: nn.Module) -> int:
    width = getattr(backbone, "head_hidden_size", None) or getattr(backbone, "num_features", None)
    if not isinstance(width, int):
        raise InputError("A backbone needs the attribute `num_features`: the width of its output.")
    return width


def token_width(backbone: nn.Module, setting: str) -> int:
    """`setting` is what asked for tokens, for the message if the backbone has none."""
    if not hasattr(backbone, "forward_features"):
        raise InputError(f"{setting} needs a backbone with `forward_features`, as timm's and transformers' have.")
    assert isinstance(backbone.num_features, int)
    return backbone.num_features


def takes_clips(backbone: nn.Module) -> bool:
    return bool(getattr(backbone, "takes_clips", False))


def summary_and_patches(backbone: Any, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """One vector a frame [N, D], and one a patch [N, P, D]."""
    tokens = backbone.forward_features(pixels).float()
    if tokens.ndim == 4:
        channels_first = tokens.shape[1] == backbone.num_features
        tokens = (tokens.movedim(1, 3) if channels_first else tokens).flatten(1, 2)
    prefix = getattr(backbone, "num_prefix_tokens", 0)
    return tokens[:, 0] if prefix else tokens.mean(1), tokens[:, prefix:]
