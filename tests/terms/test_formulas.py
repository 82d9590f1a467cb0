"""Losses and projections against values worked out apart from the code."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from vidcl.engine.training import loss_weights
from vidcl.terms import TERMS
from vidcl.terms.bias_correction import fit_correction
from vidcl.terms.distillation import sigmoid_distillation
from vidcl.terms.energy import alignment, free_energy
from vidcl.terms.information import mean_entropy, negative_marginal_entropy
from vidcl.terms.projection import project_agem, project_gem

Z = torch.tensor([[2.0, 0, -1], [0, 1, 0.5]], dtype=torch.float64)
BOTH = torch.tensor([True, True])
IM = TERMS["im"]()


def close(value):
    return pytest.approx(value, abs=1e-6)


def test_information_maximization():
    cross_entropy = torch.nn.functional.cross_entropy(Z, torch.tensor([0, 1])).item()
    assert cross_entropy == close(0.425058)
    assert mean_entropy(Z, BOTH).item() == TERMS["em"]().penalty(Z, BOTH).item() == close(0.772229)
    assert negative_marginal_entropy(Z, BOTH).item() == close(-1.009577)
    assert IM.penalty(Z, BOTH).item() == close(-0.237348)
    weights = loss_weights({"ce": TERMS["ce"](), "im": IM}, own=["ce"])
    assert weights["ce"] * cross_entropy + weights["im"] * IM.penalty(Z, BOTH).item() == close(0.093855)


@pytest.mark.parametrize(("discount", "ce", "der"), [("ce", 0.8, 0.3), ("whole", 0.8, 0.24), ("none", 1, 0.3)])
def test_what_one_minus_lambda_scales(discount, ce, der):
    terms = {"ce": TERMS["ce"](), "der": TERMS["der"](), "im": TERMS["im"](weight=0.2, discount=discount)}
    assert loss_weights(terms, own=["ce", "der"]) == close({"ce": ce, "der": der, "im": 0.2})


@given(st.lists(st.booleans(), min_size=1, max_size=9), st.integers(2, 7), st.sampled_from([0.1, 3, 200]))
def test_im_is_minus_the_mutual_information_of_the_masked_rows(mask, classes, scale):
    generator, rows = torch.Generator().manual_seed(classes), torch.tensor(mask)
    logits = (scale * torch.randn(len(mask), classes, generator=generator, dtype=torch.float64)).requires_grad_()
    penalty = IM.penalty(logits, rows)
    (gradient,) = torch.autograd.grad(penalty, logits)
    expected, count = torch.zeros_like(gradient), sum(mask)
    if count:
        log_p = logits.detach()[rows].log_softmax(1)
        ratio = log_p - (log_p.logsumexp(0) - math.log(count))
        divergence = (log_p.exp() * ratio).sum(1, keepdim=True)
        expected[rows] = log_p.exp() / count * (divergence - ratio)
        assert penalty.item() == close(-divergence.mean().item())
    assert -math.log(max(min(count, classes), 1)) - 1e-9 <= penalty.item() <= 1e-9
    assert torch.allclose(gradient, expected, atol=1e-9)


def test_free_energy_alignment_and_distillation():
    assert alignment(free_energy(Z), torch.tensor(-2.0), BOTH).item() == close(0.159865)
    assert sigmoid_distillation(Z, Z.new_tensor([[1, -1], [0, 2]])).item() == close(1.241785)


def test_projections():
    up = Z.new_tensor([0, 1])
    assert project_agem(Z.new_tensor([1, -1]), up).tolist() == [1, 0]
    assert project_agem(Z.new_tensor([1, 2]), up).tolist() == [1, 2]
    assert project_gem(Z.new_tensor([1, -1]), up[None], 0.5).tolist() == close([1, -0.000999])
    assert project_gem(Z.new_tensor([1, -0.2]), up[None], 0.5).tolist() == close([1, 0.3])
    assert project_gem(Z.new_tensor([1, 0.1]), up[None], 0.5).tolist() == [1, 0.1]


@given(st.integers(0, 999), st.integers(1, 4))
def test_gem_agrees_with_a_general_solver(seed, tasks):
    rng = np.random.default_rng(seed)
    past = rng.normal(size=(tasks, 8))
    gradient = rng.normal(size=8) - 3 * past[0]
    gram, dots = past @ past.T + 1e-3 * np.eye(tasks), past @ gradient
    best = minimize(lambda v: v @ gram @ v / 2 + dots @ v, np.ones(tasks), bounds=[(0.5, None)] * tasks, tol=1e-14)
    expected = gradient + best.x @ past if (dots < 0).any() else gradient
    assert project_gem(torch.tensor(gradient), torch.tensor(past), 0.5).numpy() == pytest.approx(expected, abs=1e-3)


def test_bic_recovers_a_known_bias():
    generator = torch.Generator().manual_seed(0)
    fair = 2 * torch.randn(20_000, 4, generator=generator)
    labels = torch.multinomial(fair.softmax(1), 1, generator=generator)[:, 0]
    biased = torch.cat([fair[:, :2], 2 * fair[:, 2:] + 3], 1)
    assert fit_correction(biased, labels, 2) == pytest.approx((0.5, -1.5), abs=0.06)
