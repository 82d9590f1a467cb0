"""The closed-form readout: ridge regression in which every class counts the same, however few its clips.

It is a function of the set of clips alone, so the order in which classes arrive does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat

from vidcl.features.examples import Examples
from vidcl.models.head import ABSENT
from vidcl.readouts.base import HeldOut, Readout, ReadoutOptions
from vidcl.readouts.calibration import fit_temperature
from vidcl.readouts.neighbours import column_scales
from vidcl.readouts.regression import Regression, assign_folds, selection_sample

PENALTIES = (0.3, 0.1, 1.0, 3.0)  # the first is used where too few groups exist to hold any out
CLOSE = 1.05


@dataclass(frozen=True)
class Setting:
    weighting: tuple[float, ...]  # of the blocks of features
    penalty: float
    # Give all class vectors one length. A class with few clips has a short one, and loses close calls.
    aligned: bool


def _affine(regression: Regression, solution: torch.Tensor, aligned: bool) -> tuple[torch.Tensor, torch.Tensor]:
    present = regression.level > 0
    if aligned:
        lengths = solution.norm(dim=0)
        solution = solution * lengths[present].mean() / lengths.clamp_min(1e-9)
    return solution, torch.where(present, regression.bias(solution), ABSENT)


def _one_hot_regression(features: torch.Tensor, labels: torch.Tensor, classes: int) -> Regression:
    return Regression(features, F.one_hot(labels, classes).double(), labels)


def _held_out_scores(
    features: torch.Tensor, labels: torch.Tensor, folds: torch.Tensor, classes: int, settings: Sequence[Setting]
) -> dict[Setting, torch.Tensor]:
    """Each clip's scores from a fit that saw no clip of its group. Rows of fold -1 are left at 0."""
    scores = {setting: torch.zeros(len(labels), classes) for setting in settings}
    for fold in folds[folds >= 0].unique():
        held = folds == fold
        regression = _one_hot_regression(features[~held], labels[~held], classes)
        solutions = {penalty: regression.solve(penalty) for penalty in {setting.penalty for setting in settings}}
        for setting in settings:
            weight, bias = _affine(regression, solutions[setting.penalty], setting.aligned)
            scores[setting][held] = (features[held] @ weight + bias).float()
    return scores


def _choose(examples: Examples, penalties: Sequence[float]) -> Setting:
    labels, classes, blocks = examples.labels, examples.classes, examples.blocks
    sample = selection_sample(labels)
    features, labels = examples.features[sample].double(), labels[sample]
    folds = torch.from_numpy(assign_folds(labels.numpy(), examples.groups[sample.numpy()]))
    if classes < 2 or not (folds >= 0).any():
        return Setting(blocks.weightings[0], penalties[0], aligned=False)
    losses: dict[Setting, float] = {}
    for weighting in blocks.weightings:
        settings = [Setting(weighting, *rest) for rest in product(penalties, (False, True))]
        scaled = features * column_scales(features, blocks, weighting)
        for setting, scores in _held_out_scores(scaled, labels, folds, classes, settings).items():
            losses[setting] = fit_temperature(scores[folds >= 0], labels[folds >= 0])[1]
    # Of two dozen settings one wins by luck, so the earliest that comes close to the best is taken.
    return next(setting for setting, loss in losses.items() if loss <= CLOSE * min(losses.values()))


class RidgeOptions(ReadoutOptions):
    penalty: PositiveFloat | None = None  # by default it is chosen on held-out groups


class Ridge(Readout):
    Options = RidgeOptions
    usual_temperature = 0.1
    weight: torch.Tensor
    bias: torch.Tensor

    def fit(self, examples: Examples) -> HeldOut:
        setting = _choose(examples, [self.options.penalty] if self.options.penalty else PENALTIES)
        features, labels = examples.features.double(), examples.labels
        scales = column_scales(features, examples.blocks, setting.weighting)
        features = features * scales
        regression = _one_hot_regression(features, labels, examples.classes)
        weight, bias = _affine(regression, regression.solve(setting.penalty), setting.aligned)
        self.register_buffer("weight", (scales[:, None] * weight).T.float().contiguous())
        self.register_buffer("bias", bias.float())
        folds = torch.from_numpy(assign_folds(labels.numpy(), examples.groups))
        scores = _held_out_scores(features, labels, folds, examples.classes, [setting])[setting]
        return HeldOut(scores[folds >= 0], torch.where(folds >= 0)[0])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return F.linear(features, self.weight, self.bias)
