import pytest
import torch
from support import TAILS, Tiny, learn, resumed_at, start, weights
from tiny_transformers import publish
from torch import nn

from vidcl import InputError, Learner
from vidcl.data.store import Store
from vidcl.models.capture import _Graphs

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = {"train.device": "cuda", "model.dropout": 0}


@pytest.mark.parametrize("method", ["icarl", "er", "derpp", "er_ace", "bic", "gem", "agem"])
def test_cuda_agrees_with_the_cpu(any_store, method, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    changes = CUDA | {"method": method, "regularizers": "im", "memory.selector": "random"}
    on_gpu, on_cpu = (
        weights(learn(*start(any_store, changes | {"train.device": d}), 2)).cpu() for d in ("cuda", "cpu")
    )
    assert torch.allclose(on_gpu, on_cpu, atol=2e-2)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", ["icarl", "star", "refresh", "esr"])
def test_reduced_precision_repeats_exactly(any_store, method, precision):
    changes = CUDA | {"method": method, "train.precision": precision, "regularizers": "im+si"}
    first, second = (weights(learn(*start(any_store, changes), 2)) for _ in range(2))
    assert first.isfinite().all()
    assert torch.equal(first, second)


@pytest.fixture
def captures(monkeypatch):
    made, capture = [], _Graphs.capture
    monkeypatch.setattr(_Graphs, "capture", lambda graphs: (made.append(graphs), capture(graphs)))
    return made


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("method", ["icarl", "bic", "derpp", "star", "refresh", "gem"])
def test_replayed_graphs_change_no_bit(any_store, method, precision, captures):
    changes = CUDA | {"method": method, "train.precision": precision, "regularizers": "im+si", "train.epochs": 2}
    replayed = weights(learn(*start(any_store, changes)))
    assert captures
    assert torch.equal(replayed, weights(learn(*start(any_store, changes | {"train.compile": False}))))


def test_one_capture_serves_every_task(image_store, captures):
    learn(*start(image_store, CUDA | {"method": "icarl", "model.head": "growing", "train.drop_last": True}))
    assert len(captures) == 1


def test_a_backbone_that_waits_for_the_device_is_not_captured(image_store, captures, monkeypatch):
    monkeypatch.setattr(Tiny, "forward", lambda self, x: nn.Sequential.forward(self, x / float(x.abs().max())))
    assert learn(*start(image_store, CUDA), 2).ledger.tasks_done == 2
    assert not captures


def test_a_run_resumes_exactly(any_store, tmp_path):
    changes = CUDA | {"method": "derpp", "train.precision": "bf16", "model.dropout": 0.1, "train.epochs": 2}
    unbroken, resumed = resumed_at(any_store, changes, tmp_path, done=3)
    assert torch.equal(weights(resumed), weights(unbroken))


@pytest.mark.parametrize("tail", TAILS)
def test_each_tail_resumes_exactly_and_agrees_with_the_cpu(video_store, tmp_path, tail, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    changes = CUDA | TAILS[tail] | {"memory.selector": "random", "train.epochs": 2}
    unbroken, resumed = resumed_at(video_store, changes | {"train.optimizer": "adamw", "train.accumulate": 2}, tmp_path)
    assert torch.equal(weights(resumed), weights(unbroken))
    on_gpu, on_cpu = (weights(learn(*start(video_store, changes | {"train.device": d}))).cpu() for d in ("cuda", "cpu"))
    assert torch.allclose(on_gpu, on_cpu, atol=2e-2)


def test_a_compiled_step_agrees_with_an_eager_one(image_store):
    changes = CUDA | {"method": "derpp", "regularizers": "im"}
    compiled = weights(learn(*start(image_store, changes | {"train.compile": True})))
    assert torch.allclose(compiled, weights(learn(*start(image_store, changes))), atol=2e-2)


def test_a_frozen_model_stores_the_features_that_a_cpu_would(video_store, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    changes = {
        "method": "frozen",
        "model.backbone": "resnet18",
        "model.temporal": "descriptor",
        "model.size": 24,
        "augment.crop": "pad",
    }
    changes |= {"model.segments": 4, "model.keyframes": 2}
    (on_gpu, scenario), (on_cpu, _) = (start(video_store, changes | {"train.device": d}) for d in ("cuda", "cpu"))
    gpu, cpu = (learn(learner, scenario).memory.stored_features(learner.embedder) for learner in (on_gpu, on_cpu))
    assert (gpu - cpu).norm() < 0.02 * cpu.norm()


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("recipe", ["learn", "learn_fast"])
def test_the_recipes_of_learn_give_the_features_that_a_cpu_would(video_store, tmp_path, recipe, precision):
    publish("xclip", tmp_path)
    subject = {"model.backbone": "test_vit", "model.scene": str(tmp_path), "model.pretrained": False}
    subject |= {"model.size": 112, "model.segments": 12, "model.keyframes": 2}
    tiny = subject if recipe == "learn" else {"model.backbone": str(tmp_path)}
    clips = Store(video_store).split("test")[:4]
    gpu, cpu = (
        Learner(recipe, tiny | {"train.device": device, "train.precision": own}).state.embedder.features(clips).cpu()
        for device, own in (("cuda", precision), ("cpu", "fp32"))
    )
    assert (gpu - cpu).norm() < 0.1 * cpu.norm()
    with pytest.raises(InputError, match="x86 CPU"):
        Learner(recipe, tiny | {"train.device": "cuda", "train.precision": "int8"})
