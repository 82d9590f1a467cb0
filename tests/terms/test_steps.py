"""Each method's whole update, against the same update written out in plain PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import learn, start

from vidcl.data.sampling import spread_frames
from vidcl.engine.training import Training
from vidcl.features.feeds import PixelFeed
from vidcl.terms import Term
from vidcl.terms.context import Step

LR = 0.1
PLAIN = {"train.lr": LR, "train.momentum": 0, "train.weight_decay": 0, "train.clip_norm": None, "model.dropout": 0}


class Watched:
    """The second step of the second task: the network before it, its batches, and the gradient it applied."""

    def __init__(self, store, monkeypatch, changes):
        self.learner, scenario = start(store, PLAIN | changes)
        learn(self.learner, scenario, 1)
        self.teacher = copy.deepcopy(self.learner.network).eval()
        real = Training.take_step

        def take_step(training, plan):
            if training.done != 1:
                return real(training, plan)
            self.network, self.task = copy.deepcopy(training.task.network), training.task
            self.states = copy.deepcopy(self.learner.terms.states)
            self.stored_logits, self.slots = copy.deepcopy(training.task.memory.logits), training.task.memory.slots
            self.step = real(training, plan)
            self.applied = (flat(self.weights) - flat(training.task.weights.values())) / LR
            return self.step

        monkeypatch.setattr(Training, "take_step", take_step)
        learn(self.learner, scenario, 2)

    @property
    def weights(self):
        return list(self.network.trainable().values())

    def output(self, view="main"):
        batch = self.step.batch(view)
        return self.network(batch), batch.labels

    def ce(self, view="main"):
        return F.cross_entropy(*self.output(view))

    def gradient(self, loss):
        return flat(torch.autograd.grad(loss, self.weights, materialize_grads=True))

    def table(self, term, name):
        return flat(self.states[term][f"{name}/{key}"] for key in self.network.trainable())

    def followed(self, expected):
        expected = self.gradient(expected) if expected.ndim == 0 else expected
        return expected.abs().max() > 1e-3 and torch.allclose(self.applied, expected, atol=1e-5)


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def mutual_information(logits):
    p = logits.softmax(1)
    return (p * (p / p.mean(0)).log()).sum(1).mean()


@pytest.fixture
def watch(image_store, monkeypatch):
    return lambda store=image_store, **changes: Watched(store, monkeypatch, changes)


@pytest.mark.parametrize(("target", "rows"), [("current", slice(4)), ("buffer", slice(4, 8)), ("all", slice(8))])
def test_er_with_im(watch, target, rows):
    w = watch(method="er", regularizers="im", **{"terms.im.target": target})
    logits, labels = w.output()
    assert len(labels) == 8
    assert w.followed(0.5 * F.cross_entropy(logits, labels) - 0.5 * mutual_information(logits[rows]))


def test_im_without_its_entropy_part(watch):
    w = watch(method="er", regularizers="im", **{"terms.im": {"entropy": 0, "discount": "none"}})
    logits, labels = w.output()
    marginal = logits[:4].softmax(1).mean(0)
    assert w.followed(F.cross_entropy(logits, labels) + 0.5 * (marginal * marginal.log()).sum())


def test_derpp(watch):
    w = watch(method="derpp")
    stored = w.stored_logits[w.step.draws["replay"].slots]
    assert w.followed(w.ce() + 0.3 * F.mse_loss(w.output("replay")[0], stored) + 0.5 * w.ce("second replay"))


def test_der_stores_the_logits_of_the_step_that_admitted_a_clip(image_store):
    learner, scenario = start(image_store, {"method": "der", "train.epochs": 2})
    latest = {}

    class Spy(Term):
        def after_update(self, step):
            for number, logits in zip(step.main.draw.ids, step.main.logits.tolist(), strict=True):
                latest.setdefault(step.task.clips.names[number], []).append(logits)

    learner.terms.active["spy"] = Spy()
    memory = learn(learner, scenario, 2).memory
    assert all(row in latest[name] for name, row in zip(memory.clips.names, memory.logits.tolist(), strict=True))


def test_er_ace(watch):
    w = watch(method="er_ace")
    logits, labels = w.output()
    hidden = [c for c in range(6) if c not in labels and c < max(labels.max(), w.states["ace"]["largest label"])]
    assert {0, 1} <= set(hidden)
    assert logits.abs().max() <= 10
    assert w.followed(F.cross_entropy(logits.index_fill(1, torch.tensor(hidden), -1e9), labels) + w.ce("replay"))


@pytest.mark.parametrize("teacher", ["cached", "live"])
def test_icarl_with_im_on_clips(watch, video_store, teacher):
    changes = {"terms.distillation.teacher": teacher, "train.batch_size": 8}
    w = watch(video_store, method="icarl", regularizers="im", **changes)
    logits, labels = w.output()
    if teacher == "live":
        targets = w.teacher(w.step.batch("main"))
    else:
        batches = w.task.batches(w.task.clips, w.learner.embedder.batch_size, "teacher")
        targets = torch.cat([w.teacher(batch) for batch in batches])[w.step.draws["main"].ids]
    distilled = sum(F.binary_cross_entropy_with_logits(logits[:, c], targets[:, c].sigmoid().detach()) for c in (0, 1))
    assert w.followed(0.5 * F.cross_entropy(logits, labels) + distilled - 0.5 * mutual_information(logits[labels >= 2]))


def test_mammoths_icarl(watch):
    w = watch(method="icarl_mammoth")
    logits, labels = w.output()
    targets = torch.cat([w.teacher(w.step.batch("main"))[:, :2].sigmoid().detach(), torch.eye(6)[labels][:, 2:]], 1)
    assert w.followed(F.binary_cross_entropy_with_logits(logits, targets))


def test_bic(watch):
    w = watch(method="bic")
    logits, labels = w.output()
    soft = (w.teacher(w.step.batch("main"))[:, :2] / 2).softmax(1).detach()
    distilled = -(soft * (logits[:, :2] / 2).log_softmax(1)).sum(1).mean()
    assert w.followed(0.5 * F.cross_entropy(logits[:, :4], labels) + 0.5 * 4 * distilled)
    assert np.bincount(w.task.clips.labels[w.learner.terms.active["bic"].held_out(w.task)]).tolist() == [1, 1, 1, 1]
    assert (w.learner.network.head.shift != 0).tolist() == [False, False, True, True, False, False]


def test_fea(watch):
    w = watch(method="esr", **{"terms.fea.weight": 1})
    logits, labels = w.output()
    energy = -logits[:, :4].logsumexp(1)
    keep = torch.rand((), generator=torch.Generator().manual_seed(w.step.generator.initial_seed()))
    delta = keep * w.states["fea"]["delta"] + (1 - keep) * energy[4:].mean().detach()
    assert (energy[:4] > delta).any()
    assert w.followed(F.cross_entropy(logits, labels) + (energy[:4] - delta).relu().mean())


def test_temporal_consistency_sees_spread_frames_and_stored_exemplars(watch, video_store, monkeypatch):
    requested, real = [], PixelFeed.request
    monkeypatch.setattr(PixelFeed, "request", lambda self, *args: requested.append(args[0]) or real(self, *args))
    w = watch(video_store, method="replay", regularizers="tc", **{"memory.frames": 4})
    assert w.followed(0.5 * w.ce() + 0.5 * w.ce("sparse"))
    views = {tuple(kept) for clips in requested for kept in clips.kept if kept is not None}
    assert views == {(1, 4, 7, 10), (0, 1, 2, 3)}  # of a 12-frame clip, and the whole of an exemplar
    assert spread_frames(100, 8).tolist() == [6, 18, 31, 43, 56, 68, 81, 93]


def test_a_term_of_weight_zero_costs_no_view(watch, video_store):
    assert set(watch(video_store, regularizers="tc", **{"terms.tc.weight": 0}).step.draws) == {"main"}


@pytest.mark.parametrize("method", ["gem", "agem"])
def test_projection_methods(watch, monkeypatch, method):
    batches, real = {}, Step.gradient

    def spy(step, loss, batch):
        batches.setdefault(step.position, []).append(batch)
        return real(step, loss, batch)

    monkeypatch.setattr(Step, "gradient", spy)
    w = watch(method=method)
    used = batches[0, 1]
    count = sum(len(batch.labels) for batch in used)
    past = w.gradient(sum(F.cross_entropy(w.network(b), b.labels, reduction="sum") for b in used) / count)
    gradient = w.gradient(w.ce())
    assert count == {"gem": 12, "agem": 4}[method]
    assert gradient @ past < 0
    factor = -(gradient @ past) / (past @ past + (1e-3 if method == "gem" else 0))
    assert w.followed(gradient + (factor.clamp_min(0.5) if method == "gem" else factor) * past)


@pytest.mark.parametrize(("name", "strength"), [("ewc", 10), ("mas", 1), ("si", 0.1)])
def test_importance_penalties(watch, name, strength):
    w = watch(method="finetune", regularizers=name, **{"terms": {name: {"weight": 30}}})
    pull = 2 * 30 * strength * w.table(name, "importance") * (flat(w.weights) - w.table(name, "anchor"))
    assert pull.abs().max() > 1e-4
    total = w.gradient(w.ce()) + pull
    assert w.followed(total.clamp(-1, 1) if name == "si" else total)


@pytest.mark.parametrize("name", ["ewc", "mas"])
def test_importance_estimates(image_store, name):
    changes = {"method": "finetune", "regularizers": name, "augment.crop": "whole", "augment.flip": False}
    learner, scenario = start(image_store, PLAIN | changes | {"train.batch_size": 14})
    network = learn(learner, scenario, 1).network.eval()
    batch = learner.embedder.feed.request(scenario.train_clips(0))()

    def gradient(value):
        return flat(torch.autograd.grad(value, list(network.trainable().values()), retain_graph=True))

    logits = network(batch)
    log_p = logits.log_softmax(1)[range(14), batch.labels]
    fisher = sum(one.exp().item() * gradient(one) ** 2 for one in log_p) / 14
    expected = fisher if name == "ewc" else gradient(logits.square().sum(1).mean()).abs()
    found = flat(learner.terms.active[name].state[f"importance/{key}"] for key in network.trainable())
    assert torch.allclose(found, expected, atol=1e-6)


def test_si_importance_is_the_path_integral(image_store):
    learner, scenario = start(image_store, PLAIN | {"method": "finetune", "regularizers": "si"})
    path = [flat(learner.network.trainable().values())]
    learn(learner, scenario, 1, lambda training, _: path.append(flat(training.task.weights.values())))
    moves = torch.stack(path).diff(dim=0)  # each is -LR times its gradient
    expected = (moves**2 / LR).sum(0) / (moves.sum(0) ** 2 + 0.1)
    found = flat(learner.terms.active["si"].state[f"importance/{key}"] for key in learner.network.trainable())
    assert torch.allclose(found, expected, atol=1e-6)


def test_refresh_moves_each_tensor_up_the_loss_by_a_share_of_its_norm(watch):
    w = watch(method="finetune", regularizers="refresh", **{"terms.refresh": {"rate": 0.01, "noise": 0}})
    before, fisher = flat(w.weights), [w.states["refresh"][f"fisher/{key}"] for key in w.network.trainable()]
    for weight, part, importance in zip(w.weights, torch.autograd.grad(w.ce(), w.weights), fisher, strict=True):
        weight.data += 0.01 * part * weight.data.norm() / (part.norm() + 1e-20) / (1 + 1e-3 * importance)
    assert w.followed(w.gradient(w.ce()) - (flat(w.weights) - before) / LR)


def test_star(watch, monkeypatch):
    shifts, real = {}, Step.gradient

    def spy(step, loss, batch, shift):
        shifts[step.task.index, step.position] = [part.clone() for part in shift]
        return real(step, loss, batch, shift)

    monkeypatch.setattr(Step, "gradient", spy)
    w = watch(method="star", **{"terms.star.weight": 5, "train.replay_batch_size": 12})
    base, (logits, labels) = w.gradient(w.ce()), w.output("star")
    right = logits.argmax(1) == labels
    assert right.sum() >= 2
    for weight, shift in zip(w.weights, shifts[1, (0, 1)], strict=True):
        assert shift.norm().item() == pytest.approx(0.05 * weight.norm().item() * (weight.ndim > 1), rel=1e-4)
        weight.data += shift
    moved = w.output("star")[0][right].log_softmax(1)
    divergence = F.kl_div(moved, logits[right].softmax(1).detach(), reduction="batchmean")
    assert w.followed(base + 5 * w.gradient(divergence))


@pytest.mark.parametrize("method", ["star", "refresh", "gem"])
def test_side_passes_leave_batch_statistics_alone(image_store, method):
    learner, scenario = start(image_store, {"method": method})
    passes = []

    class Count(Term):
        def after_update(self, step):
            passes.append(len(step._outputs))

    learner.terms.active["count"] = Count()
    assert learn(learner, scenario, 2).network.tail.backbone[1].num_batches_tracked == sum(passes)
