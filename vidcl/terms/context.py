"""What a term sees: the task that is being learnt, and the step that is being taken."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import torch

from vidcl import distributed
from vidcl.config import Config
from vidcl.data.clips import Clips
from vidcl.features.embedding import Embedder
from vidcl.hardware import send
from vidcl.memory.base import Memory
from vidcl.models.network import Batch, ClipNetwork
from vidcl.seeding import Key, stream

Target = Literal["current", "buffer", "all"]
MAIN, REPLAY = "main", "replay"


@dataclass(frozen=True)
class View:
    """An extra batch that a term wants at each step. Terms that use one name share its forward pass."""

    source: Literal["memory", "main"] = "memory"  # a draw from the memory, or the main batch's clips again
    frames: int | None = None  # first reduce each clip to this many evenly spaced frames


@dataclass(eq=False)
class Task:
    index: int
    config: Config
    network: ClipNetwork
    embedder: Embedder
    memory: Memory
    clips: Clips  # the task's own clips, then the memory's as it was when the task began
    new_clips: int
    old_classes: int
    class_tasks: np.ndarray  # for each class seen so far, the task that brought it
    main_has_memory: bool  # whether main batches mix in clips of the memory
    names: torch.Tensor | None = None  # [seen classes, D]: the unit vector of each name, given a text tower

    @property
    def seen_classes(self) -> int:
        return len(self.class_tasks)

    @property
    def device(self) -> torch.device:
        return self.embedder.feed.device

    @property
    def replay_batch_size(self) -> int:
        return self.config.train.replay_batch_size or self.config.train.batch_size

    @property
    def weights(self) -> dict[str, torch.nn.Parameter]:
        """The network's parameters that are being trained, by name. A term may freeze some at any time."""
        return {name: weight for name, weight in self._parameters.items() if weight.requires_grad}

    @cached_property
    def _parameters(self) -> dict[str, torch.nn.Parameter]:
        return dict(self.network.named_parameters())

    def rng(self, *keys: Key) -> np.random.Generator:
        return stream(self.config.seed, self.index, *keys)

    def batches(self, clips: Clips, size: int, *keys: Key) -> Iterator[Batch]:
        """Training views of `clips`, in order."""
        return self.embedder.feed.batches(clips, size, self.rng(*keys))

    def gradient(self, loss: torch.Tensor, scale: float | torch.Tensor | None = None) -> list[torch.Tensor]:
        """The gradient of `loss` for each of `weights`, apart from the gradient that the step is building."""
        weights = list(self.weights.values())
        parts = list(torch.autograd.grad(loss if scale is None else loss * scale, weights, materialize_grads=True))
        distributed.average(parts)
        # An overflow in fp16 must not reach a term's running sums.
        return parts if scale is None else [(part / scale).nan_to_num_(0, 0, 0) for part in parts]


@dataclass(eq=False)
class Draw:
    """The clips of one view."""

    ids: np.ndarray  # positions in `task.clips`
    load: Callable[[], Batch]
    current: np.ndarray  # rows that come from the task's own data, not from the memory
    slots: np.ndarray | None = None  # for a draw from the memory, where in it


@dataclass(frozen=True, eq=False)
class Output:
    logits: torch.Tensor  # [B, outputs of the head]
    features: torch.Tensor  # [B, D]
    labels: torch.Tensor
    current: torch.Tensor  # see Draw
    draw: Draw


@dataclass(eq=False)
class Step:
    task: Task
    position: tuple[int, int]  # epoch, and step within it
    draws: Mapping[str, Draw]
    generator: torch.Generator  # on the device, and seeded for this step
    loss_scale: torch.Tensor | None = None
    _batches: dict[str, Batch] = field(default_factory=dict)
    _outputs: dict[str, Output] = field(default_factory=dict)

    @property
    def main(self) -> Output:
        return self.view(MAIN)

    def has(self, name: str) -> bool:
        """False for a view of the memory while the memory is empty."""
        return name in self.draws

    def batch(self, name: str) -> Batch:
        if name not in self._batches:
            self._batches[name] = self.draws[name].load()
        return self._batches[name]

    def view(self, name: str) -> Output:
        """The network's output on a view. The forward pass runs once, and only if a term asks."""
        if name not in self._outputs:
            network, draw, batch = self.task.network, self.draws[name], self.batch(name)
            features = network.encode(batch)
            logits, current = network.classify(features, self.generator), send(draw.current, self.task.device)
            self._outputs[name] = Output(logits, features.mean(1), batch.labels, current, draw)
        return self._outputs[name]

    def rows(self, target: Target) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits, and a mask of the rows that belong to `target`. A mask keeps shapes fixed."""
        logits, current = self.main.logits, self.main.current
        if target != "current" and not self.task.main_has_memory and self.has(REPLAY):
            replay = self.view(REPLAY)
            logits, current = torch.cat([logits, replay.logits]), torch.cat([current, replay.current])
        return logits, {"current": current, "buffer": ~current, "all": torch.ones_like(current)}[target]

    @property
    def gradients(self) -> list[torch.Tensor]:
        """The gradient that the optimiser is about to use, for each of `task.weights`."""
        for weight in self.task.weights.values():
            if weight.grad is None:
                weight.grad = torch.zeros_like(weight)
        return [weight.grad for weight in self.task.weights.values() if weight.grad is not None]

    def gradient(
        self,
        loss: Callable[[torch.Tensor, torch.Tensor], torch.Tensor],
        batch: Batch,
        shift: Sequence[torch.Tensor] | None = None,
    ) -> list[torch.Tensor]:
        """The gradient of `loss(logits, labels)` on `batch`, at weights moved by `shift` for the moment.

        BatchNorm's running statistics are left untouched.
        """
        network, weights = self.task.network, [weight.data for weight in self.task.weights.values()]
        saved = [weight.clone() for weight in weights] if shift else []
        if shift:
            torch._foreach_add_(weights, list(shift))
        with network.statistics_untouched():
            gradient = self.task.gradient(loss(network(batch, self.generator), batch.labels), self.loss_scale)
        if shift:
            torch._foreach_copy_(weights, saved)
        return gradient

    def noise(self, like: torch.Tensor) -> torch.Tensor:
        return torch.randn(like.shape, generator=self.generator, device=like.device)
