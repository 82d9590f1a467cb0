"""iCaRL's readout (Rebuffi et al., 2017)."""

import torch
import torch.nn.functional as F

from vidcl.features.examples import Examples
from vidcl.models.head import ABSENT
from vidcl.readouts.base import HeldOut, Readout, class_sums


class NearestMean(Readout):
    """The nearest mean of exemplars. For unit vectors that is the one with the largest dot product."""

    needs_every_class = True
    usual_temperature = 0.05
    means: torch.Tensor

    def fit(self, examples: Examples) -> HeldOut:
        features, labels, rows = examples.features, examples.labels, torch.arange(len(examples))
        unit = F.normalize(features, dim=1)
        if examples.mirrored is not None:
            unit += F.normalize(examples.mirrored, dim=1)
        sums = class_sums(unit, labels, examples.classes)
        self.register_buffer("means", F.normalize(sums, dim=1))
        # An exemplar must not count towards the mean that it is compared with.
        scores, to_others = self(features), F.cosine_similarity(features, sums[labels] - unit)
        scores[rows, labels] = torch.where(labels.bincount()[labels] > 1, to_others, scores[rows, labels])
        return HeldOut(scores, rows)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        has_exemplars = self.means.abs().sum(1) > 0
        return torch.where(has_exemplars, F.normalize(features, dim=1) @ self.means.T, ABSENT)
