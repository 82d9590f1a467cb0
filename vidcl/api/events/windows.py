"""Cutting video into the windows that a model judges. All times here are ticks, which count samples.

Video falls into stretches that are blank, still or moving, and a cut begins a new one. No window crosses from one
stretch to the next, so events begin and end where the picture does.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby
from operator import itemgetter

from vidcl.api.events.changes import Look, looks
from vidcl.api.events.settings import STEPS_A_WINDOW
from vidcl.data.decoding.playing import Sample

# A still picture is judged again after so many windows' time, in case of a change too small to notice.
REFRESH_WINDOWS = 15


class Kind(Enum):
    NOTHING = auto()  # blank, or too short to judge
    STILL = auto()
    MOVING = auto()
    BREAK = auto()  # the video that follows does not continue this


@dataclass(frozen=True)
class Window:
    """A still or moving window without samples goes on from the one before, and shares its verdict."""

    start: int
    end: int
    kind: Kind
    samples: Sequence[Sample] = ()


def windows(samples: Iterable[Sample | None], length: int, shortest: int) -> Iterator[Window]:
    """Windows of up to `length` ticks, in the order of their starts. None among the samples is a break.

    A stretch of fewer than `shortest` ticks is not judged.
    """
    for offset, run in groupby(enumerate(samples), lambda pair: pair[1] and pair[1].tick - pair[0]):
        if offset is None:
            continue
        end = 0
        marked = _in_stretches(looks(sample for _, sample in run if sample), pause=length // 2)
        for (_, kind), stretch in groupby(marked, itemgetter(0, 1)):
            for window in _cover((sample for *_, sample in stretch), kind, length, shortest):
                end = window.end
                yield window
        yield Window(end, end, Kind.BREAK)


def _in_stretches(seen: Iterable[Look], pause: int) -> Iterator[tuple[int, Kind, Sample]]:
    """Each sample with the number of its shot, and its kind. Only a rest of `pause` ticks or more is still."""
    shot, rested = 0, 0
    undecided: list[Sample] = []

    def decide(kind: Kind) -> Iterator[tuple[int, Kind, Sample]]:
        yield from ((shot, kind, sample) for sample in undecided)
        undecided.clear()

    for look in seen:
        if look.blank or look.moved or look.cut:
            yield from decide(Kind.MOVING)
            rested = 0
        shot += look.cut
        undecided.append(look.sample)
        if look.blank:
            yield from decide(Kind.NOTHING)
        elif look.moved and not look.cut:
            yield from decide(Kind.MOVING)
        elif (rested := rested + 1) >= pause:
            yield from decide(Kind.STILL)
    yield from decide(Kind.MOVING)


def _cover(stretch: Iterable[Sample], kind: Kind, length: int, shortest: int) -> Iterator[Window]:
    """Moving windows overlap. A still stretch has one with samples now and then, and a blank one has none."""
    step = length // STEPS_A_WINDOW
    stride = step if kind is Kind.MOVING else REFRESH_WINDOWS * length
    recent: deque[Sample] = deque(maxlen=length)
    covered = judged = -1  # where the latest window ends, and the latest with samples

    def fresh() -> Window:
        start = recent[0].tick
        if kind is Kind.NOTHING or len(recent) < shortest:
            return Window(start, end, Kind.NOTHING)
        return Window(start, end, kind, tuple(recent))

    for sample in stretch:
        recent.append(sample)
        end = sample.tick + 1
        if len(recent) < length:
            continue
        # A live source that has run on gets as few windows as will cover it, or fewer if its packets are dropped.
        if judged < 0 or end - judged >= (max(stride, length) if sample.late else stride):
            yield fresh() if kind is Kind.MOVING or judged < 0 else Window(covered, end, kind, fresh().samples)
            covered = judged = end
        elif kind is not Kind.MOVING and end - covered >= step:
            yield Window(covered, end, kind)
            covered = end
    if judged < 0 or (kind is Kind.MOVING and end - covered > step // 2):
        yield fresh()
    elif end > covered:
        yield Window(covered, end, kind)
