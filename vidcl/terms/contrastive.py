"""PIVOT's loss, which draws a clip's feature to the text tower's vector of its class's name."""

from typing import ClassVar

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat

from vidcl.errors import InputError
from vidcl.terms.base import Term
from vidcl.terms.context import Step, Task


class NameContrast(Term):
    """The contrastive loss of PIVOT (Villa et al., CVPR 2023), which is CLIP's.

    With S[i, j] = scale * cos(clip i, name of clip j's class), L = (CE(S, diagonal) + CE(S.T, diagonal)) / 2.
    The names become the rows of a frozen cosine head, so the `linear` readout picks the nearest name.
    """

    scale: PositiveFloat = 100.0  # CLIP's learnt scale
    classifies: ClassVar[bool] = True

    def begin_task(self, task: Task) -> None:
        head = task.network.head
        if task.names is None or not head.cosine or task.names.shape[1] != head.weight.shape[1]:
            raise InputError(
                "The contrastive term needs model.text=true, model.cosine=true, and features as wide as the text "
                "tower's. Without a text tower, use method=replay with model.tail=transformer."
            )
        head.requires_grad_(False)
        head.weight[: len(task.names)] = task.names.to(task.device)

    def loss(self, step: Step) -> torch.Tensor:
        names = step.task.network.head.weight[step.main.labels]
        similarities = self.scale * F.normalize(step.main.features, dim=1) @ names.T
        diagonal = torch.arange(len(names), device=names.device)
        return (F.cross_entropy(similarities, diagonal) + F.cross_entropy(similarities.T, diagonal)) / 2
