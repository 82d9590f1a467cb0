"""The temporal shift module (Lin et al., 2019), which lets a ResNet see time."""

from functools import partial

import torch
from torch import nn

from vidcl.errors import InputError

SHIFTED_SHARE = 8  # an eighth of the channels moves each way


def shift_in_time(x: torch.Tensor, segments: int) -> torch.Tensor:
    """Give some channels of [B * T, C, H, W] the next frame's values, and some the previous frame's."""
    clips, fold = x.unflatten(0, (-1, segments)), x.shape[1] // SHIFTED_SHARE
    shifted = torch.zeros_like(x)
    target = shifted.unflatten(0, (-1, segments))
    target[:, :-1, :fold] = clips[:, 1:, :fold]
    target[:, 1:, fold : 2 * fold] = clips[:, :-1, fold : 2 * fold]
    target[:, :, 2 * fold :] = clips[:, :, 2 * fold :]
    return shifted


def _shift_input(segments: int, _: nn.Module, inputs: tuple[torch.Tensor]) -> torch.Tensor:
    return shift_in_time(inputs[0], segments)


def add_temporal_shift(backbone: nn.Module, segments: int) -> None:
    """Shift inside each residual branch. Hooks leave the weights' names as they are."""
    blocks = [m for m in backbone.modules() if type(m).__name__ in ("Block", "BasicBlock", "Bottleneck")]
    branches = [block.conv1 for block in blocks if isinstance(getattr(block, "conv1", None), nn.Module)]
    if not branches:
        raise InputError("model.temporal=tsm needs a ResNet backbone, such as resnet34.tv_in1k.")
    for branch in branches:
        assert isinstance(branch, nn.Module)
        branch.register_forward_pre_hook(partial(_shift_input, segments))
