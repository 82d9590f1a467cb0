"""Which frames of a clip to use (TSN's segment sampling, as vCLIMB has it)."""

import numpy as np


def centre_frames(available: int, count: int) -> np.ndarray:
    """The centre frame of each of `count` equal segments."""
    return (2 * np.arange(count) + 1) * available // (2 * count)


def spread_frames(available: int, limit: int | None) -> np.ndarray:
    """At most `limit` distinct, evenly spaced frames; all of them without a limit."""
    return centre_frames(available, min(limit or available, available))


def segment_frames(available: int, segments: int, draws: np.ndarray | None = None) -> np.ndarray:
    """One frame a segment: a random one given uniform `draws`, else the centre. Short clips repeat frames."""
    if available < segments:
        return np.arange(segments) * available // segments
    if draws is None:
        return centre_frames(available, segments)
    length = available // segments
    return np.arange(segments) * length + (draws * length).astype(np.int64)
