"""A model's accuracy on labelled files."""

from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch


@dataclass(frozen=True)
class Evaluation:
    """Accuracies are per cent."""

    clips: int
    accuracy: float
    mean_class_accuracy: float
    per_class: dict[str, float]
    seen_in_training: int  # clips left out, because the model has learnt from them
    other_classes: dict[str, int]  # clips left out, because the model does not have their class
    skipped: dict[str, str]  # name -> cause
    notes: dict[str, int] = field(default_factory=dict)  # what reading the data ignored or merged, with counts


@dataclass(frozen=True)
class Scored:
    scores: torch.Tensor
    labels: np.ndarray
    seen_in_training: int
    other_classes: dict[str, int]
    skipped: dict[str, str]

    def evaluation(self, classes: list[str], notes: dict[str, int] | None = None) -> Evaluation:
        right = 100.0 * (self.scores.argmax(1).numpy() == self.labels)
        per_class = {classes[label]: float(right[self.labels == label].mean()) for label in np.unique(self.labels)}
        left_out = self.seen_in_training, self.other_classes, self.skipped, dict(notes or {})
        return Evaluation(len(right), float(right.mean()), fmean(per_class.values()), per_class, *left_out)
