"""A model's verdict on each window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from vidcl.api.events.background import is_background
from vidcl.api.events.encoding import WindowEncoder
from vidcl.api.events.stillness import may_be_still
from vidcl.api.events.windows import Kind, Window
from vidcl.engine.state import State
from vidcl.errors import InputError

# These two count in spreads of the energy: the way from that of a usual clip to the threshold for 5% false alarms.
SOFTNESS = 0.25  # doubt about an unknown window fades over so much
# A background class rejects better than the threshold does, which then need only stop what is very strange.
LENIENCE_WITH_BACKGROUND = 2.0


@dataclass(frozen=True)
class Verdict:
    start: int  # ticks
    end: int
    scores: np.ndarray  # for each class, how likely the window is to show it. They sum to 1 at most.
    breaks: bool = False  # the video that follows does not continue this


class Judge:
    def __init__(self, state: State) -> None:
        self._state, self._calibration = state, state.judgement.calibration
        self._threshold = self._calibration.threshold(state.config.false_alarms)
        self._reported = np.array([not is_background(name) for name in state.classes])
        self._has_background = not self._reported.all()
        # Otherwise some class would be seen in every empty room.
        self.can_reject = self._threshold is not None or self._has_background
        self._encoder = WindowEncoder(state)
        self._may_be_still = cache(partial(may_be_still, state))

    def verdicts(self, windows: Iterable[Window], at_once: int) -> Iterator[Verdict]:
        """Up to `at_once` windows are encoded together, which is faster, and holds the first of them back."""
        scores = nothing = np.zeros(len(self._reported))
        for batch in _batches(windows, at_once):
            fresh = [window.samples for window in batch if window.samples and self._is_judged(window)]
            rows = iter(self._scores(self._encoder.features(fresh)) if fresh else ())
            for window in batch:
                if not self._is_judged(window):
                    scores = nothing
                elif window.samples:
                    scores = next(rows)
                    if window.kind is Kind.STILL and not self._may_be_still(int(scores.argmax())):
                        scores = nothing  # the scene of an action, without the action
                yield Verdict(window.start, window.end, scores, window.kind is Kind.BREAK)

    def _is_judged(self, window: Window) -> bool:
        return window.kind is Kind.MOVING or (window.kind is Kind.STILL and self.can_reject)

    def _scores(self, features: torch.Tensor) -> np.ndarray:
        calibration = self._calibration
        evidence = self._state.evidence_of(features, with_distances=calibration.distance_slope > 0)
        scores = calibration.probabilities(evidence.scores).double()
        if self._threshold is not None:
            spread = calibration.thresholds.get("0.05", 0.0) - calibration.thresholds.get("0.5", 0.0)
            margin = (self._threshold - calibration.energy(evidence)) / max(spread, 1e-6)
            scores *= torch.sigmoid((margin + LENIENCE_WITH_BACKGROUND * self._has_background) / SOFTNESS)[:, None]
        return scores.numpy() * self._reported


def _batches(windows: Iterable[Window], size: int) -> Iterator[list[Window]]:
    batch: list[Window] = []
    try:
        for window in windows:
            batch.append(window)
            if len(batch) == size:
                yield batch
                batch = []
    except InputError:  # what came before the damage still counts
        yield batch
        raise
    yield batch
