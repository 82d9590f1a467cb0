"""Ridge regression in which every class counts the same, and the folds on which it is judged."""

import numpy as np
import torch

from vidcl.readouts.base import class_weights

FOLDS = 5
SELECTION_CLIPS = 1000  # settings are compared on about this many clips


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


def selection_sample(labels: torch.Tensor) -> torch.Tensor:
    """The rows on which settings are compared: all of them, or the first few of each class."""
    classes = labels.unique()
    each = max(SELECTION_CLIPS // len(classes), 4) if len(labels) > SELECTION_CLIPS else len(labels)
    return torch.cat([torch.where(labels == label)[0][:each] for label in classes]).sort().values


class Regression:
    """The normal equations of one training set, in whichever of the primal and dual forms is smaller."""

    def __init__(self, features: torch.Tensor, targets: torch.Tensor, labels: torch.Tensor) -> None:
        weights = class_weights(labels).double()
        self.centre, self.level = weights @ features / len(labels), weights @ targets / len(labels)
        roots = weights.sqrt()[:, None]
        self.rows, self.targets = (features - self.centre).mul_(roots), roots * (targets - self.level)
        self.dual = len(features) < features.shape[1]
        self.gram = self.rows @ self.rows.T if self.dual else self.rows.T @ self.rows

    def solve(self, penalty: float) -> torch.Tensor:
        """The weights [D, targets]."""
        factor = torch.linalg.cholesky(self.gram + penalty * torch.eye(len(self.gram)))
        if self.dual:
            return self.rows.T @ torch.cholesky_solve(self.targets, factor)
        return torch.cholesky_solve(self.rows.T @ self.targets, factor)

    def bias(self, weights: torch.Tensor) -> torch.Tensor:
        return self.level - self.centre @ weights
