import numpy as np
import pytest
import torch
from clouds import BLOCKS, CENTRES, WIDTH, cloud, cues, examples_of, ridge
from hypothesis import given
from hypothesis import strategies as st

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.readouts.copies import find_copies
from vidcl.readouts.doubts import doubt_labels


@pytest.mark.parametrize("readout", [ridge, cues])
def test_wrong_labels_come_first_with_the_right_class(readout):
    features, truth = cloud([15] * 4, seed=0)
    labels, wrong = truth.clone(), [3, 20, 21, 50]
    labels[wrong] = (labels[wrong] + 1) % 4
    doubts = doubt_labels(readout(), examples_of(features, labels))
    assert sorted(doubts.order[:4].tolist()) == wrong
    assert torch.equal(doubts.suggested, truth)
    assert doubts.doubt[wrong].min() > 0.5 > doubts.doubt.median()
    assert doubts.held_out.all() and (doubts.copy == -1).all()


def test_the_clips_of_a_mislabelled_recording_do_not_vouch_for_each_other():
    features, labels = cloud([16] * 3, seed=1)
    features[:4] += 2 * CENTRES[9]  # the recording's own place
    labels[:4] = 1
    doubts = doubt_labels(ridge(), examples_of(features, labels, np.arange(48) // 4))
    assert doubts.suggested[:4].tolist() == [0] * 4


@pytest.mark.parametrize("readout", [ridge, cues])
def test_classes_of_one_recording_or_one_clip_are_ranked_too(readout):
    features, labels = cloud([12, 12, 8, 1, 1], seed=2)
    groups = np.where(labels == 2, 99, np.arange(len(labels)))
    features[25], features[-1] = cloud([2], seed=3, noise=0.3)[0] * 1.3  # both show class 0
    doubts = doubt_labels(readout(), examples_of(features, labels, groups))
    assert set(doubts.order[:2].tolist()) == {25, len(labels) - 1}
    assert (doubts.suggested != labels).sum() == 2
    assert torch.equal(doubts.held_out, labels < 2)


def test_a_copy_under_another_label_comes_before_all_else():
    features, labels = cloud([15] * 3, seed=4)
    features[[20, 1, 31]] = features[[0, 0, 30]] + 0.03 * torch.randn(3, features.shape[1])
    labels[40] = 0
    doubts = doubt_labels(ridge(), examples_of(features, labels))
    assert doubts.order[0] == 20 and set(doubts.order[1:3].tolist()) == {0, 1} and doubts.order[3] == 40
    assert doubts.copy[[0, 1, 30, 31]].tolist() == [20, 20, 31, 30]
    assert doubts.suggested[[0, 1, 20]].tolist() == [0, 0, 0]
    assert (doubts.copy >= 0).sum() == 5


def test_copies_are_found_in_a_large_set_but_not_among_takes_of_one_fixed_view():
    features = torch.cat([cloud([300, 300], seed=5)[0], cloud([40], seed=6, noise=0.08)[0]])
    features[[7, 599, 610]] = features[[400, 300, 620]] + 0.005
    pairs = {tuple(pair) for pair in find_copies(features, BLOCKS).T.tolist()}
    assert pairs == {(7, 400), (400, 7), (599, 300), (300, 599), (610, 620), (620, 610)}


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3), st.integers(0, 5)), min_size=1, max_size=9), st.booleans()
)
def test_any_examples_are_all_ranked(rows, by_cues):
    labels, groups, contents = torch.tensor(rows).T
    features = cloud([6], seed=7)[0][contents]
    doubts = doubt_labels(cues() if by_cues else ridge(), examples_of(features, labels, groups))
    assert sorted(doubts.order.tolist()) == list(range(len(rows)))
    assert ((doubts.doubt >= 0) & (doubts.doubt <= 1)).all()
    assert torch.equal(doubts.copy >= 0, contents.bincount()[contents] > 1)


def test_empty_blocks_do_not_make_unlike_clips_copies():
    features = torch.cat([cloud([4] * 3, seed=8, noise=0.18)[0], torch.zeros(12, 9)], 1)
    assert not find_copies(features, FeatureBlocks((WIDTH, *[1] * 9))).numel()
