"""Small operations on square maps. Coordinates run from -1 to 1 across a picture."""

import torch
import torch.nn.functional as F
from torch import Tensor


def axis(cells: int, like: Tensor) -> Tensor:
    """The centres of `cells` equal cells."""
    return (torch.arange(cells, device=like.device) + 0.5) * (2 / cells) - 1


def lattice(side: int, like: Tensor) -> Tensor:
    """[side, side, 2]: each pixel's x and y."""
    places = axis(side, like)
    return torch.stack([places.expand(side, -1), places[:, None].expand(-1, side)], 2)


def unit(values: Tensor, floor: float = 1e-3) -> Tensor:
    """A row of length 1 for each clip. The floor keeps rounding noise from being scaled up into a direction."""
    values = values.flatten(1)
    return values / (values.square().sum(1, keepdim=True) + floor**2).sqrt()


def shares(weights: Tensor) -> Tensor:
    """Weights [B, ., .], scaled to a sum of 1 for each clip."""
    return weights / weights.sum((1, 2), keepdim=True)


def moments(weights: Tensor) -> tuple[Tensor, Tensor]:
    """The centre and the spread [B, 2], x first, of positive weights [B, N, N]."""
    weights, places = shares(weights), axis(weights.shape[1], weights)
    margins = torch.stack([weights.sum(1), weights.sum(2)], 1)
    centre = (margins * places).sum(2)
    return centre, (margins * (places - centre[..., None]).square()).sum(2).sqrt()


def blur(images: Tensor, sigma: float) -> Tensor:
    """A Gaussian blur as two matrix products, which on a CPU are faster than a convolution."""
    places = torch.arange(images.shape[-1], device=images.device)
    kernel = (-((places[:, None] - places) / sigma).square().clamp_max(50) / 2).exp()
    kernel = kernel * (kernel > 1e-4)
    kernel = kernel / kernel.sum(1, keepdim=True)
    return kernel @ images @ kernel.T


def cut(images: Tensor, box: Tensor, side: int) -> Tensor:
    """The part of each clip's images [B, C, H, W] in its box: the centre's x and y, and the half sides."""
    grid = box[:, None, None, :2] + box[:, None, None, 2:] * lattice(side, box)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)
