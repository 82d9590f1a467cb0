from dataclasses import replace

import numpy as np
import pytest
import torch
from clouds import CENTRES, accuracy, cloud, cues, examples_of, ridge

from vidcl.readouts import NearestMean, unlabelled
from vidcl.readouts.unlabelled import fit_with_unlabelled, why_unused

CLASSES = 10
TEST = cloud([40] * CLASSES, seed=99)


def few(seed, each=1):
    return examples_of(*cloud([each] * CLASSES, seed, noise=0.9))


def pool_of(counts, seed=50):
    return cloud(counts, seed)[0]


def gain(new_readout, examples, pool):
    (readout := new_readout()).fit(examples)
    before = accuracy(readout, *TEST)
    fit_with_unlabelled(readout, examples, pool)
    return accuracy(readout, *TEST) - before


@pytest.mark.parametrize("readout", [ridge, cues, lambda: NearestMean(NearestMean.Options(), None)])
def test_an_even_pool_helps_one_clip_a_class(readout):
    assert np.mean([gain(readout, few(seed), pool_of([25] * CLASSES)) for seed in range(3)]) > 10


def test_im_wins_back_a_class_that_plain_self_training_leaves_to_its_neighbour(monkeypatch):
    features = CENTRES[:CLASSES].clone()
    features[0] += 0.9 * CENTRES[1]
    features[1] = 0.4 * CENTRES[1] + 0.9 * CENTRES[20]
    examples, pool = examples_of(features, torch.arange(CLASSES)), cloud([25] * CLASSES, seed=0, noise=0.15)[0]
    with_im = gain(ridge, examples, pool)
    monkeypatch.setattr(unlabelled, "IM_WEIGHT", 0)
    assert with_im > gain(ridge, examples, pool) + 3


@pytest.mark.parametrize(
    "counts",
    [[40] * 5 + [4] * 5, [15] * 2 * CLASSES, [30] * 3, [0] * CLASSES + [30] * 5],
    ids=["skewed", "half unknown", "three classes", "all unknown"],
)
def test_an_uneven_pool_does_no_harm(counts):
    assert np.mean([gain(ridge, few(seed), pool_of(counts)) for seed in range(3)]) >= 0


def test_a_pool_that_clusters_by_something_else_is_left_aside():
    def in_places(features):
        return features + 3 * CENTRES[20 + torch.arange(len(features)) % 3]

    examples, pool = few(0), in_places(pool_of([25] * CLASSES))
    examples = replace(examples, features=in_places(examples.features))
    assert "too mixed" in why_unused(examples, pool)
    assert gain(ridge, examples, pool) == 0


def test_the_other_reasons_to_leave_a_pool_aside():
    pool = pool_of([10] * CLASSES)
    assert "fewer than two classes" in why_unused(examples_of(*cloud([3], 0)), pool)
    assert "at least 30 labelled" in why_unused(examples_of(*cloud([30, 30], 0)), pool)
    assert "fewer than two clips" in why_unused(few(0), pool[:0])
    assert "too few clips like those of" in why_unused(few(0), pool[:30])
    assert why_unused(few(0), pool) is None


def test_the_result_does_not_depend_on_the_numbering_of_classes_or_on_chance():
    examples, pool, numbers = few(1, each=2), pool_of([12] * CLASSES).half(), torch.randperm(CLASSES)
    first, again, renumbered = cues(), cues(), cues()
    held_out = fit_with_unlabelled(first, examples, pool)
    assert torch.equal(fit_with_unlabelled(again, examples, pool).scores, held_out.scores)
    other = fit_with_unlabelled(renumbered, replace(examples, labels=numbers[examples.labels]), pool)
    assert torch.allclose(other.scores[:, numbers], held_out.scores, atol=1e-4)
    assert torch.allclose(renumbered(TEST[0])[:, numbers], first(TEST[0]), atol=1e-4)


def test_a_held_out_score_owes_nothing_to_the_clips_that_its_own_label_reached():
    """Each class is two unrelated clouds, so one labelled clip says nothing of the other but through the pool."""
    features, clouds = cloud([1] * 12, seed=0, noise=0.3)
    examples, pool, readout = examples_of(features, clouds // 2), cloud([12] * 12, seed=1, noise=0.3)[0], ridge()
    assert why_unused(examples, pool) is None
    scores, rows = fit_with_unlabelled(readout, examples, pool)
    assert rows.tolist() == list(range(12))
    assert (scores.argmax(1) == examples.labels).sum() <= 5
    assert accuracy(readout, features, examples.labels) == 100
