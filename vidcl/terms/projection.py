"""GEM and A-GEM: turning the gradient so that it does not raise the loss on earlier tasks."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat

from vidcl.terms.base import Term
from vidcl.terms.context import Step, Task


def project_agem(gradient: torch.Tensor, reference: torch.Tensor) -> torch.Tensor:
    conflict = gradient.dot(reference).clamp_max(0)
    return gradient - conflict / reference.dot(reference).clamp_min(1e-30) * reference


def project_gem(gradient: torch.Tensor, references: torch.Tensor, margin: float) -> torch.Tensor:
    """Minimise v'(GG' + 0.001 I)v / 2 + (Gg)'v over v >= margin, and return g + G'v."""
    from scipy.optimize import nnls

    dots = (references @ gradient).cpu().double().numpy()
    if not (dots < 0).any() or not np.isfinite(dots).all():
        return gradient
    wide = references.cpu().double() if references.is_mps else references.double()
    gram = (wide @ wide.T).cpu().numpy() + 1e-3 * np.eye(len(dots))
    # With v = margin + u and gram = LL', this is the least squares |L'u + L^-1 q| over u >= 0.
    lower = np.linalg.cholesky(gram)
    excess, _ = nnls(lower.T, -np.linalg.solve(lower, dots + margin * gram.sum(1)))
    return gradient + gradient.new_tensor(excess + margin) @ references


def _flat(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat([part.reshape(-1) for part in parts])


def _past_tasks(task: Task) -> list[np.ndarray]:
    """The memory's clips of each earlier task."""
    ids = task.memory.slots.ids
    ids = ids[ids >= task.new_clips]
    origins = task.class_tasks[task.clips.labels[ids]]
    return [ids[origins == origin] for origin in np.unique(origins)]


def _memory_gradient(step: Step, ids: np.ndarray, size: int, key: int) -> torch.Tensor:
    batches = step.task.batches(step.task.clips[ids], size, "projection", *step.position, key)
    parts = (_flat(step.gradient(F.cross_entropy, batch)) * (len(batch.labels) / len(ids)) for batch in batches)
    return sum(parts, next(parts))


class Projection(Term):
    @property
    def needs_memory(self) -> bool:
        return True

    def project(self, gradient: torch.Tensor, step: Step, past: list[np.ndarray]) -> torch.Tensor:
        raise NotImplementedError

    def project_gradient(self, step: Step) -> None:
        if past := _past_tasks(step.task):
            parts = step.gradients
            projected = self.project(_flat(parts), step, past).split([part.numel() for part in parts])
            for part, values in zip(parts, projected, strict=True):
                part.copy_(values.view(part.shape))


class Gem(Projection):
    """GEM (Lopez-Paz and Ranzato, NeurIPS 2017): the nearest gradient g' with g' . g_t >= 0 for each past task t.

    g_t is the gradient on that task's memory. `project_gem` has the dual problem that is solved.
    """

    margin: NonNegativeFloat = 0.5

    def project(self, gradient: torch.Tensor, step: Step, past: list[np.ndarray]) -> torch.Tensor:
        size = step.task.replay_batch_size  # a task's whole memory would not fit in one pass of video
        references = [_memory_gradient(step, ids, size, key) for key, ids in enumerate(past)]
        return project_gem(gradient, torch.stack(references), self.margin)


class AveragedGem(Projection):
    """A-GEM (Chaudhry et al., ICLR 2019): g' = g - r * (g . r) / (r . r) if g . r < 0, and otherwise g.

    r is the gradient on one batch from the memory.
    """

    def project(self, gradient: torch.Tensor, step: Step, past: list[np.ndarray]) -> torch.Tensor:
        rng, each = step.task.rng("agem", *step.position), max(step.task.replay_batch_size // len(past), 1)
        ids = np.concatenate([rng.permutation(ids)[:each] for ids in past])
        return project_agem(gradient, _memory_gradient(step, ids, len(ids), 0))
