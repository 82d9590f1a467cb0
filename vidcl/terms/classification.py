"""Cross-entropy losses."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveInt

from vidcl.models.head import ABSENT
from vidcl.terms.base import Term
from vidcl.terms.context import REPLAY, Step, Task, View


class CrossEntropy(Term):
    """L = -mean of ln softmax(z)[y] over the main batch, for logits z and labels y."""

    classifies: ClassVar[bool] = True

    def loss(self, step: Step) -> torch.Tensor:
        return F.cross_entropy(step.main.logits, step.main.labels)


class ReplayCrossEntropy(Term):
    """The beta term of DER++ (Buzzega et al., NeurIPS 2020): L = CE(z, y) on a draw from the memory of its own."""

    weight: NonNegativeFloat = 0.5

    @property
    def needs_memory(self) -> bool:
        return True

    def views(self, task: Task) -> Mapping[str, View]:
        return {"second replay": View()}

    def loss(self, step: Step) -> torch.Tensor | None:
        if not step.has("second replay"):
            return None
        replay = step.view("second replay")
        return F.cross_entropy(replay.logits, replay.labels)


class AsymmetricCrossEntropy(Term):
    """ER-ACE (Caccia et al., ICLR 2022): L = CE(z, y), with the softmax over some classes only.

    New clips compete only with the classes of their batch, and with those still to come.
    """

    classifies: ClassVar[bool] = True

    def loss(self, step: Step) -> torch.Tensor:
        logits, labels = step.main.logits, step.main.labels
        classes = torch.arange(logits.shape[1], device=logits.device)
        largest = self.state["largest label"] = labels.max().maximum(self.state.get("largest label", classes[0]))
        if step.task.index > 0:
            competing = (classes == labels[:, None]).any(0) | (classes >= largest)
            logits = logits.masked_fill(~competing, ABSENT)
        return F.cross_entropy(logits, labels)

    def remap(self, old_to_new: np.ndarray) -> None:
        if "largest label" in self.state:
            self.state["largest label"].fill_(old_to_new.max())


class AceReplay(Term):
    """The second term of ER-ACE (Caccia et al., ICLR 2022): the unmasked CE(z, y) on the memory, from task two on."""

    @property
    def needs_memory(self) -> bool:
        return True

    def views(self, task: Task) -> Mapping[str, View]:
        return {REPLAY: View()} if task.index > 0 else {}

    def loss(self, step: Step) -> torch.Tensor | None:
        if step.task.index == 0 or not step.has(REPLAY):
            return None
        return F.cross_entropy(step.view(REPLAY).logits, step.view(REPLAY).labels)


class TemporalConsistency(Term):
    """vCLIMB's TC (Villa et al., CVPR 2022): L = CE(z', y), where z' are the logits of a few frames of each clip.

    The clip must also be recognised from the frames that the memory would keep.
    """

    weight: NonNegativeFloat = 0.5
    discount: Literal["ce", "whole", "none"] = "ce"
    frames: PositiveInt | None = None  # by default, memory.frames

    def views(self, task: Task) -> Mapping[str, View]:
        kept = task.config.memory.frames
        return {"sparse": View("main", self.frames or (None if kept == "all" else kept))}

    def loss(self, step: Step) -> torch.Tensor:
        return F.cross_entropy(step.view("sparse").logits, step.view("sparse").labels)
