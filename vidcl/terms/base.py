"""The one interface that methods and regularisers are made of."""

from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar, Literal

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, model_validator

from vidcl.terms.context import Step, Task, View


class Term(BaseModel):
    """Override the hooks that you need; they are listed in the order in which they run.

    Fields are options, set as `terms.<name>.<field>`. Whatever must survive a restart goes in `state`.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)

    weight: NonNegativeFloat = 1.0
    # What is multiplied by 1 - weight to make room for this term: the main classification loss,
    # all of the method's own terms, or nothing.
    discount: Literal["ce", "whole", "none"] = "none"

    classifies: ClassVar[bool] = False  # it is a method's main classification loss
    stores_logits: ClassVar[bool] = False

    @model_validator(mode="after")
    def check_discount(self) -> "Term":
        if self.discount != "none" and self.weight > 1:
            raise ValueError("weight must be at most 1 unless discount is none")
        return self

    @cached_property
    def state(self) -> dict[str, torch.Tensor]:
        return {}

    @property
    def needs_memory(self) -> bool:
        return False

    def views(self, task: Task) -> Mapping[str, View]:
        return {}

    def held_out(self, task: Task) -> np.ndarray:
        """Positions in `task.clips` that are not to be trained on."""
        return np.zeros(0, np.int64)

    def begin_task(self, task: Task) -> None:
        """Runs once a task, after the head has grown; not again when a run resumes."""

    def before_step(self, step: Step) -> None:
        """May move the weights before the forward pass."""

    def loss(self, step: Step) -> torch.Tensor | None:
        """The learner multiplies this by `weight`."""
        return None

    def add_gradient(self, step: Step) -> None:
        """May add to `step.gradients`."""

    def project_gradient(self, step: Step) -> None:
        """May change `step.gradients`, once all additions are in."""

    def after_update(self, step: Step) -> None:
        """Runs after the optimiser has stepped."""

    def end_task(self, task: Task) -> None:
        """Runs after the last step, before the memory is chosen."""


def masked_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The mean of the masked values; 0 if there are none."""
    return (values * mask).sum() / mask.sum().clamp_min(1)
