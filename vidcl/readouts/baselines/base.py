"""What the baselines share."""

import torch
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.readouts.base import HeldOut, Readout
from vidcl.readouts.regression import assign_folds


def held_out_fifth(examples: Examples) -> Tensor:
    """A mask of about a fifth of each class's groups. It never takes a class's last group."""
    return torch.from_numpy(assign_folds(examples.labels.numpy(), examples.groups) == 0)


class ClassStatistics(Readout):
    """A readout that describes each class by that class's features alone. Override `describe` and `forward`."""

    needs_every_class = True
    usual_temperature = 0.05

    def describe(self, by_class: list[Tensor]) -> dict[str, Tensor]:
        """The buffers that `forward` reads, from the features [N, D] of each class."""
        raise NotImplementedError

    def fit(self, examples: Examples) -> HeldOut:
        held = held_out_fifth(examples)
        self._keep(examples, ~held)
        scores = self(examples.features[held])
        self._keep(examples, torch.ones_like(held))
        return HeldOut(scores, torch.where(held)[0])

    def _keep(self, examples: Examples, rows: Tensor) -> None:
        by_class = [examples.features[rows & (examples.labels == label)] for label in range(examples.classes)]
        statistics = self.describe([part if len(part) else part.new_zeros(1, part.shape[1]) for part in by_class])
        for name, tensor in (statistics | {"present": torch.tensor([len(part) > 0 for part in by_class])}).items():
            self.register_buffer(name, tensor.contiguous())
