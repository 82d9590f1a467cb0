"""Describing optical flow in the subject's own coordinates, so that where it stands and its size do not matter."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.encoders.subject.flow import GRID, SIDE
from vidcl.encoders.subject.geometry import axis, moments, unit

WAVES = 256  # random frequencies in a summary of paths
WIDTHS = {"edges": 576, "strokes": 384, "outline": 192, "paths": 2 * WAVES, "placed paths": 2 * WAVES}


def _gradients(images: Tensor) -> tuple[Tensor, Tensor]:
    x, y = images[..., 2:] - images[..., :-2], images[..., 2:, :] - images[..., :-2, :]
    return F.pad(x, (1, 1)), F.pad(y, (0, 0, 1, 1))


def _directions(x: Tensor, y: Tensor, bins: int) -> Tensor:
    """Share each vector's length among directions, right first and then clockwise: [B, T, bins, H, W]."""
    length = (x.square() + y.square()).clamp_min(1e-12).sqrt()  # ONNX's optimiser would drop so small an addend
    x, y = x / length, y / length
    along = [x * math.cos(2 * math.pi * k / bins) + y * math.sin(2 * math.pi * k / bins) for k in range(bins)]
    return torch.stack(along, 2).relu() ** (bins // 2) * length[:, :, None]


def _orientations(grey: Tensor) -> Tensor:
    """The strength of the picture's edges in four orientations: [B, T, 4, GRID, GRID]."""
    x, y = _gradients(grey)
    strengths = torch.stack([x, (x + y) * 0.5**0.5, y, (y - x) * 0.5**0.5], 2).square().square()
    strengths = strengths / ((x.square() + y.square()).clamp_min(1e-8) ** 1.5)[:, :, None]
    return F.avg_pool2d(strengths.flatten(0, 1), SIDE // GRID).unflatten(0, (-1, grey.shape[1]))


def _layout(maps: Tensor, places: Tensor, phases: int, mirrored: list[int]) -> Tensor:
    """Pool maps [B, T, C, GRID, GRID] over 4 x 4 cells about the subject, and over phases of the clip.

    `mirrored` gives the channel that each one becomes in a mirror. Left and right are folded together, so that
    either hand may do a thing. Their difference is kept at a lower weight, for classes that differ only in side.
    """
    cells = torch.arange(4, device=maps.device)[:, None] - 1.5
    columns, rows = (-(places[:, :, None] - cells).square() / 0.72).softmax(2).unbind(1)
    time = (-((axis(maps.shape[1], maps) - axis(phases, maps)[:, None]) * phases / 2).square() / 0.72).softmax(0)
    pooled = (time @ maps.flatten(2)).view(-1, phases * maps.shape[2], GRID, GRID)
    pooled = (rows[:, None] @ pooled @ columns[:, None].mT).sqrt().unflatten(1, (phases, -1))
    left, right = pooled[..., :2], pooled[:, :, mirrored][..., 2:].flip(4)
    return unit(torch.cat([left + right, (left - right).abs(), 0.6 * (left - right)], 1), floor=1.0)


class _Paths(nn.Module):
    """The distribution of the four-step paths that points of the subject take, and of their mirror images.

    Random Fourier features summarise it, which act as a soft histogram of many dimensions. The arguments say how
    finely it tells steps, places and times apart, and how far it ignores speed.
    """

    waves: Tensor

    def __init__(self, step: float, place: float, time: float, speed_blindness: float) -> None:
        super().__init__()
        self.speed_blindness = speed_blindness
        waves = torch.randn(11, WAVES, generator=torch.Generator().manual_seed(0))
        # Four steps to the right and x, which a mirror negates; then four steps down, y and the time.
        scales = torch.tensor([step] * 4 + [0.6 * place] + [step] * 4 + [place, time])
        self.register_buffer("waves", waves * scales[:, None])

    def forward(self, flow: Tensor, weights: Tensor, places: Tensor) -> Tensor:
        span = flow.shape[1] - 3  # a path starts at every other frame
        steps = torch.stack([flow[:, k : k + span : 2] for k in range(4)], -1) / 2  # [B, T, 2, H, W, 4]
        speed = steps.square().sum((2, 5)).sqrt()
        right, down = (steps / ((speed + 0.05) ** self.speed_blindness)[:, :, None, ..., None]).unbind(2)
        x, y = places[:, 0, None, None, :].expand_as(speed), places[:, 1, None, :, None].expand_as(speed)
        time = axis(span // 2, flow)[:, None, None].expand_as(speed)
        odd = torch.cat([right, x[..., None]], 4).flatten(1, 3) @ self.waves[:5]
        even = torch.cat([down, y[..., None], time[..., None]], 4).flatten(1, 3) @ self.waves[5:]
        weights = (speed * weights[:, 2 : 2 + span : 2]).flatten(1)[:, None]
        weights, folded = weights / (weights.sum(2, keepdim=True) + 0.1), odd.cos()
        return torch.cat([weights @ (folded * even.cos()), weights @ (folded * even.sin())], 2)[:, 0] / WAVES**0.5


class Movement(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.paths = _Paths(step=2, place=0, time=0, speed_blindness=0.9)
        self.placed_paths = _Paths(step=1.5, place=1.4, time=1, speed_blindness=0.5)

    def forward(self, grey: Tensor, flow: Tensor, body: Tensor, acting: Tensor) -> dict[str, Tensor]:
        """`body` and `acting` [B, K, N, N] mark the subject, and the parts of it that change, in the key frames."""
        size = flow.shape[1], GRID, GRID
        body, acting = (F.interpolate(mask[:, None], size, mode="trilinear")[:, 0] for mask in (body, acting))
        centre, spread = moments(body.mean(1) + 1e-3)
        places = (axis(GRID, flow) - centre[..., None]) / (spread[..., None] + 0.05)  # of the columns and the rows
        right, down = flow.unbind(2)
        # The edges of the flow stay the same when the camera pans.
        edges = torch.cat([_directions(*_gradients(right), 4), _directions(*_gradients(down), 4)], 2)
        return {
            "edges": _layout(edges * (body[:, :, None] + 0.1), places, 3, [0, 3, 2, 1, 6, 5, 4, 7]),
            "strokes": _layout(_directions(right, down, 8) * acting[:, :, None], places, 2, [4, 3, 2, 1, 0, 7, 6, 5]),
            "outline": _layout(_orientations(grey[:, 1::2]) * acting[:, ::2, None], places, 2, [0, 3, 2, 1]),
            "paths": self.paths(flow, body + 0.05, places),
            "placed paths": self.placed_paths(flow, body + 0.05, places),
        }
