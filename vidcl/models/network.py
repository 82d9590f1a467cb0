"""The trainable network: a tail and a head, from a batch to clip logits. An image is a clip of one frame."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint

from vidcl import distributed
from vidcl.config.schema import ModelConfig
from vidcl.models import capture, passes
from vidcl.models.head import Head
from vidcl.models.tails import Tail


@dataclass(frozen=True)
class Batch:
    inputs: torch.Tensor  # of this rank's clips in turn: distinct uint8 frames [N, H, W, 3], or an encoder's rows
    order: torch.Tensor | None  # inputs[order] has every row of every clip; None if `inputs` has
    labels: torch.Tensor  # of the whole batch, on every rank


class _Compiled(nn.Module):
    """Unlike `Module.compile`, it leaves the tail itself eager, for passes of all other shapes."""

    def __init__(self, tail: Tail) -> None:
        super().__init__()
        from torch._functorch import config

        config.donated_buffer = False  # a captured backward pass must leave its inputs whole
        self.tail, self.forward = tail, torch.compile(tail.forward)  # type: ignore[method-assign]


class ClipNetwork(nn.Module):
    """It rests in evaluation mode, so that threads can predict side by side. Only the training loop changes that."""

    def __init__(self, settings: ModelConfig, tail: Tail) -> None:
        super().__init__()
        self.settings, self.tail = settings, tail
        self.head = Head(tail.blocks.width, settings.cosine)
        self._norms = [module for module in self.modules() if isinstance(module, _BatchNorm)]
        self._training_pass: capture.Pass | None = None
        self._accelerated_for: object = None
        self._parts = 1
        self.eval()

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        passes.place(self, device, dtype)
        self.tail.dtype = dtype

    def encode(self, batch: Batch) -> torch.Tensor:
        """Features [B, T, D] of the whole batch; T is 1 for networks that pool over time themselves."""
        rows = len(batch.labels)
        mine = distributed.share(rows)
        clips = mine.stop - mine.start
        if self.training and clips < self._least_batch:
            with self.evaluating():
                return self.encode(batch)
        # A repeated frame passes once, unless it would change the batch statistics or a graph wants one shape.
        once = self.tail.per_frame and not (self.training and (self._norms or self._training_pass))
        if batch.order is not None and once:
            features = self._through_tail(batch.inputs[:, None]).index_select(0, batch.order).flatten(0, 1)
            return distributed.gather(features.unflatten(0, (clips, -1)), rows)
        inputs = batch.inputs if batch.order is None else batch.inputs.index_select(0, batch.order)
        return distributed.gather(self._through_tail(inputs.unflatten(0, (clips, -1))), rows)

    @property
    def _least_batch(self) -> int:
        """One row has no batch statistics."""
        return 2 if self.settings.segments == 1 or self.settings.bottleneck else 1

    def _through_tail(self, inputs: torch.Tensor) -> torch.Tensor:
        if not self.training:
            return self.tail(inputs)
        parts = min(self._parts, len(inputs) // self._least_batch)
        if parts <= 1:
            return (self._training_pass or self.tail)(inputs)
        # Gradient accumulation. Each part keeps only its features, and passes again when its gradient is due.
        # Terms thus see the whole batch at once, and statistics such as IM's marginal stay exact.
        options: dict[str, Any] = {
            "use_reentrant": False,
            "context_fn": lambda: (nullcontext(), self._statistics_still()),
        }
        return torch.cat([checkpoint(self.tail, part, **options) for part in inputs.tensor_split(parts)])

    def forward(self, batch: Batch, generator: torch.Generator | None = None) -> torch.Tensor:
        return self.classify(self.encode(batch), generator)

    def classify(self, features: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
        """Clip logits. The head is linear, so this is the mean of the frames' logits."""
        if self.training and (rate := self.settings.dropout):
            kept = torch.rand(features.shape, generator=generator, device=features.device) >= rate
            features = features * kept / (1 - rate)
        return self.head(features.mean(1))

    def trainable(self) -> dict[str, nn.Parameter]:
        return {name: weight for name, weight in self.named_parameters() if weight.requires_grad}

    def share_statistics(self) -> None:
        """Give every rank the same BatchNorm statistics."""
        pairs = ((norm.running_mean, norm.running_var) for norm in self._norms)
        distributed.average(values for pair in pairs for values in pair if values is not None)

    def accumulate(self, parts: int) -> None:
        """From now on, a training batch passes through the tail in so many parts, to save memory."""
        self._parts = parts

    def accelerate(self, compiled: bool) -> None:
        """From now on, training passes are compiled if so asked, and on CUDA replayed as graphs.

        The tail does not depend on the number of classes, so a later task needs neither again, unless a term has
        frozen or thawed a layer.
        """
        wanted = compiled, [weight.requires_grad for weight in self.tail.parameters()]
        if wanted == self._accelerated_for:
            return
        self._accelerated_for, self._training_pass = wanted, None
        tail = _Compiled(self.tail) if compiled else self.tail
        if capture.is_possible(self.tail):
            self._training_pass = capture.captured(tail, lambda: tuple(n.track_running_stats for n in self._norms))
        elif compiled:
            self._training_pass = tail.forward

    def __getstate__(self) -> dict[str, object]:
        """A copy must not replay the graphs of the original, which read the original's weights."""
        return super().__getstate__() | {"_training_pass": None, "_accelerated_for": None}

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        if not self.training:
            yield
            return
        self.eval()
        try:
            yield
        finally:
            self.train()

    @contextmanager
    def statistics_untouched(self) -> Iterator[None]:
        """Training-mode passes in this block leave BatchNorm's running statistics as they are."""
        tracking = [norm for norm in self._norms if norm.track_running_stats and norm.training]
        for norm in tracking:
            norm.track_running_stats = False
        try:
            yield
        finally:
            for norm in tracking:
                norm.track_running_stats = True

    @contextmanager
    def _statistics_still(self) -> Iterator[None]:
        """As `statistics_untouched`, for a repeated pass: it must keep the same tensors as the first one did."""
        momenta = [norm.momentum for norm in self._norms]
        for norm in self._norms:
            norm.momentum = 0.0
        try:
            yield
        finally:
            for norm, momentum in zip(self._norms, momenta, strict=True):
                norm.momentum = momentum
