import torch
from clouds import BLOCKS, CENTRES, cloud, examples_of, ridge
from hypothesis import given
from hypothesis import strategies as st

from vidcl.readouts import asking
from vidcl.readouts.asking import choose_clips


def choice(pool, count, unknown=None, known=4):
    (readout := ridge()).fit(stored := examples_of(*cloud([6] * known, seed=0)))
    unknown = torch.zeros(len(pool), dtype=torch.bool) if unknown is None else unknown
    return choose_clips(pool, readout(pool), unknown, stored.features, BLOCKS, count)


def test_it_asks_about_each_kind_of_doubtful_clip_once():
    sure = cloud([10] * 4, seed=1)[0]
    between = torch.stack([(CENTRES[0] + CENTRES[1]) / 2 + CENTRES[8], (CENTRES[2] + CENTRES[3]) / 2 + CENTRES[9]])
    doubtful = between.repeat_interleave(10, 0) + cloud([20], seed=2, noise=0.05)[0] - CENTRES[0]
    rows = choice(torch.cat([sure, doubtful]), 2).rows
    assert sorted(row // 10 for row in rows) == [4, 5]


def test_unknown_clips_are_clustered_by_their_class_and_each_cluster_is_asked_about():
    pool, labels = cloud([10, 10, 10, 10, 8, 12, 1], seed=3)
    rows, clusters = choice(pool, 4, unknown=labels > 3)
    assert clusters.tolist() == [0] * 40 + [2] * 8 + [1] * 12 + [0]
    assert {4, 5} <= set(labels[rows].tolist())


def test_a_pool_beyond_the_candidates_is_sampled_throughout_and_ranked_whole(monkeypatch):
    monkeypatch.setattr(asking, "CANDIDATES", 30)
    pool, labels = cloud([0, 0, 0, 0, 60, 60], seed=4)
    rows = choice(pool, 500, unknown=labels > 3).rows
    assert sorted(rows) == list(range(120))
    assert set(labels[rows[:2]].tolist()) == {4, 5}


@given(
    st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1, max_size=8), st.integers(1, 3), st.integers(0, 2)
)
def test_a_shorter_list_is_the_start_of_a_longer_one(clips, classes, stored):
    contents, unknown = torch.tensor(clips).T
    features = cloud([2, 2, 1], seed=5)[0]
    arguments = features[contents], features[contents, :classes], unknown.bool(), features[:stored], BLOCKS
    everything = choose_clips(*arguments, 99).rows
    assert sorted(everything) == list(range(len(clips)))
    assert choose_clips(*arguments, 2).rows == everything[:2]
