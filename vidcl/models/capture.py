"""Replaying a tail's training passes as CUDA graphs.

A pass over small images is hundreds of kernels that take longer to launch than to run. A graph launches
the same kernels at once, so the result does not change.
"""

import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import nn

from vidcl.hardware import memory_capacity

Pass = Callable[[torch.Tensor], torch.Tensor]
MEMORY_SHARE = 0.25  # of the card. A graph keeps its activations for good, and other passes need room too.


class _Graphs:
    """One forward and one backward graph, over tensors that stay where they are."""

    def __init__(self, tail: nn.Module, frames: torch.Tensor) -> None:
        self.frames, self._tail, self._stream = frames.clone(), tail, torch.cuda.Stream()
        # Aliases, because the weights' own autograd nodes may belong to a stream that cannot be captured.
        self._weights: dict[str, torch.Tensor] = {
            name: nn.Parameter(weight.data) for name, weight in tail.named_parameters() if weight.requires_grad
        }
        self.lease: Callable[[], object] = lambda: None  # alive while a backward pass may still come

    def _features(self) -> torch.Tensor:
        return torch.func.functional_call(self._tail, self._weights, (self.frames,))

    def _gradients(self, features: torch.Tensor, upstream: torch.Tensor) -> tuple[torch.Tensor, ...]:
        weights = list(self._weights.values())
        return torch.autograd.grad(features, weights, upstream, retain_graph=True, allow_unused=True)

    def rehearse(self) -> int | None:
        """The bytes that a pass keeps; None if it waits for the device, which a graph cannot do."""
        buffers, mode = [(b, b.clone()) for b in self._tail.buffers()], torch.cuda.get_sync_debug_mode()
        self._stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self._stream):
                torch.cuda.set_sync_debug_mode("error")
                before, features = torch.cuda.memory_allocated(), self._features()
                gradients = self._gradients(features, torch.ones_like(features))
                return torch.cuda.memory_allocated() - before if gradients else None
        except RuntimeError:
            return None
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            torch.cuda.current_stream().wait_stream(self._stream)
            for buffer, saved in buffers:
                buffer.data.copy_(saved)  # unseen by autograd: an earlier pass may still await its backward

    def capture(self) -> None:
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        # The loader's threads go on pinning memory meanwhile, which the default mode forbids.
        with torch.cuda.graph(self.forward, None, self._stream, "thread_local"):
            self.features = self._features()
        self.upstream = torch.empty_like(self.features)
        with torch.cuda.graph(self.backward, self.forward.pool(), self._stream, "thread_local"):
            self.gradients = self._gradients(self.features, self.upstream)


class _Replay(torch.autograd.Function):
    """Results are copied out, so that a term may keep them as it may those of any other pass."""

    @staticmethod
    def forward(context: Any, graphs: _Graphs, frames: torch.Tensor, *weights: torch.Tensor) -> torch.Tensor:
        context.graphs, lease = graphs, torch.empty(0)
        context.save_for_backward(lease)
        graphs.lease = weakref.ref(lease)
        graphs.frames.copy_(frames)
        graphs.forward.replay()
        return graphs.features.detach().clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, upstream: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        graphs: _Graphs = context.graphs
        graphs.upstream.copy_(upstream)
        graphs.backward.replay()
        copies = iter(torch._foreach_mul([part for part in graphs.gradients if part is not None], 1.0))
        return None, None, *(None if part is None else next(copies) for part in graphs.gradients)


def is_possible(tail: nn.Module) -> bool:
    return any(weight.is_cuda and weight.requires_grad for weight in tail.parameters())


def captured(tail: nn.Module, mode: Callable[[], Hashable]) -> Pass:
    """`tail` as a function that replays graphs. `mode` gives the state, besides shape, that a graph fixes."""
    warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
    weights = [weight for weight in tail.parameters() if weight.requires_grad]
    known: dict[Hashable, list[_Graphs]] = defaultdict(list)
    refused: set[Hashable] = set()
    room = MEMORY_SHARE * memory_capacity(weights[0].device)

    def free_graphs(frames: torch.Tensor) -> _Graphs | None:
        nonlocal room
        key = frames.shape, mode()
        repeated = key in known  # a shape that comes once is not worth capturing
        if free := [graphs for graphs in known[key] if graphs.lease() is None]:
            return free[0]
        if not repeated or key in refused:
            return None
        graphs = _Graphs(tail, frames)
        if (size := graphs.rehearse()) is None or size > room:
            refused.add(key)
            return None
        graphs.capture()
        room -= size
        known[key].append(graphs)
        return graphs

    def training_pass(frames: torch.Tensor) -> torch.Tensor:
        graphs = free_graphs(frames) if torch.is_grad_enabled() else None
        return _Replay.apply(graphs, frames, *weights) if graphs else tail(frames)

    return training_pass
