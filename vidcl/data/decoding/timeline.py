"""Choosing frames by the time at which they are shown."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from vidcl.data.decoding.geometry import MAX_CLIP_FRAMES
from vidcl.data.manifest import Span
from vidcl.data.sampling import spread_frames
from vidcl.errors import InputError

_TICK = 1e-6


@dataclass(frozen=True)
class Request:
    """What to read from one file."""

    spans: Sequence[Span]
    frames: int | None  # at most this many a span
    short_side: int | None
    heartbeat: Callable[[], None] = lambda: None  # called now and then while reading makes progress


def duration(times: np.ndarray) -> float:
    """`times` counts from the first frame. The last frame lasts as long as a typical one."""
    return float(times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 0.04))


def actual_span(times: np.ndarray, span: Span) -> Span:
    if span.maybe_cut and span.end is not None and duration(times) <= span.end - span.start + 1:
        return Span()
    return span


def choose(times: np.ndarray, request: Request) -> list[np.ndarray]:
    """Frame numbers for each span; none for a span that starts after the video's end."""
    chosen = []
    for given in request.spans:
        start, end, _ = actual_span(times, given)
        first, last = np.searchsorted(times, [start - _TICK, np.inf if end is None else end - _TICK])
        if first == last and start < duration(times):
            first -= 1  # no frame starts within the span: take the one on screen
        numbers = max(first, 0) + spread_frames(last - first, request.frames) if last > first else []
        if len(numbers) > MAX_CLIP_FRAMES:
            raise InputError(f"{len(numbers)} frames are past the limit of {MAX_CLIP_FRAMES} a stored clip")
        chosen.append(np.asarray(numbers, np.int64))
    return chosen
