"""The features of overlapping windows, with the work that they have in common done once.

Each frame is resized once. Where the network sees frames one by one, each is also encoded once.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch

from vidcl.data.augmentation import resize
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, encode
from vidcl.data.decoding.jobs import join_frames
from vidcl.data.decoding.playing import Sample
from vidcl.data.sampling import segment_frames, spread_frames
from vidcl.data.source import ClipList
from vidcl.engine.state import State
from vidcl.models.network import Batch

T = TypeVar("T")


class WindowEncoder:
    def __init__(self, state: State) -> None:
        self._state, self._segments, self._encoder = state, state.config.model.segments, state.fixtures.encoder
        self._per_frame = self._encoder.spec.per_frame if self._encoder else state.network.tail.per_frame
        # To a model that has seen only photos, any movement, even a codec's flicker, would be unknown.
        self._shown = 1 if set(state.pictures.clips.frame_counts) == {1} else self._segments
        self._resized: dict[int, CodedClip] = {}  # by tick
        self._rows: dict[int, torch.Tensor] = {}

    @torch.no_grad()
    def features(self, windows: Sequence[Sequence[Sample]]) -> torch.Tensor:
        """A row for each window, as `predict` would have it for a clip of its frames. Windows must come in order."""
        shown = [[samples[number] for number in spread_frames(len(samples), self._shown)] for samples in windows]
        if self._per_frame:
            return torch.cat(list(map(self._from_rows, shown)))
        return self._state.embedder.features(Clips.of(ClipList([join_frames(self._frames(each)) for each in shown])))

    def _frames(self, shown: list[Sample]) -> list[CodedClip]:
        return _renew(self._resized, shown, lambda new: map(self._resize, new))

    def _from_rows(self, shown: list[Sample]) -> torch.Tensor:
        rows = torch.stack(_renew(self._rows, shown, self._encode))[segment_frames(len(shown), self._segments)]
        if self._encoder:  # the tail is still to come
            return self._state.network.encode(Batch(rows, None, labels=rows.new_zeros(1))).mean(1)
        return rows.mean(0, keepdim=True)

    def _resize(self, sample: Sample) -> CodedClip:
        augmenter = self._state.fixtures.feed.loader.augmenter
        height, width = augmenter.test_size(*sample.pixels.shape[:2])
        frame = resize(torch.from_numpy(sample.pixels)[None], height, width, augmenter.interpolation)
        return encode(frame.numpy(), "raw")

    def _encode(self, samples: list[Sample]) -> torch.Tensor:
        stills = Clips.of(ClipList(self._frames(samples)))
        if not self._encoder:
            return self._state.embedder.features(stills)
        return self._state.fixtures.feed.request(stills)().inputs[:: self._segments]  # a still fills every segment


def _renew(kept: dict[int, T], samples: Sequence[Sample], make: Callable[[list[Sample]], Iterable[T]]) -> list[T]:
    """A value for each sample, made only where `kept` lacks it. Values for earlier samples are let go."""
    for tick in [tick for tick in kept if tick < samples[0].tick]:
        del kept[tick]
    if new := [sample for sample in samples if sample.tick not in kept]:
        kept |= zip((sample.tick for sample in new), make(new), strict=True)
    return [kept[sample.tick] for sample in samples]
