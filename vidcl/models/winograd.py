"""3x3 convolutions with a quarter of the multiplications: F(4x4, 3x3) of Lavin and Gray, 2016.

Each 6x6 tile and each kernel is transformed to 36 points, multiplied there, and transformed back to 4x4 outputs.
The helpers take images as [N, H, W, C] and tiles as [tiles, places, C].
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # and infinity
CHUNK_TILES = 512  # transformed at a time, which bounds the working memory
# Below these, the transforms cost more than they save. The fill is the part of the tiles that is not padding.
LEAST_CHANNELS, LEAST_VALUES, LEAST_FILL = 64, 2**17, 0.7


def _powers(count: int) -> np.ndarray:
    """The matrix that evaluates a polynomial of `count` coefficients at the points."""
    return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])


_INPUT, _KERNEL, _OUTPUT = (
    torch.tensor(np.kron(matrix, matrix), dtype=torch.float32)
    for matrix in (np.linalg.inv(_powers(6)).T, _powers(3), _powers(4).T)
)


def _to_points(matrix: torch.Tensor, tiles: torch.Tensor) -> torch.Tensor:
    """[36, tiles, C], so that each point is one matrix product."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles).transpose(0, 1)


def _from_points(matrix: torch.Tensor, points: torch.Tensor) -> torch.Tensor:
    return torch.bmm(matrix.expand(points.shape[1], -1, -1), points.transpose(0, 1))


def _grid(images: torch.Tensor) -> tuple[int, int]:
    return -(-images.shape[1] // 4), -(-images.shape[2] // 4)


def _chunks(*batches: torch.Tensor) -> Iterator[list[torch.Tensor]]:
    """A few images at a time of each [N, C, H, W] batch, as views."""
    rows, columns = _grid(batches[0].movedim(1, 3))
    step = -(-CHUNK_TILES // (rows * columns))
    for start in range(0, len(batches[0]), step):
        yield [batch[start : start + step].movedim(1, 3) for batch in batches]


def _cut(images: torch.Tensor, border: int) -> torch.Tensor:
    """4x4 tiles, each with `border` pixels around it."""
    right, bottom, side = border + -images.shape[2] % 4, border + -images.shape[1] % 4, 4 + 2 * border
    padded = F.pad(images, (0, 0, border, right, border, bottom)) if right or bottom else images
    return padded.unfold(1, side, 4).unfold(2, side, 4).movedim(3, 5).reshape(-1, side**2, images.shape[3])


def _join(tiles: torch.Tensor, images: torch.Tensor) -> None:
    """Write 4x4 tiles to `images`."""
    whole = tiles.view(len(images), *_grid(images), 4, 4, -1).transpose(2, 3).flatten(3, 4).flatten(1, 2)
    images.copy_(whole[:, : images.shape[1], : images.shape[2]])


def _overlap(tiles: torch.Tensor, images: torch.Tensor) -> None:
    """Write 6x6 tiles to `images`, summed where they overlap."""
    rows, columns = _grid(images)
    tiles = tiles.view(len(images), rows, columns, 6, 6, -1).transpose(2, 3)
    total = tiles.new_zeros(len(images), rows + 1, 4, columns + 1, 4, images.shape[3])
    for down, band in enumerate(tiles.split(4, 2)):
        for across, part in enumerate(band.split(4, 4)):
            total[:, down : down + rows, : part.shape[2], across : across + columns, : part.shape[4]].add_(part)
    images.copy_(total.flatten(3, 4).flatten(1, 2)[:, 1 : images.shape[1] + 1, 1 : images.shape[2] + 1])


class Convolution(torch.autograd.Function):
    """The backward pass transforms the inputs again. Kept from the forward pass, they would double its memory."""

    @staticmethod
    def forward(context: Any, pixels: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(pixels, weight)
        kernels = _to_points(_KERNEL, weight.flatten(2).mT)
        result = torch.empty(len(pixels), len(weight), *pixels.shape[2:], memory_format=torch.channels_last)
        for images, out in _chunks(pixels, result):
            _join(_from_points(_OUTPUT, torch.bmm(_to_points(_INPUT, _cut(images, 1)), kernels.mT)), out)
        return result

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        pixels, weight = context.saved_tensors
        kernels = _to_points(_KERNEL, weight.flatten(2).mT)
        by_pixel, by_kernel = torch.empty_like(pixels), kernels.new_empty(kernels.shape)
        for number, (images, by_result, out) in enumerate(_chunks(pixels, upstream, by_pixel)):
            by_product = _to_points(_OUTPUT.T, _cut(by_result, 0))
            _overlap(_from_points(_INPUT.T, torch.bmm(by_product, kernels)), out)
            by_kernel.baddbmm_(by_product.mT, _to_points(_INPUT, _cut(images, 1)), beta=min(number, 1))
        return by_pixel, _from_points(_KERNEL.T, by_kernel).mT.unflatten(2, (3, 3))


def suits_this_cpu() -> bool:
    """The gain is measured with AVX2 only. Wider vectors would help the direct convolution more than the transforms."""
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


class WinogradConv(nn.Conv2d):
    """A Conv2d that takes the short cut where it pays: in fp32 on a CPU. Compiled and exported graphs never do."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if torch.compiler.is_compiling() or not self._pays(x):
            return super().forward(x)
        result = Convolution.apply(x, self.weight)
        return result if self.bias is None else result + self.bias[:, None, None]

    def _pays(self, x: torch.Tensor) -> bool:
        if not x.is_cpu or x.dtype != torch.float32 or torch.is_autocast_enabled("cpu") or not suits_this_cpu():
            return False
        rows, columns = _grid(x.movedim(1, 3))
        return (
            (self.kernel_size, self.groups, self.padding_mode) == ((3, 3), 1, "zeros")
            and self.stride == self.padding == self.dilation == (1, 1)
            and min(self.in_channels, self.out_channels) >= LEAST_CHANNELS
            and x.numel() >= LEAST_VALUES
            and x.shape[2] * x.shape[3] >= LEAST_FILL * 16 * rows * columns
        )
