"""Cropping, resizing and flipping on the device. All frames of a clip share one draw."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F

from vidcl.config.schema import AugmentConfig
from vidcl.hardware import send

DRAWS = 3  # uniform numbers a clip: two place the crop, one decides the flip
PADDING = 4
SCALES = (1, 0.875, 0.75, 0.66)
_SIDE_PAIRS = [(w, h) for h in range(len(SCALES)) for w in range(len(SCALES)) if abs(w - h) <= 1]
_CORNERS = [(i, j) for i in (0, 2, 4) for j in (0, 2, 4)] + [(i, j) for i in (1, 3) for j in (1, 3)]


def crop_sides(height: int, width: int, size: int) -> list[int]:
    short = min(height, width)
    sides = [max(int(short * scale), 1) for scale in SCALES]
    return [size if abs(side - size) <= 2 and size <= short else side for side in sides]


def multiscale_box(height: int, width: int, size: int, draws: np.ndarray) -> tuple[int, int, int, int]:
    """TSN's crop, as (top, left, height, width)."""
    sides = crop_sides(height, width, size)
    w, h = (sides[side] for side in _SIDE_PAIRS[int(draws[0] * len(_SIDE_PAIRS))])
    i, j = _CORNERS[int(draws[1] * len(_CORNERS))]
    return j * ((height - h) // 4), i * ((width - w) // 4), h, w


def resize(frames: torch.Tensor, height: int, width: int, mode: str = "bilinear") -> torch.Tensor:
    """Antialiased resizing of uint8 [N, H, W, 3]."""
    exporting = torch.compiler.is_exporting()  # then the sizes are not known yet
    if not exporting and frames.shape[1:3] == (height, width):
        return frames
    planes = frames.permute(0, 3, 1, 2)
    if frames.device.type == "cpu" and not exporting:  # only PyTorch's CPU code has a uint8 kernel
        planes = F.interpolate(planes, (height, width), mode=mode, antialias=True)
    else:
        planes = F.interpolate(planes.float(), (height, width), mode=mode, antialias=True)
        planes = planes.round().clamp(0, 255).to(torch.uint8)
    return planes.permute(0, 2, 3, 1)


class Augmenter:
    def __init__(self, settings: AugmentConfig, size: int) -> None:
        self.crop, self.flip, self.size = settings.crop, settings.flip, size
        self.interpolation = settings.interpolation

    def __call__(self, clips: Sequence[torch.Tensor] | torch.Tensor, draws: np.ndarray | None) -> torch.Tensor:
        """The frames of all clips as uint8 [N, size, size, 3]: the test view if there are no draws.

        `clips` holds one [frames, H, W, 3] tensor a clip, or is one tensor when all have one shape.
        """
        if draws is not None and self.crop != "pad":
            return torch.cat([self._training_view(clip, draw) for clip, draw in zip(clips, draws, strict=True)])
        if isinstance(clips, torch.Tensor):
            frames = self.test_view(clips.flatten(0, 1))
        else:
            frames = torch.cat([self.test_view(clip) for clip in clips])
        if draws is None:
            return frames
        counts = clips.shape[1] if isinstance(clips, torch.Tensor) else [len(clip) for clip in clips]
        return self._shift_and_flip(frames, np.repeat(draws, counts, axis=0))

    def _flipped(self, draws: np.ndarray) -> np.ndarray:
        return (draws[..., 2] < 0.5) & self.flip

    def _training_view(self, frames: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        """Crops differ in size from clip to clip, so the frames of each clip are resized in one call."""
        if self.crop in ("multiscale", "centre"):
            top, left, height, width = multiscale_box(frames.shape[1], frames.shape[2], self.size, draws)
            frames = frames[:, top : top + height, left : left + width]
        frames = resize(frames, self.size, self.size, self.interpolation)
        return frames.flip(2) if self._flipped(draws) else frames

    def test_view(self, frames: torch.Tensor) -> torch.Tensor:
        height, width = self.test_size(frames.shape[1], frames.shape[2])
        top, left = (height - self.size) // 2, (width - self.size) // 2
        frames = resize(frames, height, width, self.interpolation)
        if torch.compiler.is_exporting():  # a slice would need proof that the resized frame is large enough
            span = torch.arange(self.size)
            return frames.index_select(1, span + top).index_select(2, span + left)
        return frames[:, top : top + self.size, left : left + self.size]

    def test_size(self, height: int, width: int) -> tuple[int, int]:
        """The size to which a frame is brought before its centre is cropped."""
        if self.crop == "whole":
            return self.size, self.size
        short = self.size * 256 // 224 if self.crop == "multiscale" else self.size
        least = cast(int, torch.sym_min(height, width))  # unlike min, it can be exported
        return height * short // least, width * short // least

    def _shift_and_flip(self, frames: torch.Tensor, draws: np.ndarray) -> torch.Tensor:
        """Pad with black, crop at random and flip, as one gather over the batch."""
        side, span = self.size + 2 * PADDING, np.arange(self.size)
        top, left = (draws[:, :2] * (2 * PADDING + 1)).astype(np.int64).T
        rows = (np.arange(len(frames)) * side + top)[:, None] + span
        columns = left[:, None] + np.where(self._flipped(draws)[:, None], span[::-1], span)
        places = send(rows * side, frames.device)[:, :, None] + send(columns, frames.device)[:, None, :]
        padded = F.pad(frames, (0, 0, PADDING, PADDING, PADDING, PADDING))
        return padded.reshape(-1, 3).index_select(0, places.flatten()).view(frames.shape)
