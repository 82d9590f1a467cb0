"""Passes that make a module faster on its device. They change no weight's name, and results only by rounding."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.encoders.encoder import Encoder
from vidcl.hardware import cpu_suits_onednn, float_type
from vidcl.models import winograd

WIDE_CHANNELS = 512


class WideConv(nn.Conv2d):
    """In bf16 on a CPU, a 3x3 convolution with many weights and few pixels is a quarter faster as one product."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        (height, width), stride = x.shape[2:], self.stride[0]
        if not (x.is_cpu and x.dtype == torch.bfloat16 and max(height, width) <= 4 * stride):
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifts = [padded[:, i : i + height : stride, j : j + width : stride] for i in range(3) for j in range(3)]
        kernels = self.weight.permute(0, 2, 3, 1).flatten(1)
        return F.linear(torch.cat(shifts, 3), kernels, self.bias).permute(0, 3, 1, 2)


def _faster_kind(conv: nn.Conv2d, dtype: torch.dtype) -> type[nn.Conv2d] | None:
    plain = (conv.kernel_size, conv.padding, conv.dilation, conv.groups) == ((3, 3), (1, 1), (1, 1), 1)
    if not plain or conv.padding_mode != "zeros" or conv.stride[0] != conv.stride[1]:
        return None
    if dtype == torch.float32:
        return winograd.WinogradConv if winograd.suits_this_cpu() else None
    return WideConv if conv.out_channels >= WIDE_CHANNELS else None


def replace_convolutions(module: nn.Module, dtype: torch.dtype) -> None:
    """Give each 3x3 convolution's place to one that is faster on this CPU, and has its weights and hooks."""
    for parent in list(module.modules()):
        for name, conv in parent.named_children():
            if type(conv) is nn.Conv2d and (kind := _faster_kind(conv, dtype)):
                faster = kind(conv.in_channels, conv.out_channels, 3, device="meta")
                vars(faster).update(vars(conv))
                setattr(parent, name, faster)


def place(module: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Move `module` to `device`, with its convolutions in the layout and of the kind that is fastest there."""
    module.to(device)
    if device.type == "cpu":
        replace_convolutions(module, dtype)
    for layer in module.modules():
        if isinstance(layer, nn.Conv2d | nn.Conv3d):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.weight.data = layer.weight.data.contiguous(memory_format=layout)


def working_copy(encoder: Encoder, device: torch.device, dtype: torch.dtype) -> Encoder:
    """The encoder as it runs on `device`. The original keeps its full precision, for saving and exporting."""
    stand_ins = encoder.stand_ins(dtype) if device.type == "cpu" and cpu_suits_onednn() else {}
    memo: dict[int, object] = {id(module): stand_in for module, stand_in in stand_ins.items()}
    dtype, replaced = float_type(dtype), {layer for module in stand_ins for layer in module.modules()}
    for layer in encoder.backbone.modules():
        if type(layer) is nn.Linear and layer not in replaced:  # autocast would round these again for every batch
            memo[id(layer.weight)] = nn.Parameter(layer.weight.to(device, dtype), False)
    working = copy.deepcopy(encoder, memo | {id(encoder.text_tower): None})
    working.dtype = dtype
    place(working, device, dtype)
    for layer in working.modules():
        if hasattr(layer, "fused_attn") and device.type == "cpu":
            layer.fused_attn = False  # type: ignore[assignment]  # in timm, two plain products take half the time
    return working
