import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vidcl.memory.bank import fair_share


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 3)), min_size=1, max_size=60), st.integers(5, 30))
def test_the_bank_is_full_fair_and_the_same_however_the_clips_arrive(clips, capacity):
    labels, updates = np.array(clips).T
    at_once, held = fair_share(labels, capacity), np.zeros(0, int)
    for update in range(4):
        offered = np.union1d(held, np.flatnonzero(updates == update))
        held = offered[fair_share(labels[offered], capacity)]
    assert held.tolist() == at_once.tolist()
    assert len(held) == min(len(labels), capacity)
    kept, given_ = np.bincount(labels[held], minlength=5), np.bincount(labels, minlength=5)
    assert (kept[kept < given_] >= kept.max() - 1).all()


def test_a_budget_for_each_class_is_not_shared():
    assert fair_share(np.array([0, 1, 0, 0, 2, 2, 0]), 2, per_class=True).tolist() == [0, 1, 2, 4, 5]
