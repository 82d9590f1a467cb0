"""From labels that belong to objects or to single frames, to the stretches of a file that have one label."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vidcl.errors import InputError

MOST_SHARED = 0.2  # of a stretch. Where one action follows another, their tracks often overlap by a few frames.


class Stretch(NamedTuple):
    """Frames from `first` up to `stop`, which is not one of them, counted from 0. An image is frame 0."""

    label: str
    first: int = 0
    stop: int = 1


def _joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for stretch in sorted(stretches):
        if joined and joined[-1].label == stretch.label and stretch.first <= joined[-1].stop:
            joined[-1] = joined[-1]._replace(stop=max(joined[-1].stop, stretch.stop))
        elif stretch.stop > stretch.first:
            joined.append(stretch)
    return sorted(joined, key=lambda stretch: stretch.first)


def _shared_frames(stretches: list[Stretch]) -> list[int]:
    """For each stretch, how many of its frames lie in another too."""
    if len(stretches) < 2:
        return [0] * len(stretches)
    edges, places = np.unique([(s.first, s.stop) for s in stretches], return_inverse=True)
    firsts, stops = places.reshape(-1, 2).T
    in_view = np.cumsum(np.bincount(firsts, minlength=len(edges)) - np.bincount(stops, minlength=len(edges)))
    shared_before = np.cumsum([0, *np.diff(edges) * (in_view[:-1] > 1)])
    return (shared_before[stops] - shared_before[firsts]).tolist()


def with_one_label(export: Path, files: Iterable[Iterable[Stretch]], notes: Counter[str]) -> list[list[Stretch]]:
    """Each file's stretches, joined where they touch, without those in which another label is in view too."""
    kept, mixed = list[list[Stretch]](), 0
    for stretches in map(_joined, files):
        shared = zip(stretches, _shared_frames(stretches), strict=True)
        alone = [stretch for stretch, frames in shared if frames <= MOST_SHARED * (stretch.stop - stretch.first)]
        kept.append(alone)
        mixed += len(stretches) - len(alone)
    if mixed > sum(map(len, kept)):
        raise InputError(
            f"Most labels in {export} are in view together with others, so they seem to mark objects. vidcl learns "
            "one label for a whole picture: label clips or stretches of time, or cut each object out into a file."
        )
    notes["labels in view together with another, skipped"] += mixed
    return kept
