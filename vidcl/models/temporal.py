"""Backbones that see time: the temporal shift module (Lin et al., 2019), and pytorchvideo's 3D networks."""

from functools import partial

import torch
from torch import nn

from vidcl.errors import InputError, import_extra

SHIFTED_SHARE = 8  # an eighth of the channels moves each way
# name -> (function of pytorchvideo.models.hub, its Kinetics-400 checkpoint, feature width)
VIDEO_BACKBONES = {
    "x3d_xs": ("x3d_xs", "X3D_XS", 2048),
    "x3d_s": ("x3d_s", "X3D_S", 2048),
    "x3d_m": ("x3d_m", "X3D_M", 2048),
    "slow_r50": ("slow_r50", "SLOW_8x8_R50", 2048),
}
_CHECKPOINTS = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/{}.pyth"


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


class VideoBackbone(nn.Module):
    """A 3D network without its classifier. It gives one feature vector a clip."""

    def __init__(self, name: str, segments: int, pretrained: bool) -> None:
        super().__init__()
        builder, checkpoint, self.num_features = VIDEO_BACKBONES[name]
        network = getattr(import_extra("pytorchvideo.models.hub", "pytorchvideo"), builder)(pretrained=False)
        if pretrained:
            url = _CHECKPOINTS.format(checkpoint)
            saved = torch.hub.load_state_dict_from_url(url, map_location="cpu", weights_only=True)
            network.load_state_dict(saved["model_state"])
        else:
            # Residual branches start switched off, and the temporal convolutions are in them. On classes
            # that differ in motion alone, nothing would switch them on.
            for module in network.modules():
                if getattr(module, "block_final_bn", False):
                    nn.init.constant_(module.weight, 0.3)
        head = network.blocks[-1]
        # The published pools have a fixed kernel, which fits one clip length and size only.
        pooling = head.pool if hasattr(head.pool, "pool") else head
        pooling.pool = nn.AdaptiveAvgPool3d(1)
        self.blocks, self.pool, self.segments = nn.Sequential(*network.blocks[:-1]), head.pool, segments

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        clips = frames.unflatten(0, (-1, self.segments)).transpose(1, 2)
        return self.pool(self.blocks(clips)).flatten(1)
