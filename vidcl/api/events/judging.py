"""A model's verdict on each window, with the work that overlapping windows have in common done once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from vidcl.api.events.background import is_background
from vidcl.api.events.windows import Kind, Window
from vidcl.data.augmentation import resize
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.playing import Sample
from vidcl.data.sampling import segment_frames, spread_frames
from vidcl.data.source import ClipList
from vidcl.engine.state import State
from vidcl.models.network import Batch

T = TypeVar("T")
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
        self._resized: dict[int, bytes] = {}  # by tick, of the latest window
        self._encoded: dict[int, torch.Tensor] = {}

    def verdicts(self, windows: Iterable[Window]) -> Iterator[Verdict]:
        scores = nothing = np.zeros(len(self._reported))
        for window in windows:
            if not (window.kind is Kind.MOVING or (window.kind is Kind.STILL and self.can_reject)):
                scores = nothing
            elif window.samples:
                scores = self._scores(self._features(window.samples))
            yield Verdict(window.start, window.end, scores, window.kind is Kind.BREAK)

    def _scores(self, features: torch.Tensor) -> np.ndarray:
        calibration = self._calibration
        evidence = self._state.evidence_of(features, with_distances=calibration.distance_slope > 0)
        scores = calibration.probabilities(evidence.scores)[0].double()
        if self._threshold is not None:
            spread = calibration.thresholds.get("0.05", 0.0) - calibration.thresholds.get("0.5", 0.0)
            scores *= torch.sigmoid((self._threshold - calibration.energy(evidence)) / max(SOFTNESS * spread, 1e-6))
        return scores.numpy() * self._reported

    @torch.no_grad()
    def _features(self, samples: Sequence[Sample]) -> torch.Tensor:
        """[1, D], as `predict` would have them for a clip of these frames."""
        state, segments = self._state, self._state.config.model.segments
        shown = [samples[number] for number in spread_frames(len(samples), segments)]
        height, width = state.fixtures.feed.loader.augmenter.test_size(*shown[0].pixels.shape[:2])
        blobs = _renew(self._resized, shown, lambda new: [self._resize(each, height, width) for each in new])

        def clips(frames: Iterable[list[bytes]]) -> Clips:
            return Clips.of(ClipList([CodedClip("raw", each, len(each), height, width) for each in frames]))

        encoder = state.fixtures.encoder
        if not (encoder.spec.per_frame if encoder else state.network.tail.per_frame):
            return state.embedder.features(clips([blobs]))

        def encode(new: Sequence[Sample]) -> list[torch.Tensor]:
            stills = clips([self._resized[sample.tick]] for sample in new)
            # A still fills every segment of a clip with the same row.
            return list(state.fixtures.feed.request(stills)().inputs[::segments] if encoder else embed(stills))

        embed = state.embedder.features
        rows = torch.stack(_renew(self._encoded, shown, encode))[segment_frames(len(shown), segments)]
        return (state.network.encode(Batch(rows, None, rows.new_zeros(1))) if encoder else rows[None]).mean(1)

    def _resize(self, sample: Sample, height: int, width: int) -> bytes:
        frame = torch.from_numpy(sample.pixels)[None]
        return resize(frame, height, width, self._state.config.augment.interpolation).numpy().tobytes()


def _renew(kept: dict[int, T], samples: Sequence[Sample], make: Callable[[list[Sample]], list[T]]) -> list[T]:
    """A value for each sample, made only where `kept` lacks it. Values for earlier samples are let go."""
    for tick in [tick for tick in kept if tick < samples[0].tick]:
        del kept[tick]
    if new := [sample for sample in samples if sample.tick not in kept]:
        kept |= zip((sample.tick for sample in new), make(new), strict=True)
    return [kept[sample.tick] for sample in samples]
