"""Choosing frames by the time at which they are shown."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from vidcl.data.decoding.geometry import MAX_CLIP_FRAMES
from vidcl.data.manifest import Span
from vidcl.data.sampling import spread_frames
from vidcl.errors import InputError

_TICK = 1e-6
_LONE_FRAME_SECONDS = 0.04
_LEAST_HOLD_SECONDS = 0.1
_MOST_REORDERED_FRAMES = 32
_LONGEST_PAUSE_SECONDS = 10.0  # FFmpeg's own line between a pause and a jump of the clock
# Rounded time stamps and a few dropped frames do not make a frame rate variable.
_STEADY_WITHIN_FRAMES, _STEADY_WITHIN_SHARE = 2, 0.03


@dataclass(frozen=True)
class Request:
    """What to read from one file."""

    spans: Sequence[Span]
    frames: int | None  # at most this many a span
    short_side: int | None
    heartbeat: Callable[[], None] = lambda: None  # called now and then while reading makes progress


@dataclass(frozen=True)
class Timeline:
    """When each frame is shown, in seconds from the first."""

    times: np.ndarray
    end: float  # when the last frame leaves the screen
    listed_end: float = 0.0  # the end by the file's packets, of which the last may yield no frame

    @classmethod
    def of(cls, times: np.ndarray, last_seconds: float = 0.0) -> "Timeline":
        """`last_seconds` is how long the file says that its last frame lasts.

        Files often get that slightly wrong, so it counts only where the frame is plainly held.
        """
        times = times - times[0]
        stated, usual = float(times[-1] + last_seconds), duration(times)
        return cls(times, stated if stated > usual + _LEAST_HOLD_SECONDS else usual)

    @property
    def duration(self) -> float:
        return max(self.end, self.listed_end)


def duration(times: np.ndarray) -> float:
    """`times` counts from the first frame. The last frame is taken to last as long as a typical one."""
    return float(times[-1] + (np.median(np.diff(times)) if len(times) > 1 else _LONE_FRAME_SECONDS))


def without_jumps(times: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Times in file order, moved so that each part follows the last where the clock restarts or jumps."""
    steps = np.diff(times)
    # Frames are stored somewhat out of order, but a key frame is never shown before one that precedes it.
    reordering = _MOST_REORDERED_FRAMES * np.median(np.abs(steps)) if len(steps) else 0
    restarts = (steps < -reordering) | ((steps < 0) & keys[1:])
    jumps = np.flatnonzero(restarts | (steps > max(reordering, _LONGEST_PAUSE_SECONDS)))
    parts, start = [], 0.0
    for part in np.split(times, jumps + 1):
        parts.append(start + part - part.min())
        start += duration(np.sort(part) - part.min())
    return np.concatenate(parts)


class Clock:
    """Seconds from the first frame, for frames that come one at a time in the order in which they are shown."""

    def __init__(self, frame_seconds: float, may_jump: bool, start: float = 0.0) -> None:
        self._may_jump, self._now = may_jump, start
        self._steps = deque([frame_seconds], maxlen=15)
        self._stamp: float | None = None
        self._started = False

    @property
    def end(self) -> float:
        """When the latest frame will leave the screen, if it lasts as long as a typical one."""
        return self._now + median(self._steps)

    def __call__(self, stamp: float | None, key: bool) -> float:
        if stamp is None or self._stamp is None:
            self._now = self.end if self._started else self._now
        else:
            step, typical = stamp - self._stamp, median(self._steps)
            reordering = _MOST_REORDERED_FRAMES * typical
            jumps = step < (0 if key else -reordering) or step > max(reordering, _LONGEST_PAUSE_SECONDS)
            if step > 0:
                self._steps.append(step)
            if jumps and self._may_jump:
                self._now += typical
            elif step > 0:
                self._now += step
            else:  # AVI gives frames the stamps of their neighbours, and time must not run back
                return self._now
        self._stamp, self._started = stamp, True
        return self._now


def actual_span(timeline: Timeline, span: Span) -> Span:
    if span.maybe_cut and span.end is not None and timeline.end <= span.end - span.start + 1:
        return Span()
    return span


def choose(timeline: Timeline, request: Request) -> list[np.ndarray]:
    """Frame numbers for each span, evenly spaced in time; none for a span that starts after the video's end."""
    frame_seconds = float(np.quantile(np.diff(timeline.times, append=timeline.end), 0.5, method="lower"))
    chosen = [_choose_in(timeline, actual_span(timeline, s), request.frames, frame_seconds) for s in request.spans]
    if (most := max(map(len, chosen), default=0)) > MAX_CLIP_FRAMES:
        raise InputError(f"{most} frames are past the limit of {MAX_CLIP_FRAMES} a stored clip")
    return chosen


def _choose_in(timeline: Timeline, span: Span, limit: int | None, frame_seconds: float) -> np.ndarray:
    times, end = timeline.times, np.inf if span.end is None else span.end
    first, last = np.searchsorted(times, [span.start - _TICK, end - _TICK])
    if first == last:  # no frame starts within the span: take the one on screen
        return np.array([max(first - 1, 0)] if span.start < timeline.duration else [], np.int64)
    starts, length = times[first:last] - span.start, min(end, timeline.end) - span.start
    if not limit or _is_steady(starts, length, frame_seconds):
        return first + spread_frames(last - first, limit)
    moments = span.start + length * (np.arange(limit) + 0.5) / limit
    return np.searchsorted(times, moments + _TICK, "right") - 1


def _is_steady(starts: np.ndarray, length: float, frame_seconds: float) -> bool:
    """Whether counting frames is as good as timing them. Counting never takes a frame twice."""
    drift = np.abs(starts - np.linspace(0, length, len(starts), endpoint=False)).max()
    return bool(drift <= max(_STEADY_WITHIN_FRAMES * frame_seconds, _STEADY_WITHIN_SHARE * length))
