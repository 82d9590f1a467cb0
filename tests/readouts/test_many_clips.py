"""The readouts' way with many clips, against plain arithmetic and against their way with few."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from clouds import cues, ridge
from hypothesis import given
from hypothesis import strategies as st

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.examples import Examples
from vidcl.features.pieces import mean_and_variance, product
from vidcl.features.subsets import subset
from vidcl.features.workings import Workings
from vidcl.readouts import fitting, neighbours, primal, search, sums, triangles
from vidcl.readouts.base import class_weights
from vidcl.readouts.calibration import least_log_loss
from vidcl.readouts.guessing import Prior, guess
from vidcl.readouts.regression import Setting

BLOCKS = FeatureBlocks((24, 16), ((0.8, 0.2), (0.0, 1.0)))
CLASSES = 13  # the last has no clips


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(fitting, "MANY_CLIPS", 50)
    monkeypatch.setattr(triangles, "STRIP", 16)
    monkeypatch.setattr(primal, "BATCH", 32)
    monkeypatch.setattr(sums, "ROWS", 64)


def drawn(seed, clips=150, blocks=BLOCKS):
    """Features that are far from centred, in groups of which some cross classes."""
    torch.manual_seed(seed)
    labels = torch.arange(clips) * (CLASSES - 1) // clips
    groups, centres = np.arange(clips) // 4, torch.randn(CLASSES, blocks.width)
    features = 1 + 0.1 * (centres[labels] + torch.randn(clips, blocks.width)[groups] + torch.randn(clips, blocks.width))
    names = F.normalize(centres[:, : blocks.widths[0]] - centres[:, : blocks.widths[0]].mean(1, keepdim=True))
    return Examples(features.half(), labels, groups, CLASSES, blocks, names=names, digests=np.arange(clips, dtype="u8"))


def plain_scores(rows, targets, weights, penalty, aligned, queries):
    centre, level = weights @ rows / weights.sum(), weights @ targets / weights.sum()
    weighted = (rows - centre).T * weights
    vectors = torch.linalg.solve(weighted @ (rows - centre) + penalty * torch.eye(len(centre)), weighted @ targets)
    if aligned:
        vectors *= vectors[:, :-1].norm(dim=0).mean() / vectors.norm(dim=0).clamp_min(1e-9)
    return (queries - centre) @ vectors + level


@pytest.mark.parametrize(("aligned", "named"), [(False, False), (True, False), (False, True)])
def test_the_fit_and_its_held_out_scores_are_those_of_plain_regressions(aligned, named):
    examples = drawn(0)
    features, labels, setting = examples.features.double(), examples.labels, Setting((0.6, 0.4), 0.3, aligned)
    prior = Prior.fitted(examples.features, labels, examples.names) if named else None
    weight, bias, held_out = fitting.fit_regression(examples, setting, prior)
    known = prior.scores(features).double() if named else torch.zeros(150, CLASSES)
    rows = features * neighbours.column_scales(features, BLOCKS, setting.weighting)
    targets, weights = F.one_hot(labels, CLASSES) - known.double(), class_weights(labels).double()
    expected = plain_scores(rows, targets, weights, 0.3, aligned, rows)
    assert torch.allclose(F.linear(features.float(), weight, bias).double(), expected, atol=2e-4)
    assert held_out.rows.tolist() == list(range(150))
    for group in range(0, 38, 3):
        held, without = torch.from_numpy(examples.groups == group), torch.cat([rows, targets], 1)
        for row in torch.where(held)[0]:
            without[row] = without[~held & (labels == labels[row])].mean(0)
        expected = plain_scores(*without.split([40, CLASSES], 1), weights, 0.3, aligned, rows[held]) + known[held]
        assert torch.allclose(held_out.scores[held].double(), expected, atol=2e-4)


@pytest.mark.parametrize("readout", [cues, ridge])
def test_huge_groups_are_held_out_as_a_small_model_does_it(readout, monkeypatch):
    examples = drawn(1, 60, FeatureBlocks((48, 16), BLOCKS.weightings))
    monkeypatch.setattr(fitting, "LARGEST_GROUP", 3)
    large = readout().fit(examples)
    monkeypatch.setattr(fitting, "MANY_CLIPS", 100)
    small = readout().fit(examples)
    assert large.rows.equal(small.rows)
    assert torch.allclose(large.scores, small.scores, atol=2e-4)


def test_a_tiny_penalty_is_solved_in_full_precision():
    examples = drawn(2)
    examples = replace(examples, features=examples.features[:, :2].repeat(1, 20))
    scores = fitting.fit_regression(examples, Setting((1.0, 1.0), 1e-7)).held_out.scores
    assert torch.allclose(scores, fitting.fit_regression(examples, Setting((1.0, 1.0), 1e-2))[2].scores, atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_kept_sums_follow_clips_labels_and_names_and_spare_the_work(seed, monkeypatch):
    every, rng, workings = drawn(seed), np.random.default_rng(seed), Workings()
    held, setting, summed, add = rng.random(150) < 0.9, Setting((0.5, 0.5), 0.1), [], sums.add_outer_products
    monkeypatch.setattr(sums, "add_outer_products", lambda *given: (summed.append(given[1].shape[1]), add(*given)))
    for step in range(12):
        held[rng.integers(150, size=2)] ^= True
        if step % 3 == 1:
            every = replace(every, labels=every.labels.index_fill(0, torch.tensor(rng.integers(150)), step))
        if step % 4 == 2:
            every = replace(every, names=F.normalize(every.names + 0.05 * torch.randn(CLASSES, 24)))
        examples = subset(every, torch.from_numpy(held))
        prior = Prior.fitted(examples.features, examples.labels, examples.names)
        fresh = fitting.fit_regression(examples, setting, prior)
        summed.clear()
        kept = fitting.fit_regression(replace(examples, workings=workings), setting, prior)
        assert torch.allclose(kept.weight, fresh.weight, atol=2e-4)
        assert torch.allclose(kept.held_out.scores, fresh.held_out.scores, atol=2e-4)
        assert (sum(summed) < 70) == (step > 0)


def test_the_trust_in_names_is_the_slope_less_two_errors():
    examples = subset(drawn(3), torch.rand(150) < 0.7)
    names = 5 * F.normalize(examples.names + 0.1 * torch.randn(CLASSES, 24)).double()  # sharp, so the slope is below 1
    weights, guesses = class_weights(examples.labels)[:, None], guess(examples.features.double(), names)
    x, y = (part - (weights * part).mean(0) for part in (guesses[:, :-1], F.one_hot(examples.labels).double()))
    slope = (weights * x * y).sum() / (weights * x * x).sum()
    error = ((weights * (y - slope * x).square()).mean() / (weights * x * x).sum()).sqrt()
    trust = Prior.fitted(examples.features, examples.labels, names).trust
    assert 0 < slope - 2 * error < 1
    assert trust.tolist() == pytest.approx([float(slope - 2 * error)] * 12 + [2], abs=1e-5)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-6, 12)), min_size=1, max_size=60), st.integers(1, 30))
def test_a_judged_sample_has_whole_groups_of_every_class_that_can_spare_one(clips, about):
    labels, groups = np.array(clips).T
    every, rows = primal.judged_rows(labels, groups, None), primal.judged_rows(labels, groups, about)
    spare = [row for row, group in enumerate(groups) if set(labels[groups != group]) == set(labels)]
    assert every.tolist() == spare
    assert rows.tolist() == np.flatnonzero(np.isin(groups, groups[rows])).tolist()
    assert set(rows) <= set(every) and set(labels[rows]) == set(labels[every])
    assert len(rows) >= min(about, len(every))
    assert primal.judged_rows(3 - labels, groups, about).tolist() == rows.tolist()


def test_samples_are_bounded_and_a_search_runs_again_only_for_another_sample():
    labels, searches = torch.arange(6000) % 300, []
    assert len(primal.judged_rows(labels.numpy(), np.arange(6000), 600)) == 600
    examples = replace(drawn(0, 6000), labels=labels, workings=Workings())
    last_less, first_less = subset(examples, torch.arange(6000) < 5999), subset(examples, torch.arange(6000) > 0)
    for own in (examples, last_less, replace(examples, labels=299 - labels), first_less):
        found = search.searched(own, "mine", (), lambda sample: searches.append(sample) or sample.features[0])
        assert found.equal(own.features[0])
    assert [(len(sample.labels), len(sample.labels.unique())) for sample in searches] == [(1000, 250)] * 2


def test_distances_to_many_clips_are_those_between_unit_vectors(monkeypatch):
    examples = drawn(4, 2100, FeatureBlocks((400, 200), ((0.7, 0.3),)))
    features, groups, rows = examples.features.float(), examples.groups // 3, torch.arange(0, 2100, 7)
    stored = neighbours.Neighbours(examples.features, -features[:1], examples.blocks)
    assert stored.stored.data_ptr() == examples.features.data_ptr()
    unit = F.normalize(features.double() * stored.scales)
    expected = torch.cdist(unit[rows], unit).float()
    assert torch.allclose(stored.nearest(features[rows], 3)[0], expected.topk(3, largest=False).values, atol=5e-4)
    expected = expected.masked_fill(torch.from_numpy(groups[rows, None] == groups), torch.inf).amin(1)
    assert torch.allclose(stored.across_groups(rows, groups), expected, atol=1e-5)
    monkeypatch.setattr(neighbours, "MOST_PAIRS", 0)
    monkeypatch.setattr(neighbours, "SKETCH_WIDTH", 256)
    excess = stored.across_groups(rows, groups) / expected - 1
    assert excess.min() > -1e-4 and excess.mean() < 0.005


def test_arithmetic_in_pieces():
    features = (5 + 0.1 * torch.randn(1100, 400)).half()
    mean, variance = mean_and_variance(features)
    assert torch.allclose(mean.double(), features.double().mean(0))
    assert torch.allclose(variance.double(), features.double().var(0, correction=0), rtol=1e-4)
    left, right = torch.randn(400, 600).T, torch.randn(500, 800)[:, ::2]
    assert torch.allclose(product(left, right), left @ right.T, atol=1e-3)


@pytest.mark.parametrize("margin", [0, 1, 3, 30])
def test_the_least_log_loss_is_that_of_trying_every_temperature(margin):
    torch.manual_seed(margin)
    labels, temperatures = torch.arange(60) % 4, torch.logspace(-2, 2, 30).tolist()
    scores = margin * F.one_hot(labels) + torch.randn(60, 4)
    losses = [float(F.cross_entropy(scores / own, labels, label_smoothing=0.02)) for own in temperatures]
    expected = temperatures[np.argmin(losses)], min(losses)
    assert least_log_loss(scores, labels, temperatures, 0.02) == pytest.approx(expected, rel=1e-4)
