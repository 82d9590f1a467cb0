"""Matching the outputs of an earlier network: iCaRL's two forms, and DER."""

import copy
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat

from vidcl.hardware import send
from vidcl.models.network import ClipNetwork
from vidcl.terms.base import Term, masked_mean
from vidcl.terms.context import MAIN, REPLAY, Step, Task, View


class Taught(Term):
    """A term whose teacher is the network as it was when the task began."""

    # `live` runs the teacher on each view; `cached` runs it once a task, on one random view of each clip.
    teacher: Literal["cached", "live"] = "live"

    @cached_property
    def _teachers(self) -> dict[int, ClipNetwork]:
        return {}

    def begin_task(self, task: Task) -> None:
        if task.old_classes == 0:
            return
        if self.teacher == "cached":
            features = task.embedder.features(task.clips, task.rng("teacher"))
            with torch.no_grad():
                self.state["logits"] = task.network.head.corrected(features)[:, : task.old_classes]
        else:
            self.state.update({name: value.clone() for name, value in task.network.state_dict().items()})

    @torch.no_grad()
    def teacher_logits(self, step: Step) -> torch.Tensor:
        """[B, old classes], for the main batch."""
        task = step.task
        if self.teacher == "cached":
            return self.state["logits"].index_select(0, send(step.draws[MAIN].ids, task.device))
        if task.index not in self._teachers:
            self._teachers[task.index] = copy.deepcopy(task.network).eval().requires_grad_(False)
            self._teachers[task.index].load_state_dict(self.state)
        teacher = self._teachers[task.index]
        return teacher.head.corrected(teacher.encode(step.batch(MAIN)).mean(1))[:, : task.old_classes]

    def end_task(self, task: Task) -> None:
        self.state.clear()
        self._teachers.clear()


def sigmoid_distillation(logits: torch.Tensor, teacher: torch.Tensor) -> torch.Tensor:
    """Binary cross-entropy, summed over the teacher's classes and averaged over rows."""
    old = logits[:, : teacher.shape[1]]
    return F.binary_cross_entropy_with_logits(old, teacher.sigmoid(), reduction="sum") / len(logits)


class SigmoidDistillation(Taught):
    """The distillation of iCaRL (Rebuffi et al., CVPR 2017), as vCLIMB adds it to the cross-entropy.

    L = the mean over clips of the sum over old classes k of BCE(sigmoid(z_k), sigmoid(teacher's z_k)).
    """

    teacher: Literal["cached", "live"] = "cached"

    def loss(self, step: Step) -> torch.Tensor | None:
        if step.task.old_classes == 0:
            return None
        return sigmoid_distillation(step.main.logits, self.teacher_logits(step))


class BinaryTargets(Taught):
    """iCaRL's whole loss (Rebuffi et al., CVPR 2017), in Mammoth's form.

    L = the mean over clips and classes k of BCE(sigmoid(z_k), t_k). The target t_k is the sigmoid of the teacher's
    logit for an old class, and the one-hot label for any other.
    """

    classifies: ClassVar[bool] = True

    def loss(self, step: Step) -> torch.Tensor:
        logits, old = step.main.logits, step.task.old_classes
        targets = torch.zeros_like(logits).scatter_(1, step.main.labels[:, None], 1.0)
        if old:
            targets[:, :old] = self.teacher_logits(step).sigmoid()
        return F.binary_cross_entropy_with_logits(logits, targets)


class LogitReplay(Term):
    """DER (Buzzega et al., NeurIPS 2020): L = mean of (z - stored z)^2 on a draw from the memory.

    The logits of a replayed clip should stay what they were when it was stored.
    """

    weight: NonNegativeFloat = 0.3
    stores_logits: ClassVar[bool] = True

    @property
    def needs_memory(self) -> bool:
        return True

    def views(self, task: Task) -> Mapping[str, View]:
        return {REPLAY: View()}

    def loss(self, step: Step) -> torch.Tensor | None:
        if not step.has(REPLAY):
            return None
        replay, logits = step.view(REPLAY), step.task.memory.logits
        assert logits is not None and replay.draw.slots is not None
        stored = logits.index_select(0, send(replay.draw.slots, logits.device))
        return masked_mean((replay.logits - stored.nan_to_num()).square(), ~stored.isnan())
