"""ResNet-18 for small images: a 3x3 stem, no max-pool and PyTorch's default initialisation."""

import torch
import torch.nn.functional as F
from torch import nn


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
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
