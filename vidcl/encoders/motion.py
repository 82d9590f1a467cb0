"""Cheap motion cues from small grey frames [B, T, H, W]. They have no weights."""

import torch
import torch.nn.functional as F

SIDE = 56
SCALES = (14, 28, SIDE)  # coarse scales follow fast motion
GRID = 4
STATISTICS = 9 * len(SCALES)
LAYOUT = 4 * GRID**2


def small_grey(frames: torch.Tensor) -> torch.Tensor:
    """uint8 [N, H, W, 3] to [N, SIDE, SIDE], in 0 to 1."""
    step = max(frames.shape[1] // SIDE, 1)
    side = frames.shape[1] // step
    # Sums over rows, then columns: pooling three interleaved channels is several times slower.
    rows = frames[:, : side * step, : side * step].float().reshape(-1, side, step, side * step * 3).mean(2)
    planes = F.avg_pool2d(rows.unflatten(2, (-1, 3)).permute(0, 3, 1, 2), (1, step))
    grey = (0.299 * planes[:, :1] + 0.587 * planes[:, 1:2] + 0.114 * planes[:, 2:]) / 255
    return F.interpolate(grey, (SIDE, SIDE), mode="bilinear")[:, 0]


def optical_flow(grey: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Lucas-Kanade: the pixels moved right and down from each frame to the next."""
    grey = F.avg_pool2d(grey, 3, 1, 1, count_include_pad=False)
    middle = F.pad((grey[:, 1:] + grey[:, :-1]) / 2, (1, 1, 1, 1), mode="replicate")
    x = (middle[..., 1:-1, 2:] - middle[..., 1:-1, :-2]) / 2
    y = (middle[..., 2:, 1:-1] - middle[..., :-2, 1:-1]) / 2
    t = grey[:, 1:] - grey[:, :-1]
    products = torch.cat([x * x, y * y, x * y, x * t, y * t], 1).contiguous(memory_format=torch.channels_last)
    xx, yy, xy, xt, yt = F.avg_pool2d(products, 5, 1, 2).chunk(5, 1)
    xx, yy = xx + 1e-4, yy + 1e-4  # flat regions get no flow
    determinant = xx * yy - xy * xy
    return ((xy * yt - yy * xt) / determinant).clamp(-2, 2), ((xy * xt - xx * yt) / determinant).clamp(-2, 2)


def describe_motion(grey: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """How things move (direction, rhythm and amount, at each scale), and where in the picture they do."""
    statistics, layout = [], grey
    for scale in SCALES:
        right, down = optical_flow(F.avg_pool2d(grey, SIDE // scale))
        directed = torch.stack([right, -right, down, -down], 2).relu()
        over_time = directed.mean((3, 4))
        amount = over_time.mean(1).sum(1, keepdim=True) + 1e-3
        velocity = (over_time[..., ::2] - over_time[..., 1::2]) / amount[:, None]
        change = (velocity[:, 1:] - velocity[:, :-1]).abs().mean(1)
        statistics += [2 * over_time.mean(1) / amount, velocity.std(1), change, 0.2 * amount.log()]
        if scale == SCALES[1]:
            layout = F.avg_pool2d(directed.mean(1), scale // GRID).flatten(1) / amount
    return torch.cat(statistics, 1), layout


def activity(grey: torch.Tensor, parts: int, height: int, width: int) -> torch.Tensor:
    """[B, parts, height * width]: each patch's share of the change during each part of the clip."""
    change = (grey[:, 1:] - grey[:, :-1]).abs()
    change = torch.cat([change, change[:, -1:]], 1).unflatten(1, (parts, -1)).mean(2)
    change = F.interpolate(F.avg_pool2d(change, 4), (height, width), mode="bilinear").flatten(2) + 4e-6
    return change / change.sum(2, keepdim=True)
