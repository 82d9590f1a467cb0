"""ESR's free-energy alignment (FEA)."""

from collections.abc import Mapping
from typing import Literal

import torch
from pydantic import NonNegativeFloat

from vidcl.memory.selectors import free_energy
from vidcl.terms.base import Term, masked_mean
from vidcl.terms.context import REPLAY, Step, Task, View


def alignment(energy: torch.Tensor, delta: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    return masked_mean((energy - delta).relu(), rows)


class FreeEnergyAlignment(Term):
    """FEA (Zhang et al., An Energy Sampling Replay-Based Continual Learning Framework, Eq. 2).

    L = mean of max(0, F - delta), where F = -logsumexp(z) is a clip's free energy. It pulls the free energy of one
    side down to delta, a running mean of the other side's.
    """

    weight: NonNegativeFloat = 0.01
    anchor: Literal["buffer", "current"] = "buffer"  # the side that sets delta

    @property
    def needs_memory(self) -> bool:
        return True

    def views(self, task: Task) -> Mapping[str, View]:
        return {} if task.main_has_memory else {REPLAY: View()}

    def begin_task(self, task: Task) -> None:
        self.state["delta"] = torch.tensor(torch.nan, device=task.device)

    def loss(self, step: Step) -> torch.Tensor:
        logits, anchors = step.rows(self.anchor)
        energy, delta = free_energy(logits[:, : step.task.seen_classes]), self.state["delta"]
        mean = masked_mean(energy.detach(), anchors)
        keep = torch.rand((), generator=step.generator, device=logits.device)
        updated = torch.where(delta.isnan(), mean, keep * delta + (1 - keep) * mean)
        self.state["delta"] = delta = torch.where(anchors.any(), updated, delta)
        return alignment(energy, delta.nan_to_num(), ~anchors & ~delta.isnan())
