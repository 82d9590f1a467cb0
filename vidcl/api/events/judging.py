"""A model's verdict on each window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from vidcl.api.events.background import is_background
from vidcl.api.events.encoding import WindowEncoder
from vidcl.api.events.windows import Kind, Window
from vidcl.engine.state import State

# Doubt about an unknown window fades over this share of the way from the usual energy to the 5% threshold.
SOFTNESS = 0.25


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
        # Otherwise some class would be seen in every empty room.
        self.can_reject = self._threshold is not None or not self._reported.all()
        self._encoder = WindowEncoder(state)

    def verdicts(self, windows: Iterable[Window]) -> Iterator[Verdict]:
        scores = nothing = np.zeros(len(self._reported))
        for window in windows:
            if not (window.kind is Kind.MOVING or (window.kind is Kind.STILL and self.can_reject)):
                scores = nothing
            elif window.samples:
                scores = self._scores(self._encoder.features(window.samples))
            yield Verdict(window.start, window.end, scores, window.kind is Kind.BREAK)

    def _scores(self, features: torch.Tensor) -> np.ndarray:
        calibration = self._calibration
        evidence = self._state.evidence_of(features, with_distances=calibration.distance_slope > 0)
        scores = calibration.probabilities(evidence.scores)[0].double()
        if self._threshold is not None:
            spread = calibration.thresholds.get("0.05", 0.0) - calibration.thresholds.get("0.5", 0.0)
            scores *= torch.sigmoid((self._threshold - calibration.energy(evidence)) / max(SOFTNESS * spread, 1e-6))
        return scores.numpy() * self._reported
