import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vidcl.data.sampling import segment_frames, spread_frames
from vidcl.data.splitting import hold_out


@pytest.mark.parametrize(
    ("available", "segments", "expected"),
    [
        (100, 8, [6, 18, 31, 43, 56, 68, 81, 93]),
        (100, 4, [12, 37, 62, 87]),
        (100, 1, [50]),
        (15, 8, [0, 2, 4, 6, 8, 10, 12, 14]),
        (4, 8, [0, 0, 1, 1, 2, 2, 3, 3]),
    ],
)
def test_centre_rule(available, segments, expected):
    assert segment_frames(available, segments).tolist() == expected


def test_training_rule(rng):
    assert segment_frames(15, 8, rng.random(8)).tolist() == list(range(8))
    drawn = np.array([segment_frames(100, 8, rng.random(8)) for _ in range(300)])
    assert drawn.min(0).tolist() == [12 * s for s in range(8)]
    assert drawn.max(0).tolist() == [12 * s + 11 for s in range(8)]


@given(st.integers(1, 500), st.integers(1, 64), st.floats(0, 1, exclude_max=True))
def test_frames_are_in_range_and_in_order(available, segments, draw):
    for frames in (segment_frames(available, segments), segment_frames(available, segments, np.full(segments, draw))):
        assert len(frames) == segments
        assert 0 <= frames[0] <= frames[-1] < available
        assert (np.diff(frames) >= 0).all()
    assert len(set(spread_frames(available, segments))) == min(available, segments)


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcdefghij")), min_size=1), st.floats(0.05, 0.95))
def test_a_held_out_split_keeps_groups_whole_and_every_class_trainable(clips, fraction):
    labels, groups = map(np.array, zip(*clips, strict=True))
    held = hold_out(labels.tolist(), groups.tolist(), fraction, seed=1)
    assert not set(groups[held]) & set(groups[~held])
    assert set(labels[~held]) == set(labels)


def test_a_held_out_split_has_the_share_asked_for_and_follows_its_seed():
    labels, groups = [n // 100 for n in range(300)], [str(n // 4) for n in range(300)]
    held = hold_out(labels, groups, 0.2, seed=0)
    assert held.reshape(3, 100).sum(1).tolist() == [20, 20, 20]
    assert (held != hold_out(labels, groups, 0.2, seed=1)).any()
