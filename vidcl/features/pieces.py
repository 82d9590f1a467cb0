"""Arithmetic on many rows of features, a piece at a time, so that rows kept in 16 bits are never converted at once."""

import torch
from torch import Tensor

from vidcl.hardware import cpu_suits_onednn

ROWS = 512  # converted, a piece of the default recipe's features takes 10 MB
LEAST_FOR_ONEDNN = 10**8  # multiplications. A smaller product does not repay the making of a kernel.


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T`. On AMD's processors oneDNN computes it in half the time that `@` takes."""
    if left.dtype == torch.float32 and left.numel() * len(right) >= LEAST_FOR_ONEDNN and cpu_suits_onednn():
        # It has no fast kernel for strided operands.
        return torch.ops.mkldnn._linear_pointwise(left.contiguous(), right.contiguous(), None, "none", [], "")
    return left @ right.T


def mean_and_variance(features: Tensor) -> tuple[Tensor, Tensor]:
    """Of each column, in at least 32 bits."""
    # The first piece's mean is near enough to the true one that the squares lose nothing to rounding.
    rough = features[:ROWS].mean(0, dtype=torch.promote_types(features.dtype, torch.float32))
    sums, squares = torch.zeros_like(rough), torch.zeros_like(rough)
    for piece in features.split(ROWS):
        offsets = piece.to(rough.dtype, copy=True).sub_(rough)
        sums += offsets.sum(0)
        squares += offsets.square_().sum(0)
    shift = sums / len(features)
    return rough + shift, (squares / len(features) - shift.square()).clamp_min(0)
