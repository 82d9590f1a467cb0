import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidcl.data import codecs
from vidcl.memory.pictures import CLIP_BYTES, select


@pytest.mark.parametrize("frames", [1, 2, 32])
def test_even_noise_keeps_to_the_size_of_a_clip(rng, frames):
    clip = codecs.encode_within(rng.integers(0, 256, (frames, 361, 480, 3), np.uint8), CLIP_BYTES)
    assert CLIP_BYTES / 4 < sum(map(len, clip.blobs)) <= CLIP_BYTES
    assert (clip.frames, clip.height) == (frames, 361)


def test_without_x264_the_frames_are_jpeg(rng, monkeypatch):
    monkeypatch.setattr(codecs, "has_x264", lambda: False)
    clip = codecs.encode_within(rng.integers(0, 256, (4, 96, 96, 3), np.uint8), CLIP_BYTES)
    assert (clip.codec, len(clip.blobs)) == ("jpeg", 4)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(5, 9)), min_size=4, max_size=40), st.floats(0.1, 0.99))
def test_the_selection_fills_the_room_and_is_fair(clips, share):
    labels, sizes = np.array(clips).T
    features = torch.randn(len(labels), 6, generator=torch.Generator().manual_seed(0))
    room = int(share * sizes.sum())
    kept = select(labels, sizes, room, lambda rows: (features[rows], features[rows]), strata=4)
    assert room - sizes.max() < sizes[kept].sum() <= room
    held, offered = np.bincount(labels[kept], minlength=4), np.bincount(labels, minlength=4)
    assert (held[held < offered] >= held.max() - 1).all()


def test_the_selection_keeps_clips_of_every_energy(rng):
    features, logits = torch.from_numpy(rng.normal(size=(40, 6))).float(), torch.arange(40.0)[:, None]
    kept = select(np.zeros(40, int), np.ones(40, int), 8, lambda rows: (features[rows], logits[rows]), strata=4)
    assert kept.reshape(4, 10).sum(1).tolist() == [2, 2, 2, 2]
