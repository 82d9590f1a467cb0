"""The closed-form readout: ridge regression in which every class counts the same, however few its clips.

It is a function of the set of clips alone, so the order in which classes arrive does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F

from vidcl.models.calibration import class_weights, fit_temperature
from vidcl.models.readouts import ABSENT, Affine
from vidcl.models.trunks import Block

FOLDS = 5
SELECTION_CLIPS = 1000  # settings are compared on about this many clips
# The first of each is used where too few groups exist to hold any out.
MOTION_GAINS = (1.0, 10.0, 100.0)
PENALTIES = (0.3, 0.1, 1.0, 3.0)
CLOSE = 1.05


@dataclass(frozen=True)
class Setting:
    motion_gain: float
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


def _column_scales(features: torch.Tensor, blocks: Sequence[Block], motion_gain: float) -> torch.Tensor:
    """Scales that give each block its share of a total variance of 1."""
    shares = torch.tensor([block.weight * (motion_gain if block.is_motion else 1) for block in blocks])
    widths = [block.width for block in blocks]
    variances = torch.stack([part.sum() for part in features.var(0, correction=0).split(widths)])
    return (shares / shares.sum() / variances.clamp_min(1e-3)).sqrt().repeat_interleave(torch.tensor(widths))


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


def _choose(
    features: torch.Tensor, labels: torch.Tensor, groups: np.ndarray, classes: int, blocks: Sequence[Block]
) -> Setting:
    each = max(SELECTION_CLIPS // classes, 4) if len(labels) > SELECTION_CLIPS else len(labels)
    sample = torch.cat([torch.where(labels == label)[0][:each] for label in range(classes)]).sort().values
    features, labels = features[sample], labels[sample]
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups[sample.numpy()]))
    if classes < 2 or not (folds >= 0).any():
        return Setting(MOTION_GAINS[0], PENALTIES[0], aligned=False)
    losses: dict[Setting, float] = {}
    for gain in MOTION_GAINS if any(block.is_motion for block in blocks) else MOTION_GAINS[:1]:
        settings = [Setting(gain, *rest) for rest in product(PENALTIES, (False, True))]
        scaled = features * _column_scales(features, blocks, gain)
        for setting, scores in _held_out_scores(scaled, labels, folds, classes, settings).items():
            losses[setting] = fit_temperature(scores[folds >= 0], labels[folds >= 0])[1]
    # Of two dozen settings one wins by luck, so the earliest that comes close to the best is taken.
    return next(setting for setting, loss in losses.items() if loss <= CLOSE * min(losses.values()))


def fit_ridge(
    features: torch.Tensor, labels: torch.Tensor, groups: np.ndarray, classes: int, blocks: Sequence[Block]
) -> tuple[Affine, torch.Tensor, torch.Tensor]:
    """The readout, with settings chosen on held-out groups; then the held-out scores, and their labels."""
    features, labels = features.cpu().double(), labels.cpu()
    setting = _choose(features, labels, groups, classes, blocks)
    scales = _column_scales(features, blocks, setting.motion_gain)
    features = features * scales
    regression = _Regression(features, labels, classes)
    weight, bias = regression.affine(regression.solve(setting.penalty), setting.aligned)
    folds = torch.from_numpy(assign_folds(labels.numpy(), groups))
    scores = _held_out_scores(features, labels, folds, classes, [setting])[setting]
    return Affine((scales[:, None] * weight).T.float(), bias.float()), scores[folds >= 0], labels[folds >= 0]
