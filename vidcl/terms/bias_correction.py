"""BiC: softmax distillation, then a correction of the newest logits fitted on held-out clips."""

from typing import Annotated, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat

from vidcl.hardware import send
from vidcl.terms.context import Step, Task
from vidcl.terms.distillation import Taught


def fit_correction(logits: torch.Tensor, labels: torch.Tensor, old_classes: int) -> tuple[float, float]:
    """The (a, b) for which a * z + b on the new classes' logits gives the least cross-entropy."""
    logits, labels = logits.detach().cpu().double(), labels.cpu()
    identity = torch.tensor([1.0, 0.0], dtype=torch.float64)
    line = identity.clone().requires_grad_()
    solver = torch.optim.LBFGS([line], max_iter=100, line_search_fn="strong_wolfe")

    def objective() -> torch.Tensor:
        solver.zero_grad()
        corrected = torch.cat([logits[:, :old_classes], line[0] * logits[:, old_classes:] + line[1]], 1)
        # The prior keeps the fit finite when a few held-out clips can be separated perfectly.
        loss = F.cross_entropy(corrected, labels) + 0.1 * (line - identity).square().sum() / len(labels)
        loss.backward()
        return loss

    solver.step(objective)
    scale, shift = line.tolist()
    return scale, shift


class BiasCorrection(Taught):
    """BiC (Wu et al., CVPR 2019): L = (1 - s) * CE(z, y) + s * T^2 * CE(z_old / T, softmax(teacher's z / T)).

    s is the old classes' share of all classes, and T the temperature. After the task, the new classes' logits become
    a * z + b, with a and b fitted on held-out clips.
    """

    temperature: PositiveFloat = 2.0
    hold_out: Annotated[float, Field(gt=0, lt=1)] = 0.1
    classifies: ClassVar[bool] = True

    @property
    def needs_memory(self) -> bool:
        return True

    def held_out(self, task: Task) -> np.ndarray:
        """The same number of clips of every class, old or new; a class's only clip is never taken."""
        if task.old_classes in (0, task.seen_classes):
            return super().held_out(task)
        each = max(round(self.hold_out * (len(task.clips) - task.new_clips) / task.old_classes), 1)
        rng, labels = task.rng("hold out"), task.clips.labels
        members = [rng.permutation(np.flatnonzero(labels == label)) for label in range(task.seen_classes)]
        return np.concatenate([rows[: min(each, len(rows) - 1)] for rows in members])

    def loss(self, step: Step) -> torch.Tensor:
        old, seen, t = step.task.old_classes, step.task.seen_classes, self.temperature
        logits = step.main.logits[:, :seen]
        loss = F.cross_entropy(logits, step.main.labels)
        if old == 0:
            return loss
        distillation = t * t * F.cross_entropy(logits[:, :old] / t, (self.teacher_logits(step) / t).softmax(1))
        share = old / seen if old < seen else 0.5  # more clips of known classes must still be learnt
        return (1 - share) * loss + share * distillation

    def end_task(self, task: Task) -> None:
        super().end_task(task)
        head, held = task.network.head, task.clips[self.held_out(task)]
        head.scale.fill_(1)
        head.shift.zero_()
        if (held.labels < task.old_classes).any() and (held.labels >= task.old_classes).any():
            logits = task.embedder.logits(task.embedder.features(held))[:, : task.seen_classes]
            scale, shift = fit_correction(logits, send(held.labels, task.device), task.old_classes)
            head.scale[task.old_classes : task.seen_classes] = scale
            head.shift[task.old_classes : task.seen_classes] = shift
