"""The bookkeeping around CUDA graphs, on a CPU. tests/engine/test_cuda.py has the real ones."""

from contextlib import contextmanager, nullcontext
from unittest.mock import Mock, patch

import pytest
import torch
from support import learn, noise, start, weights
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vidcl.models import capture
from vidcl.models.network import Batch


class Graph(TorchDispatchMode):
    """Like a CUDA graph, it repeats recorded operations on the very tensors that they were recorded on."""

    def __init__(self):
        super().__init__()
        self.operations, self.pool = [], Mock()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **(options or {}))
        self.operations.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, arguments, options, result in self.operations:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def replaying(monkeypatch):
    """Makes a learner replay its passes. Returns the graphs that it records."""

    def install(learner):
        network, graphs = learner.network, []

        @contextmanager
        def recording(graph, *_):
            saved = [(buffer, buffer.clone()) for buffer in network.buffers()]
            with graph:
                yield
            for buffer, values in saved:  # a real capture runs nothing
                buffer.data.copy_(values)
            graphs.append(graph)

        fakes = {"CUDAGraph": Graph, "graph": recording, "stream": nullcontext, "memory_allocated": lambda: 0}
        fakes |= dict.fromkeys(["Stream", "current_stream", "get_sync_debug_mode", "set_sync_debug_mode"], Mock())
        for name, fake in fakes.items():
            monkeypatch.setattr(torch.cuda, name, fake)
        with patch.object(capture, "is_possible"):
            network.accelerate(compiled=False)
        return graphs

    return install


@pytest.mark.parametrize("method", ["bic", "derpp", "star", "refresh", "gem"])
def test_replaying_changes_no_bit(any_store, replaying, method):
    changes = {"method": method, "regularizers": "im+si", "train.epochs": 2}
    learner, scenario = start(any_store, changes)
    graphs = replaying(learner)
    assert torch.equal(weights(learn(learner, scenario)), weights(learn(*start(any_store, changes))))
    assert graphs


@pytest.mark.parametrize(("method", "passes"), [("icarl", 1), ("derpp", 3)])
def test_a_step_needs_a_pair_of_graphs_for_each_pass_however_many_tasks(video_store, replaying, method, passes):
    learner, scenario = start(video_store, {"method": method, "data.tasks": 6})
    graphs = replaying(learner)
    learn(learner, scenario)
    assert len(graphs) == 2 * passes


def test_a_capture_leaves_an_earlier_pass_fit_for_its_backward(image_store, replaying):
    batch, gradients = Batch(torch.from_numpy(noise(4, 16, 16)), None, torch.zeros(4)), []
    replayed, eager = start(image_store)[0], start(image_store)[0]
    graphs = replaying(replayed)
    for network in (replayed.network.train(), eager.network.train()):
        sum(network.encode(batch).square().sum() for _ in range(2)).backward()
        gradients.append(torch.cat([weight.grad.flatten() for weight in network.tail.parameters()]))
    assert len(graphs) == 2
    assert torch.equal(*gradients)


def test_a_pass_that_would_take_too_much_memory_stays_eager(video_store, replaying, monkeypatch):
    monkeypatch.setattr(capture._Graphs, "rehearse", lambda graphs: 2**60)
    learner, scenario = start(video_store)
    graphs = replaying(learner)
    assert learn(learner, scenario).ledger.tasks_done == 3
    assert not graphs
