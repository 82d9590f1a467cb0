"""From verdicts on overlapping windows to runs of one class. All times here are ticks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vidcl.api.events.judging import Verdict


@dataclass
class Run:
    label: int
    start: int
    end: int
    voted: int = 0  # the ticks that its class won, which leaves out the gaps that it bridges
    total: float = 0.0  # of their scores

    @property
    def score(self) -> float:
        return self.total / self.voted


class Smoother:
    """Each moment gets the mean scores of the windows that cover it. A run bridges `gap` ticks of anything else.

    A moment belongs to its best class if all classes together pass `least`, so doubt between two loses no event.
    """

    def __init__(self, least: float, gap: int) -> None:
        self._least, self._gap = least, gap
        self._covering: list[Verdict] = []
        self._settled = 0
        self._open: list[Run] = []  # in order of time

    def add(self, verdict: Verdict) -> Iterator[Run]:
        """The runs that no verdict from this one on can change."""
        yield from self._settle(verdict.start)
        self._covering.append(verdict)
        if verdict.breaks:
            yield from self.finish()

    def finish(self) -> Iterator[Run]:
        yield from self._settle(max((verdict.end for verdict in self._covering), default=0))
        while self._open:
            yield self._open.pop(0)

    def cut_off(self, longest: float) -> Iterator[Run]:
        """End a run that has grown so long. What follows of it is a new one."""
        if self._open and self._open[0].end - self._open[0].start >= longest:
            yield self._open.pop(0)

    def _settle(self, until: int) -> Iterator[Run]:
        while self._settled < until:
            start = self._settled
            self._covering = [verdict for verdict in self._covering if verdict.end > start]
            self._settled = min([until, *(verdict.end for verdict in self._covering)])
            if self._covering:
                self._vote(np.mean([verdict.scores for verdict in self._covering], 0), start, self._settled)
            while self._open and self._open[0].end + self._gap < self._settled:
                yield self._open.pop(0)

    def _vote(self, scores: np.ndarray, start: int, end: int) -> None:
        label = int(scores.argmax())
        if scores.sum() <= self._least:
            return
        labels = [run.label for run in self._open]
        if label in labels:
            del self._open[labels.index(label) + 1 :]  # those were flickers within it
        else:
            self._open.append(Run(label, start, end))
        run = self._open[-1]
        run.end, run.voted, run.total = end, run.voted + end - start, run.total + float(scores[label]) * (end - start)
