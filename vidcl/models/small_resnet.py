"""ResNet-18 for small images: a 3x3 stem, no max-pool and PyTorch's default initialisation."""

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.models.winograd import WinogradConv


class WideConv(WinogradConv):
    """In bf16 on a CPU, a 3x3 convolution with many weights and few pixels is a quarter faster as one product."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        side, stride = x.shape[2], self.stride[0]
        if not (x.is_cpu and x.dtype == torch.bfloat16 and side <= 4 * stride):
            return super().forward(x)
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifts = [padded[:, i : i + side : stride, j : j + side : stride] for i in range(3) for j in range(3)]
        return F.linear(torch.cat(shifts, 3), self.weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    kind = WideConv if kernel == 3 and outputs >= 512 else nn.Conv2d
    conv = kind(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def _relu(x: torch.Tensor) -> torch.Tensor:
    """The same values as ReLU, whose own backward pass is three times slower in bf16 on a CPU."""
    return F.leaky_relu_(x, 0.0)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _conv_norm(inputs, outputs, 3, stride)
        self.conv2 = _conv_norm(outputs, outputs, 3)
        self.shortcut = _conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return _relu(self.conv2(_relu(self.conv1(x))).add_(self.shortcut(x)))


class SmallResNet(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.num_features = 8 * width
        self.stem = _conv_norm(3, width, 3)
        blocks, inputs = [], width
        for outputs in (width, 2 * width, 4 * width, 8 * width):
            blocks += [Block(inputs, outputs, outputs // inputs), Block(outputs, outputs, 1)]
            inputs = outputs
        self.blocks = nn.Sequential(*blocks)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.blocks(_relu(self.stem(x))).mean((2, 3), dtype=torch.float32)
