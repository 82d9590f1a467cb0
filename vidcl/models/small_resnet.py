"""ResNet-18 for small images: a 3x3 stem, no max-pool and PyTorch's default initialisation."""

import torch
from torch import nn


def _conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = _conv_norm(inputs, outputs, 3, stride)
        self.conv2 = _conv_norm(outputs, outputs, 3)
        self.shortcut = _conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.conv2(self.conv1(x).relu_()).add_(self.shortcut(x)).relu_()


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
        return self.blocks(self.stem(x).relu_()).mean((2, 3), dtype=torch.float32)
