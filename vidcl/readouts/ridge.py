"""The closed-form readout: ridge regression in which every class counts the same, however few its clips.

It is a function of the set of clips alone, so the order in which classes arrive does not matter.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat

from vidcl.features.examples import Examples
from vidcl.models.head import ABSENT
from vidcl.readouts.base import HeldOut, Readout, ReadoutOptions
from vidcl.readouts.calibration import fit_temperature
from vidcl.readouts.fitting import fit_regression
from vidcl.readouts.regression import Setting, assign_folds, held_out_scores
from vidcl.readouts.search import Sample, searched

PENALTIES = (0.3, 0.1, 1.0, 3.0)  # the first is used where too few groups exist to hold any out
CLOSE = 1.05


def _losses(settings: Sequence[Setting], sample: Sample) -> torch.Tensor:
    """One for each setting. They are all 0 if nothing can be held out."""
    labels, losses = sample.labels, list[float]()
    folds = torch.from_numpy(assign_folds(labels.numpy(), sample.groups))
    if not (folds >= 0).any() or not labels.any():
        return torch.zeros(len(settings))
    for weighting, products in zip(sample.blocks.weightings, sample.products(), strict=True):
        own = [setting for setting in settings if setting.weighting is weighting]
        for scores in held_out_scores(products, F.one_hot(labels).double(), labels, folds, own):
            losses.append(fit_temperature(scores.float(), labels[folds >= 0])[1])
    return torch.tensor(losses)


def _choose(examples: Examples, penalties: Sequence[float]) -> Setting:
    settings = [Setting(*parts) for parts in product(examples.blocks.weightings, penalties, (False, True))]
    losses = searched(examples, "ridge", penalties, partial(_losses, settings))
    # Of two dozen settings one wins by luck, so the earliest that comes close to the best is taken.
    return next(setting for setting, loss in zip(settings, losses, strict=True) if loss <= CLOSE * losses.min())


class RidgeOptions(ReadoutOptions):
    penalty: PositiveFloat | None = None  # by default it is chosen on held-out groups


class Ridge(Readout):
    Options = RidgeOptions
    takes_half = True
    usual_temperature = 0.1
    weight: torch.Tensor
    bias: torch.Tensor

    def fit(self, examples: Examples) -> HeldOut:
        setting = _choose(examples, [self.options.penalty] if self.options.penalty else PENALTIES)
        weight, bias, held_out = fit_regression(examples, setting)
        absent = examples.labels.bincount(minlength=examples.classes) == 0
        self.register_buffer("weight", weight)
        self.register_buffer("bias", bias.masked_fill_(absent, ABSENT))
        held_out.scores.masked_fill_(absent, ABSENT)
        return held_out

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return F.linear(features, self.weight, self.bias)
