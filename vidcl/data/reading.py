"""Reading one clip straight from a file."""

from pathlib import Path

import numpy as np
import torch

from vidcl.data.decoding.jobs import read_frames
from vidcl.data.decoding.timeline import Request, choose
from vidcl.data.manifest import Span
from vidcl.data.sampling import centre_frames
from vidcl.errors import InputError


def read_clip(path: str | Path, num_frames: int = 8, *, start: float = 0.0, end: float | None = None) -> torch.Tensor:
    """The centre frame of each of `num_frames` equally long segments, as a player shows it: uint8 [T, 3, H, W].

    `path` is a video, an image or a folder of frames. `start` and `end` are seconds. A clip that is
    shorter than `num_frames` repeats frames.
    """
    if num_frames < 1 or start < 0 or (end is not None and end <= start):
        raise InputError("read_clip needs num_frames >= 1 and 0 <= start < end.")
    request = Request([Span(start, end)], num_frames, short_side=None)
    try:
        kept, timeline = read_frames(Path(path), request, lambda pixels: pixels)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from error
    (numbers,) = choose(timeline, request)
    if not len(numbers):
        raise InputError(f"{path} ends before {start:g} s.")
    frames = np.stack([kept[number] for number in numbers[centre_frames(len(numbers), num_frames)]])
    return torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous()
