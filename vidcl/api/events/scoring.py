"""Scoring events against labelled segments, by the overlap of their times."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

USUAL_IOU = 0.5
IOUS = (0.3, 0.4, 0.5, 0.6, 0.7)


class Segment(NamedTuple):
    video: str
    label: str
    start: float
    end: float
    score: float = 1.0


def overlap(first: Segment, second: Segment) -> float:
    """The seconds that they share."""
    return max(min(first.end, second.end) - max(first.start, second.start), 0.0)


def iou(first: Segment, second: Segment) -> float:
    shared = overlap(first, second)
    return shared / (first.end - first.start + second.end - second.start - shared) if shared else 0.0


def hits(found: Sequence[Segment], truth: Sequence[Segment], least_iou: float) -> np.ndarray:
    """For each event, best score first, whether it claims a segment of its video and class that none has before it."""
    free: dict[tuple[str, str], list[Segment]] = {}
    for segment in truth:
        free.setdefault((segment.video, segment.label), []).append(segment)
    claims = np.zeros(len(found), bool)
    for place, event in enumerate(sorted(found, key=lambda event: -event.score)):
        rivals = free.get((event.video, event.label), [])
        overlaps = [iou(event, segment) for segment in rivals]
        if overlaps and max(overlaps) >= least_iou - 1e-9:
            claims[place] = True
            del rivals[int(np.argmax(overlaps))]
    return claims


def f1(claims: np.ndarray, segments: int) -> float:
    return 2 * int(claims.sum()) / (len(claims) + segments)


def average_precision(claims: np.ndarray, segments: int) -> float:
    """The area under the curve of precision against recall, with each precision raised to the best that follows."""
    precision = claims.cumsum() / np.arange(1, len(claims) + 1)
    return float(np.maximum.accumulate(precision[::-1])[::-1][claims].sum() / segments)


def of_class(segments: Sequence[Segment], label: str) -> list[Segment]:
    return [segment for segment in segments if segment.label == label]


def mean_average_precision(found: Sequence[Segment], truth: Sequence[Segment], least_iou: float) -> float:
    """The mean over the classes that have segments."""
    by_class = ((of_class(found, label), of_class(truth, label)) for label in {segment.label for segment in truth})
    return fmean(average_precision(hits(events, own, least_iou), len(own)) for events, own in by_class)
