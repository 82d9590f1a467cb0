"""The one interface that methods and regularisers are made of."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import ClassVar, Literal, TypeVar, cast

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, model_validator
from torch import nn

from vidcl.seeding import draw_seed, stream
from vidcl.terms.context import Step, Task, View

Module = TypeVar("Module", bound=nn.Module)


class Term(BaseModel):
    """Override the hooks that you need; they are listed in the order in which they run.

    Fields are options, set as `terms.<name>.<field>`. Whatever must survive a restart goes in `state`.
    An `nn.Parameter` in `state` is trained with the network, and so is what `module` returns.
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

    @cached_property
    def _modules(self) -> dict[str, nn.Module]:
        return {}

    def module(self, task: Task, name: str, build: Callable[[], Module]) -> Module:
        """A module of this term's own, such as a projection head. It is built once, and then trained and saved."""
        if name not in self._modules:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(draw_seed(stream(task.config.seed, "term's module", name)))
                module = self._modules[name] = build().to(task.device)
            saved = {key: self.state[f"{name}/{key}"] for key in module.state_dict() if f"{name}/{key}" in self.state}
            module.load_state_dict(saved, strict=False, assign=True)
            self.state.update({f"{name}/{key}": value for key, value in module.state_dict(keep_vars=True).items()})
        return cast(Module, self._modules[name])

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

    def remap(self, old_to_new: np.ndarray) -> None:
        """Runs between tasks, when classes are merged or dropped (-1). Needed only for state that has a row a class."""


def masked_mean(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """The mean of the masked values; 0 if there are none."""
    return (values * mask).sum() / mask.sum().clamp_min(1)
