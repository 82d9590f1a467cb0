import pytest
import torch
from support import learn, start, weights

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = {"train.device": "cuda", "train.compile": False, "model.dropout": 0}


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


@pytest.mark.parametrize("mode", [True, "cuda-graphs"])
def test_a_compiled_step_agrees_with_an_eager_one(image_store, mode):
    changes = CUDA | {"method": "derpp", "regularizers": "im"}
    compiled = weights(learn(*start(image_store, changes | {"train.compile": mode})))
    assert torch.allclose(compiled, weights(learn(*start(image_store, changes))), atol=2e-2)


def test_a_step_does_not_wait_for_the_device(any_store):
    def on_step(training, _):
        torch.cuda.set_sync_debug_mode("error" if training.done == 1 else "default")

    try:
        learner = learn(*start(any_store, CUDA | {"method": "er", "regularizers": "im"}), 2, on_step)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert learner.tasks_done == 2
