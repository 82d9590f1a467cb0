"""The clip network: frames to features to clip logits. An image is a clip of one frame."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from vidcl import distributed
from vidcl.config.schema import ModelConfig
from vidcl.data.loading import Batch
from vidcl.models import capture
from vidcl.models.head import Head
from vidcl.models.temporal import VIDEO_BACKBONES
from vidcl.models.trunks import Descriptor, Trunk
from vidcl.models.winograd import WinogradConv


class _Compiled(nn.Module):
    """Unlike `Module.compile`, it leaves the trunk itself eager, for passes of all other shapes."""

    def __init__(self, trunk: Trunk) -> None:
        super().__init__()
        from torch._functorch import config

        config.donated_buffer = False  # a captured backward pass must leave its inputs whole
        self.trunk, self.forward = trunk, torch.compile(trunk.forward)  # type: ignore[method-assign]


class ClipNetwork(nn.Module):
    def __init__(self, settings: ModelConfig, load_weights: bool = True) -> None:
        super().__init__()
        self.settings = settings
        self.trunk = (Descriptor if settings.temporal == "descriptor" else Trunk)(settings, load_weights)
        self.head = Head(self.trunk.width, settings.cosine)
        self.per_frame = settings.temporal == "tsn" and settings.backbone not in VIDEO_BACKBONES
        self._norms = [module for module in self.modules() if isinstance(module, _BatchNorm)]
        self._training_pass: capture.Pass | None = None

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        self.to(device)
        self.trunk.dtype = dtype
        for module in self.modules():
            if hasattr(module, "fused_attn") and isinstance(self.trunk, Descriptor) and device.type == "cpu":
                module.fused_attn = False  # type: ignore[assignment]  # two plain products take half the time
            if type(module) is nn.Conv2d and device.type == "cpu":
                module.__class__ = WinogradConv
            if isinstance(module, nn.Conv2d | nn.Conv3d):
                layout = torch.channels_last if isinstance(module, nn.Conv2d) else torch.channels_last_3d
                module.weight.data = module.weight.data.contiguous(memory_format=layout)

    def encode(self, batch: Batch) -> torch.Tensor:
        """Features [B, T, D] of the whole batch; T is 1 for networks that pool over time themselves."""
        rows = len(batch.labels)
        mine = distributed.share(rows)
        alone = mine.stop - mine.start == 1 and (self.settings.segments == 1 or self.settings.bottleneck)
        if self.training and alone:
            with self.evaluating():  # one row has no batch statistics
                return self.encode(batch)
        # A repeated frame is encoded once, unless it would count differently in batch statistics.
        once = self.per_frame and not (self.training and self._norms)
        trunk = self._training_pass if self.training and self._training_pass else self.trunk
        if batch.order is None:
            features = trunk(batch.frames)
        elif isinstance(self.trunk, Descriptor):
            features = self.trunk(batch.frames, batch.order)
        elif once and trunk is self.trunk:  # a graph wants one shape
            features = trunk(batch.frames).index_select(0, batch.order)
        else:
            features = trunk(batch.frames.index_select(0, batch.order))
        return distributed.gather(features.unflatten(0, (mine.stop - mine.start, -1)), rows)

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

    def accelerate(self, compiled: bool) -> None:
        """From now on, training passes are compiled if so asked, and on CUDA replayed as graphs.

        The trunk does not depend on the number of classes, so neither is done again for a later task.
        """
        trunk = _Compiled(self.trunk) if compiled else self.trunk
        if capture.is_possible(self.trunk):
            self._training_pass = capture.captured(
                trunk, lambda: tuple(norm.track_running_stats for norm in self._norms)
            )
        elif compiled:
            self._training_pass = trunk.forward

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        was_training = self.training
        self.eval()
        try:
            yield
        finally:
            self.train(was_training)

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
