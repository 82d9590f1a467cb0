"""Penalties on moving the weights that mattered to earlier tasks: EWC, MAS and SI."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from vidcl.models.head import remap_rows
from vidcl.terms.base import Term
from vidcl.terms.context import Step, Task

FP16_SCALE = 256.0


class PerWeight(Term):
    """A term that keeps named tables, each with one value a weight."""

    def table(self, name: str, task: Task) -> list[torch.Tensor]:
        """Zeros at first, and for the rows that the head has gained since."""
        table = []
        for key, weight in task.weights.items():
            known = self.state.get(f"{name}/{key}")
            if known is None or known.shape != weight.shape or known.stride() != weight.stride():
                grown = self.state[f"{name}/{key}"] = torch.zeros_like(weight.data)
                if known is not None:
                    grown[: len(known)] = known
            table.append(self.state[f"{name}/{key}"])
        return table

    def remap(self, old_to_new: np.ndarray) -> None:
        for key in [key for key in self.state if key.partition("/")[2].startswith("head.")]:
            self.state[key] = remap_rows(self.state[key], old_to_new)


def _mean_over_batches(
    task: Task,
    size: int,
    limit: int | None,
    measure: Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor | float]],
    transform: Callable[[list[torch.Tensor]], tuple[torch.Tensor, ...]],
) -> list[torch.Tensor]:
    """The mean, over batches of the task's clips, of factor * transform(gradient of value).

    `measure(logits, labels)` gives the value and the factor.
    """
    clips = task.clips[task.rng("importance").permutation(task.new_clips)[:limit]]
    total, count = [torch.zeros_like(weight.data) for weight in task.weights.values()], 0
    scale = FP16_SCALE if task.network.tail.dtype == torch.float16 else None
    with task.network.evaluating():
        for batch in task.batches(clips, size, "importance views"):
            value, factor = measure(task.network(batch), batch.labels)
            torch._foreach_add_(total, torch._foreach_mul(transform(task.gradient(value, scale)), factor))
            count += 1
    torch._foreach_div_(total, count)
    return total


def fisher(task: Task, samples: int | None) -> list[torch.Tensor]:
    """Mammoth's estimate: the mean over clips of p(y|x) times the squared gradient of ln p(y|x)."""

    def measure(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        log_p = -F.cross_entropy(logits, labels)
        return log_p, log_p.detach().exp()

    return _mean_over_batches(task, 1, samples, measure, lambda parts: torch._foreach_mul(parts, parts))


class Anchored(PerWeight):
    """weight * strength * sum(importance * (theta - anchor)^2), applied as its gradient."""

    strength: NonNegativeFloat = 1.0

    def drift(self, task: Task) -> tuple[torch.Tensor, ...]:
        return torch._foreach_sub([weight.data for weight in task.weights.values()], self.table("anchor", task))

    def anchor(self, task: Task) -> None:
        torch._foreach_copy_(self.table("anchor", task), [weight.data for weight in task.weights.values()])

    def begin_task(self, task: Task) -> None:
        self.anchor(task)

    def add_gradient(self, step: Step) -> None:
        if step.task.index > 0:
            importance, factor = self.table("importance", step.task), 2 * self.weight * self.strength
            torch._foreach_addcmul_(step.gradients, importance, self.drift(step.task), factor)


class ElasticWeightConsolidation(Anchored):
    """Online EWC (Kirkpatrick et al., 2017; Schwarz et al., ICML 2018), with the penalty of `Anchored`.

    After each task, importance = decay * importance + the diagonal of that task's Fisher information.
    """

    strength: NonNegativeFloat = 10.0
    decay: NonNegativeFloat = 1.0
    samples: PositiveInt | None = None

    def end_task(self, task: Task) -> None:
        importance = self.table("importance", task)
        torch._foreach_mul_(importance, self.decay)
        torch._foreach_add_(importance, fisher(task, self.samples))


class MemoryAwareSynapses(Anchored):
    """MAS (Aljundi et al., ECCV 2018) in Avalanche's form, with the penalty of `Anchored`.

    A task's importance is the mean over batches of |gradient of mean(||z||^2)|. It is averaged with the earlier one.
    """

    def end_task(self, task: Task) -> None:
        def measure(logits: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, float]:
            return logits.square().sum(1).mean(), 1.0

        latest = _mean_over_batches(task, task.config.train.batch_size, None, measure, torch._foreach_abs)
        torch._foreach_lerp_(self.table("importance", task), latest, 0.5 if task.index else 1.0)


class SynapticIntelligence(Anchored):
    """SI (Zenke, Poole and Ganguli, ICML 2017), with the penalty of `Anchored`.

    After each task, importance += sum over steps of (-gradient * update) / (distance moved^2 + damping). That is the
    loss that each weight removed on its path, per squared distance.
    """

    strength: NonNegativeFloat = 0.1
    damping: PositiveFloat = 0.1

    @cached_property
    def _before(self) -> dict[str, list[torch.Tensor]]:
        return {}

    def add_gradient(self, step: Step) -> None:
        self._before["gradient"] = [part.nan_to_num(0, 0, 0) for part in step.gradients]
        self._before["weights"] = [weight.data.clone() for weight in step.task.weights.values()]
        super().add_gradient(step)

    def project_gradient(self, step: Step) -> None:
        for part in step.gradients:  # as in Mammoth; an overflow stays visible to the fp16 scaler
            part.copy_(torch.where(part.isfinite(), part.clamp(-1, 1), part))

    def after_update(self, step: Step) -> None:
        moved = torch._foreach_sub(self._before.pop("weights"), [w.data for w in step.task.weights.values()])
        torch._foreach_addcmul_(self.table("path", step.task), self._before.pop("gradient"), moved)

    def end_task(self, task: Task) -> None:
        tables = zip(self.table("importance", task), self.table("path", task), self.drift(task), strict=True)
        for importance, path, drift in tables:
            importance += path / (drift.square() + self.damping)
            path.zero_()
