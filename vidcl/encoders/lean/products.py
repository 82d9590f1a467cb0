"""Linear layers on oneDNN's operators, which come with PyTorch. They take and give fp32, and may overwrite their input.

Between the products everything stays in fp32 and in place, which is where PyTorch's elementwise code is fastest.
They keep copies of their weights, since the originals may be mapped from a model's file.
"""

import torch
from torch import Tensor, nn

from vidcl.hardware import float_type, int8_product, pack_int8

Affine = tuple[Tensor, Tensor]  # a weight and a bias
STEPS = 254  # between a row's least and greatest input. The byte's last level is spare, as the zero is rounded too


class FloatProduct(nn.Module):
    """In fp32 too, oneDNN is up to twice as fast as the BLAS that `F.linear` calls."""

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("weight", weight.to(dtype, copy=True))
        self.register_buffer("bias", bias.to(dtype, copy=True))

    def forward(self, rows: Tensor) -> Tensor:
        rows = rows.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(rows, self.weight, self.bias, "none", [], "").float()


class Int8Product(nn.Module):
    """Each output's weights have a scale of their own, and so has each row of the input.

    A transformer's few huge tokens thus cost the others no precision, nothing needs calibrating, and a clip's result
    does not depend on the clips beside it.
    """

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.bias = bias.clone()
        self.scales = torch.maximum(weight.amax(1), -weight.amin(1)).clamp_min(1e-12) / 127
        levels = (weight / self.scales[:, None]).round_()
        self.packed, self.sums = pack_int8(levels.int().to(torch.int8)), levels.sum(1) * self.scales

    def forward(self, rows: Tensor) -> Tensor:
        lowest = rows.amin(-1, keepdim=True).clamp_max_(0)
        steps = rows.amax(-1, keepdim=True).clamp_min_(1e-12).sub_(lowest).div_(STEPS)
        zeros = lowest.div_(steps).neg_().round_()
        # By way of int32, since the direct cast is not vectorised. It truncates, so adding a half rounds.
        levels = rows.mul_(steps.reciprocal()).add_(zeros + 0.5).int().to(torch.uint8)
        products = int8_product(levels, self.packed, self.scales)
        return products.addcmul_(zeros, self.sums, value=-1).mul_(steps).add_(self.bias)


class PatchProduct(nn.Module):
    """A convolution whose stride is its size, as one product. For large patches that takes a third of the time."""

    def __init__(self, convolution: nn.Conv2d, dtype: torch.dtype) -> None:
        super().__init__()
        self.side, self.dtype = convolution.kernel_size[0], float_type(dtype)
        weight, bias = affine(convolution)
        self.product = FloatProduct(weight.flatten(1), bias, self.dtype)

    @property
    def weight(self) -> Tensor:
        """transformers looks at its type."""
        return self.product.weight

    def forward(self, images: Tensor) -> Tensor:
        patches = images.unfold(2, self.side, self.side).unfold(3, self.side, self.side).movedim(1, 3)
        with torch.autocast("cpu", enabled=False):
            return self.product(patches.to(self.dtype, memory_format=torch.contiguous_format).flatten(3)).movedim(3, 1)


def affine(layer: nn.Linear | nn.Conv2d, factor: Tensor | float | None = None) -> Affine:
    """The layer's weight and bias, with its outputs multiplied by `factor`."""
    weight = layer.weight.detach()
    bias = weight.new_zeros(len(weight)) if layer.bias is None else layer.bias.detach()
    return (weight, bias) if factor is None else (weight * torch.as_tensor(factor).view(-1, 1), bias * factor)


def product(weight: Tensor, bias: Tensor, dtype: torch.dtype) -> nn.Module:
    return Int8Product(weight, bias) if dtype == torch.int8 else FloatProduct(weight, bias, dtype)
