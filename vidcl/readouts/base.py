"""The interface of a readout."""

from typing import Any, ClassVar, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict
from torch import nn

from vidcl.features.examples import Examples
from vidcl.models.head import Head


class HeldOut(NamedTuple):
    """Scores [len(rows), classes] of some examples, each from a fit that did not see that example."""

    scores: torch.Tensor
    rows: torch.Tensor


class ReadoutOptions(BaseModel):
    """Set as `readouts.<name>.<field>`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Readout(nn.Module):
    """Override `fit`, which keeps its result with `register_buffer`, and `forward`: features [N, D] to scores."""

    Options: ClassVar[type[ReadoutOptions]] = ReadoutOptions
    needs_examples: ClassVar[bool] = True
    needs_every_class: ClassVar[bool] = False  # a class without an example would never be predicted
    needs_trained_head: ClassVar[bool] = False
    uses_names: ClassVar[bool] = False  # so it can have a class that has no clips
    takes_half: ClassVar[bool] = False  # `fit` takes the 16-bit features of a large bank, which spares a copy
    usual_temperature: ClassVar[float] = 1.0  # for a model with no held-out scores to fit one to

    def __init__(self, options: Any, head: Head) -> None:
        super().__init__()
        self.options = options

    @property
    def is_ready(self) -> bool:
        return bool(self.state_dict())

    def fit(self, examples: Examples) -> HeldOut:
        """Runs after each task, on what the memory holds."""
        raise NotImplementedError

    def tensors(self) -> dict[str, torch.Tensor]:
        """What a saved model keeps of this readout."""
        return dict(self.named_buffers(recurse=False))


def class_weights(labels: torch.Tensor) -> torch.Tensor:
    """A weight a clip, such that every class counts the same and the mean is 1."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()


def class_sums(features: torch.Tensor, labels: torch.Tensor, classes: int) -> torch.Tensor:
    # On the CPU, where index_add_ sums in a fixed order.
    return torch.zeros(classes, features.shape[1]).index_add_(0, labels.cpu(), features.cpu())
