"""Optimisers, gradient accumulation, and what plugins may train or freeze."""

import pytest
import torch
import torch.nn.functional as F
from support import TAILS, learn, resumed_at, start, weights
from torch import nn

from vidcl.engine.training import Training
from vidcl.terms import TERMS, Term


def test_adamw_with_warm_up_and_a_backbone_rate_equals_plain_pytorch(image_store, monkeypatch):
    changes = {"method": "finetune", "train.optimizer": "adamw", "train.backbone_lr": 0.003, "train.warmup_epochs": 1}
    changes |= {"train.epochs": 2, "train.weight_decay": 0.1, "train.clip_norm": None, "model.dropout": 0}
    changes |= {"model.backbone": "tiny_without_norm"}
    batches, real = [], Training.take_step
    monkeypatch.setattr(Training, "take_step", lambda *a: batches.append((step := real(*a)).batch("main")) or step)
    ours, plain = learn(*start(image_store, changes), 1), start(image_store, changes)[0]
    network = plain.network.train()
    groups = [{"params": network.tail.parameters(), "lr": 0.003}, {"params": network.head.parameters()}]
    optimizer = torch.optim.AdamW(groups, lr=0.03, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, start_factor=1 / 4, total_iters=3)
    for batch in batches:
        optimizer.zero_grad()
        F.cross_entropy(network(batch), batch.labels).backward()
        optimizer.step()
        schedule.step()
    assert len(batches) == 8
    assert torch.allclose(weights(ours), weights(plain), atol=1e-5)


def test_adamw_resumes_exactly(video_store, tmp_path):
    unbroken, resumed = resumed_at(video_store, {"train.optimizer": "adamw", "train.warmup_epochs": 0.5}, tmp_path)
    assert torch.equal(weights(resumed), weights(unbroken))


def test_the_first_task_can_have_its_own_epochs(video_store):
    totals = {}
    learner, scenario = start(video_store, {"method": "finetune", "train.first_task_epochs": 3})
    learn(learner, scenario, on_step=lambda training, _: totals.update({training.task.index: training.done}))
    assert totals == {0: 9, 1: 3, 2: 3}


@pytest.mark.parametrize("changes", [{}, {"method": "star"}, TAILS["frames"]], ids=["icarl", "star", "tail"])
def test_accumulation_keeps_the_marginal_of_the_whole_batch(video_store, changes):
    changes = changes | {"model.backbone": "tiny_without_norm", "regularizers": "im", "train.batch_size": 8}
    whole = learn(*start(video_store, changes), 2)
    parted, scenario = start(video_store, changes | {"train.accumulate": 4})
    sizes = set()
    parted.network.tail.register_forward_pre_hook(lambda tail, given: sizes.update([len(given[0])] * tail.training))
    assert torch.allclose(weights(learn(parted, scenario, 2)), weights(whole), atol=1e-5)
    assert max(sizes) <= (4 if "method" in changes else 2)


def test_accumulation_counts_each_part_once_in_batch_statistics(video_store):
    learner, scenario = start(video_store, {"method": "finetune", "train.batch_size": 12, "train.accumulate": 3})
    norm = learner.network.tail.backbone[1]
    expected, means = torch.zeros(8), []
    norm.register_forward_pre_hook(lambda _, given: means.append(given[0].detach().mean((0, 2, 3))))
    learn(learner, scenario, 1)
    for mean in means[:3]:
        expected = 0.9 * expected + 0.1 * mean
    assert len(means) == 6
    assert torch.allclose(norm.running_mean, expected, atol=1e-6)


class Scaled(Term):
    def loss(self, step):
        scale = self.state.setdefault("scale", nn.Parameter(torch.ones(())))
        projection = self.module(step.task, "projection", lambda: nn.Linear(12, 3))
        return (scale - 3).square() + (scale * projection(step.main.features)).square().mean()


class Freezing(Term):
    def begin_task(self, task):
        if task.index == 1:
            task.network.tail.backbone[0].requires_grad_(False)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_terms_own_parameters_are_trained_and_resume_exactly(video_store, tmp_path, monkeypatch, optimizer):
    monkeypatch.setitem(TERMS, "scaled", Scaled)
    changes = {"regularizers": "scaled", "train.optimizer": optimizer}
    early = learn(*start(video_store, changes), 1).terms.states["scaled"]
    unbroken, resumed = (state.terms.states["scaled"] for state in resumed_at(video_store, changes, tmp_path))
    assert set(unbroken) == {"scale", "projection/weight", "projection/bias"}
    assert unbroken["scale"] > early["scale"] > 1
    assert all(torch.equal(unbroken[key], resumed[key]) and not torch.equal(unbroken[key], early[key]) for key in early)


def test_layers_that_a_plugin_froze_stay_frozen_on_resume(video_store, tmp_path, monkeypatch):
    monkeypatch.setitem(TERMS, "freezing", Freezing)
    changes = {"regularizers": "freezing"}
    unbroken, resumed = resumed_at(video_store, changes, tmp_path)
    assert torch.equal(weights(resumed), weights(unbroken))
    after_first_task = learn(*start(video_store, changes), 1)
    assert torch.equal(*(state.network.tail.backbone[0].weight for state in (resumed, after_first_task)))
