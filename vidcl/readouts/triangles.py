"""Large symmetric matrices, kept as their lower half, which takes half the memory and half the multiplications.

The half is a list of strips. Each has the next few rows, up to the column at which those rows leave the diagonal.
"""

import torch
from torch import Tensor

from vidcl.features.pieces import product

STRIP = 384


def zero_strips(width: int, dtype: torch.dtype) -> list[Tensor]:
    ends = ((start, min(start + STRIP, width)) for start in range(0, width, STRIP))
    return [torch.zeros(end - start, end, dtype=dtype) for start, end in ends]


def _span(strip: Tensor) -> tuple[int, int]:
    """The rows of the whole matrix that a strip has."""
    return strip.shape[1] - len(strip), strip.shape[1]


def add_outer_products(strips: list[Tensor], columns: Tensor, weights: Tensor) -> None:
    """Add `columns @ diag(weights) @ columns.T`, in place."""
    for strip in strips:
        start, end = _span(strip)
        strip += product(columns[start:end] * weights, columns[:end])


class Cholesky:
    """The factor L of `diag(scales) @ matrix @ diag(scales) + penalty * I`.

    A strip of L is kept multiplied by the inverse of its diagonal block, so that each step of a solve is one product.
    """

    def __init__(self, strips: list[Tensor], scales: Tensor, penalty: float) -> None:
        self._steps: list[Tensor] = []
        for strip in strips:
            start, end = _span(strip)
            left, block = self.forward((strip * scales[:end]).mul_(scales[start:end, None])).split(
                [start, len(strip)], 1
            )
            identity = torch.eye(len(strip), dtype=strip.dtype)
            diagonal = torch.linalg.cholesky(block + penalty * identity - product(left, left))
            inverse = torch.linalg.solve_triangular(diagonal, identity, upper=False)
            self._steps.append(torch.cat([-inverse @ left, inverse], 1))

    def forward(self, rows: Tensor) -> Tensor:
        """Multiply each row by the inverse of L, in place."""
        for step in self._steps:
            start, end = _span(step)
            rows[:, start:end] = product(rows[:, :end], step)
        return rows

    def backward(self, rows: Tensor) -> Tensor:
        """Multiply each row by the inverse of L's transpose, in place."""
        for step in reversed(self._steps):
            start, end = _span(step)
            change = product(rows[:, start:end], step.T)
            rows[:, :start] += change[:, :start]
            rows[:, start:end] = change[:, start:]
        return rows
