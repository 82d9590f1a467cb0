import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.examples import Examples
from vidcl.readouts.calibration import Evidence, calibrate
from vidcl.readouts.fitting import fit_regression
from vidcl.readouts.regression import Setting, assign_folds
from vidcl.readouts.ridge import Ridge


def fit_ridge(features, labels, groups, classes, **options):
    readout = Ridge(Ridge.Options(**options), head=None)
    scores, rows = readout.fit(Examples(features, labels, groups, classes, FeatureBlocks((features.shape[1],))))
    return readout, scores, labels[rows]


def clusters(counts, seed, width=60, spread=2.0):
    centres = torch.randn(9, width, generator=torch.Generator().manual_seed(0))
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    return centres[labels] + spread * torch.randn(
        len(labels), width, generator=torch.Generator().manual_seed(seed)
    ), labels


@pytest.mark.parametrize("width", [5, 60])
def test_both_forms_solve_the_weighted_least_squares_problem(width):
    features, labels = clusters([3, 9, 20], 1, width)
    examples = Examples(features, labels, np.arange(32), 3, FeatureBlocks((width,)))
    weight, bias = (part.double().requires_grad_() for part in fit_regression(examples, Setting((1.0,), 0.7))[:2])
    errors = (features.double() @ weight.T + bias - torch.eye(3)[labels]).square().sum(1)
    variance = features.var(0, correction=0).sum()  # the penalty is for features that are scaled to a variance of 1
    loss = (errors * 32 / 3 / labels.bincount()[labels]).sum() + 0.7 * variance * weight.square().sum()
    assert all(part.abs().max() < 1e-4 for part in torch.autograd.grad(loss, [weight, bias]))


def test_five_clips_hold_their_own_against_five_hundred():
    features, labels = clusters([5, 500, 500], 1, spread=1.5)
    readout, _, _ = fit_ridge(features, labels, np.arange(len(labels)), 3)
    fresh, truth = clusters([200, 200, 200], 2, spread=1.5)
    assert (readout(fresh).argmax(1) == truth).float().view(3, -1).mean(1).min() > 0.8


def test_held_out_scores_do_not_profit_from_copies_within_a_group():
    features = torch.randn(40, 60, generator=torch.Generator().manual_seed(0)).repeat(3, 1)
    _, scores, labels = fit_ridge(features, torch.arange(120) % 2, np.arange(120) % 40, 2)
    assert (scores.argmax(1) == labels).float().mean() < 0.75


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=1, max_size=40))
def test_folds_keep_groups_whole_and_never_empty_a_class(clips):
    labels, groups = np.array(clips).T
    folds = assign_folds(labels, groups)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert all(set(labels[folds != fold]) == set(labels) for fold in set(folds) - {-1})
    assert (assign_folds(3 - labels, groups) == folds).all()


def test_calibration_recovers_a_temperature_and_flags_unknown_classes():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(5000, 4, generator=generator)
    labels = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert calibrate(Evidence(logits / 8, None), labels, "drawn").temperature == pytest.approx(1 / 8, rel=0.1)
    features, labels = clusters([80] * 6, 1, spread=0.5)
    readout, scores, held = fit_ridge(features, labels, np.arange(480), 6)
    calibration, (fresh, truth) = (
        calibrate(Evidence(scores, None), held, "held out"),
        clusters([200] * 9, 2, spread=0.5),
    )
    flagged = (calibration.energy(Evidence(readout(fresh), None)) > calibration.threshold(0.05)).float()
    assert flagged[truth < 6].mean() < 0.1 < 0.9 < flagged[truth >= 6].mean()


def test_a_given_penalty_is_used():
    features, labels = clusters([9, 9], 1)
    light, heavy = (fit_ridge(features, labels, np.arange(18), 2, penalty=penalty)[0] for penalty in (0.01, 1000))
    assert heavy.weight.norm() < 0.1 * light.weight.norm()
