"""Terms that look at the loss at moved weights: Refresh Learning and STAR."""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from vidcl.terms.base import Term, masked_mean
from vidcl.terms.context import MAIN, Step, Task, View
from vidcl.terms.importance import PerWeight, fisher


def as_long_as(direction: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return direction * (weight.norm() / (direction.norm() + 1e-20))


class Refresh(PerWeight):
    """Refresh Learning (Wang et al., ICLR 2024): it unlearns a little before each step, by moving up the loss.

    theta += rate * (g * ||theta|| / ||g|| + noise) / (1 + 0.001 * Fisher), for each tensor and its gradient g.
    """

    rate: NonNegativeFloat = 1e-5
    noise: NonNegativeFloat = 1e-3
    samples: PositiveInt | None = None

    def before_step(self, step: Step) -> None:
        task = step.task
        gradient = step.gradient(F.cross_entropy, step.batch(MAIN))
        for weight, part, importance in zip(task.weights.values(), gradient, self.table("fisher", task), strict=True):
            ascent = as_long_as(part, weight.data) + self.noise * step.noise(part)
            weight.data += self.weight * self.rate * ascent / (1 + 1e-3 * importance)

    def end_task(self, task: Task) -> None:
        importance = self.table("fisher", task)
        torch._foreach_mul_(importance, 1e-5)
        torch._foreach_add_(importance, fisher(task, self.samples))


class Star(Term):
    """STAR (Eskandar et al., ICLR 2025): right predictions on the memory should withstand a change of the weights.

    L = max over d of KL(p(theta) || p(theta + d)) on the replayed clips that are classified rightly, where each tensor
    of d is at most `radius` times as long as that of theta.
    """

    weight: NonNegativeFloat = 0.05
    radius: PositiveFloat = 0.05  # gamma: the size of the change, relative to each tensor
    steps: PositiveInt = 1
    noise: PositiveFloat = 1e-3  # the divergence has no gradient at the weights themselves

    @property
    def needs_memory(self) -> bool:
        return True

    def views(self, task: Task) -> Mapping[str, View]:
        return {"star": View()}

    def add_gradient(self, step: Step) -> None:
        if not step.has("star"):
            return
        network, batch = step.task.network, step.batch("star")
        with torch.no_grad(), network.statistics_untouched():
            log_p = network(batch, step.generator).log_softmax(1)
        right = log_p.argmax(1) == batch.labels
        right &= right.sum() >= 2

        def divergence(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return masked_mean((log_p.exp() * (log_p - logits.log_softmax(1))).sum(1), right)

        weights = [weight.data for weight in step.task.weights.values()]
        jitter = [self.noise * w.square().mean().sqrt() * step.noise(w) * (w.ndim > 1) for w in weights]
        shift = [torch.zeros_like(weight) for weight in weights]
        for _ in range(self.steps):
            ascent = step.gradient(divergence, batch, torch._foreach_add(shift, jitter))
            for moved, part, weight in zip(shift, ascent, weights, strict=True):
                if weight.ndim > 1:
                    moved += self.radius / self.steps * as_long_as(part, weight)
        torch._foreach_add_(step.gradients, step.gradient(divergence, batch, shift), alpha=self.weight)
