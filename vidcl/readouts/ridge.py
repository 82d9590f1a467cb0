"""The closed-form readout: ridge regression in which every class counts the same, however few its clips.

It is a function of the set of clips alone, so the order in which classes arrive does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat

from vidcl.features.examples import Examples
from vidcl.models.head import ABSENT
from vidcl.readouts.base import HeldOut, Readout, ReadoutOptions, class_weights
from vidcl.readouts.calibration import fit_temperature
from vidcl.readouts.neighbours import column_scales

FOLDS = 5
SELECTION_CLIPS = 1000  # settings are compared on about this many clips
PENALTIES = (0.3, 0.1, 1.0, 3.0)  # the first is used where too few groups exist to hold any out
CLOSE = 1.05


@dataclass(frozen=True)
class Setting:
    weighting: tuple[float, ...]  # of the blocks of features
    penalty: float
    # Give all class vectors one length. A class with few clips has a short one, and loses close calls.
    aligned: bool


def assign_folds(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Deal each class's groups round the folds. -1 marks clips without which their class would be empty."""
    _, group_of = np.unique(groups, return_inverse=True)
    fold_of = np.full(group_of.max() + 1, -1)
    members = [np.unique(group_of[labels == label]) for label in np.unique(labels)]
    for own in sorted(members, key=lambda own: own.tolist()):
        undealt = own[fold_of[own] < 0]
        fold_of[undealt] = (own[0] + np.arange(len(undealt))) % FOLDS
    for own in members:
        if len(set(fold_of[own].tolist())) == 1:
            fold_of[own] = -1
    return fold_of[group_of]


class _Regression:
    """The normal equations of one training set, in whichever of the primal and dual forms is smaller."""

    def __init__(self, features: torch.Tensor, labels: torch.Tensor, classes: int) -> None:
        weights, targets = class_weights(labels).double()[:, None], F.one_hot(labels, classes).double()
        self.centre, self.prior = (weights * features).mean(0), (weights * targets).mean(0)
        self.rows, self.targets = weights.sqrt() * (features - self.centre), weights.sqrt() * (targets - self.prior)
        self.dual = len(features) < features.shape[1]
        self.gram = self.rows @ self.rows.T if self.dual else self.rows.T @ self.rows

    def solve(self, penalty: float) -> torch.Tensor:
        factor = torch.linalg.cholesky(self.gram + penalty * torch.eye(len(self.gram)))
        if self.dual:
            return self.rows.T @ torch.cholesky_solve(self.targets, factor)
        return torch.cholesky_solve(self.rows.T @ self.targets, factor)

    def affine(self, solution: torch.Tensor, aligned: bool) -> tuple[torch.Tensor, torch.Tensor]:
        present = self.prior > 0
        if aligned:
            lengths = solution.norm(dim=0)
            solution = solution * lengths[present].mean() / lengths.clamp_min(1e-9)
        return solution, torch.where(present, self.prior - self.centre @ solution, ABSENT)


def _held_out_scores(
    features: torch.Tensor, labels: torch.Tensor, folds: torch.Tensor, classes: int, settings: Sequence[Setting]
) -> dict[Setting, torch.Tensor]:
    """Each clip's scores from a fit that saw no clip of its group. Rows of fold -1 are left at 0."""
    scores = {setting: torch.zeros(len(labels), classes) for setting in settings}
    for fold in folds[folds >= 0].unique():
        held = folds == fold
        regression = _Regression(features[~held], labels[~held], classes)
        solutions = {penalty: regression.solve(penalty) for penalty in {setting.penalty for setting in settings}}
        for setting in settings:
            weight, bias = regression.affine(solutions[setting.penalty], setting.aligned)
            scores[setting][held] = (features[held] @ weight + bias).float()
    return scores


def _choose(examples: Examples, penalties: Sequence[float]) -> Setting:
    labels, classes, blocks = examples.labels, examples.classes, examples.blocks
    each = max(SELECTION_CLIPS // classes, 4) if len(labels) > SELECTION_CLIPS else len(labels)
    sample = torch.cat([torch.where(labels == label)[0][:each] for label in range(classes)]).sort().values
    features, labels = examples.features[sample].double(), labels[sample]
    folds = torch.from_numpy(assign_folds(labels.numpy(), examples.groups[sample.numpy()]))
    if classes < 2 or not (folds >= 0).any():
        return Setting(blocks.weightings[0], penalties[0], aligned=False)
    losses: dict[Setting, float] = {}
    for weighting in blocks.weightings:
        settings = [Setting(weighting, *rest) for rest in product(penalties, (False, True))]
        scaled = features * column_scales(features, blocks.widths, weighting)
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
        scales = column_scales(features, examples.blocks.widths, setting.weighting)
        features = features * scales
        regression = _Regression(features, labels, examples.classes)
        weight, bias = regression.affine(regression.solve(setting.penalty), setting.aligned)
        self.register_buffer("weight", (scales[:, None] * weight).T.float().contiguous())
        self.register_buffer("bias", bias.float())
        folds = torch.from_numpy(assign_folds(labels.numpy(), examples.groups))
        scores = _held_out_scores(features, labels, folds, examples.classes, [setting])[setting]
        return HeldOut(scores[folds >= 0], torch.where(folds >= 0)[0])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return F.linear(features, self.weight, self.bias)
