"""Information maximisation (IM) and entropy minimisation (EM), on clip-level predictions."""

from collections.abc import Mapping
from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, SerializerFunctionWrapHandler, model_serializer

from vidcl.models.head import ABSENT
from vidcl.terms.base import Term, masked_mean
from vidcl.terms.context import REPLAY, Step, Target, Task, View


def mean_entropy(logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """L_ent: low when each prediction is confident."""
    log_p = logits.log_softmax(1)
    return masked_mean(-(log_p.exp() * log_p).sum(1), rows)


def negative_marginal_entropy(logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """L_div: low when the predictions together cover all classes evenly."""
    log_p = logits.log_softmax(1).masked_fill(~rows[:, None], ABSENT)
    log_marginal = log_p.logsumexp(0) - rows.sum().clamp_min(1).to(logits.dtype).log()
    return (log_marginal.exp() * log_marginal).sum()


class EntropyMinimization(Term):
    """EM (Alssum et al., arXiv:2512.01818, Eq. 4): L_ent = -mean over clips of sum_k p_k ln p_k."""

    weight: NonNegativeFloat = 0.5
    discount: Literal["ce", "whole", "none"] = "ce"
    target: Target = "current"
    classes: Literal["all", "seen"] = "all"  # they differ only with a fixed head

    @property
    def needs_memory(self) -> bool:
        return self.target == "buffer"

    def views(self, task: Task) -> Mapping[str, View]:
        return {} if self.target == "current" or task.main_has_memory else {REPLAY: View()}

    def loss(self, step: Step) -> torch.Tensor:
        logits, rows = step.rows(self.target)
        return self.penalty(logits[:, : step.task.seen_classes] if self.classes == "seen" else logits, rows)

    def penalty(self, logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return mean_entropy(logits, rows)


class InformationMaximization(EntropyMinimization):
    """IM (Alssum et al., arXiv:2512.01818, Eq. 2): entropy * L_ent + L_div.

    L_div = sum_k m_k ln m_k, where m is the mean of the batch's predictions.

    With the paper's `entropy` of 1, that is minus the mutual information of clips and predictions. L_ent sharpens
    predictions for the newest classes, which undoes what L_div gains for the old ones, so less of it can do better.
    """

    entropy: NonNegativeFloat = 1.0

    @model_serializer(mode="wrap")
    def without_usual_entropy(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Options name a run's folder, and runs that began without this one must still be found."""
        return {key: value for key, value in serialize(self).items() if (key, value) != ("entropy", 1.0)}

    def penalty(self, logits: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        return self.entropy * mean_entropy(logits, rows) + negative_marginal_entropy(logits, rows)
