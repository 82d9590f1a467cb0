"""Ridge regression in which every class counts the same, solved from the products of clips, and its folds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vidcl.readouts.base import class_weights

FOLDS = 5
SELECTION_CLIPS = 1000  # settings are compared on about this many clips
LEAST_A_CLASS = 4


@dataclass(frozen=True)
class Setting:
    weighting: tuple[float, ...]  # of the blocks of features
    penalty: float
    # Give all class vectors one length. A class with few clips has a short one, and loses close calls.
    aligned: bool = False


def alignment(squared_lengths: Tensor, present: Tensor) -> Tensor:
    """The factors [..., classes] that give each class's vector the mean length of those that are `present`."""
    lengths = squared_lengths.clamp_min(0).sqrt()
    return lengths[..., present].mean(-1, keepdim=True) / lengths.clamp_min(1e-9)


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


def selection_sample(labels: Tensor) -> Tensor:
    """All rows, or the first few of each class."""
    classes = labels.unique()
    each = max(SELECTION_CLIPS // len(classes), LEAST_A_CLASS) if len(labels) > SELECTION_CLIPS else len(labels)
    return torch.cat([torch.where(labels == label)[0][:each] for label in classes]).sort().values


class DualRegression:
    """It needs only the products of the clips with each other, which all folds and all penalties share."""

    def __init__(self, products: Tensor, targets: Tensor, labels: Tensor) -> None:
        self.weights, self.present = class_weights(labels).double(), labels.bincount(minlength=targets.shape[1]) > 0
        self.shares = self.weights / self.weights.sum()  # of each clip in the centre
        self.with_centre, self.level = products @ self.shares, self.shares @ targets
        self.products = products - self.with_centre
        self.products -= (self.products @ self.shares)[:, None]
        self.targets = targets - self.level

    def solve(self, penalty: float) -> Tensor:
        """[N, classes]: each class's vector, as a combination of the clips."""
        penalised = self.products.clone()
        penalised.diagonal().add_(penalty / self.weights)
        return torch.cholesky_solve(self.targets, torch.linalg.cholesky(penalised))

    def finished(self, solution: Tensor, setting: Setting) -> Tensor:
        if not setting.aligned:
            return solution
        fitted = self.targets - setting.penalty / self.weights[:, None] * solution
        return solution * alignment((solution * fitted).sum(0), self.present)

    def bias(self, solution: Tensor) -> Tensor:
        return self.level - self.with_centre @ solution


def held_out_scores(
    products: Tensor, targets: Tensor, labels: Tensor, folds: Tensor, settings: Sequence[Setting]
) -> Iterator[Tensor]:
    """For each setting, the scores of the rows that have a fold, each from a fit that did not see that fold."""
    scores = targets.new_zeros(len(settings), *targets.shape)
    for fold in folds[folds >= 0].unique():
        held = folds == fold
        with_rest = products[:, ~held]
        regression = DualRegression(with_rest[~held], targets[~held], labels[~held])
        solutions = {penalty: regression.solve(penalty) for penalty in {setting.penalty for setting in settings}}
        for own, setting in zip(scores, settings, strict=True):
            solution = regression.finished(solutions[setting.penalty], setting)
            own[held] = with_rest[held] @ solution + regression.bias(solution)
    return (own[folds >= 0] for own in scores)
