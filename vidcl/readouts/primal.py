"""Ridge regression solved from sums over the clips, for more clips than their products could be kept of."""

from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.features.pieces import ROWS, product
from vidcl.readouts.guessing import Prior
from vidcl.readouts.regression import Setting, alignment
from vidcl.readouts.sums import sums_of
from vidcl.readouts.triangles import Cholesky

BATCH = 384  # about as many rows are held out at a time
LEAST_GROUPS = 3  # in a sample. Where a group is a person, one alone would say little.


class PrimalRegression:
    """It works in the precision of `scales`, on features that are centred and then scaled."""

    def __init__(self, examples: Examples, scales: Tensor, setting: Setting, prior: Prior | None) -> None:
        self._examples, self._scales, self._prior, self._aligned = examples, scales, prior, setting.aligned
        self._counts = examples.labels.bincount(minlength=examples.classes)
        self._present = self._counts > 0
        self._class_weight = len(examples) / int(self._present.sum())  # of all clips of one class together
        means = scales.new_zeros(examples.classes, len(scales))
        for features, labels in zip(examples.features.split(ROWS), examples.labels.split(ROWS), strict=True):
            means.index_add_(0, labels, features.to(scales.dtype))
        means /= self._counts.clamp_min(1)[:, None]
        self._centre = means.sum(0) / self._present.sum()
        sums = sums_of(examples, self._centre, prior)
        self._factor = Cholesky(sums.scatter, scales * self._class_weight**0.5, setting.penalty)
        # Each class's mean clip, and the mean of its targets.
        self._means = means.sub_(self._centre).mul_(scales).mul_(self._present[:, None])
        self._targets = torch.eye(examples.classes, dtype=scales.dtype)
        moments = self._means * self._class_weight
        if prior and sums.guessed is not None:
            self._targets -= prior.trust * prior.class_guesses
            moments.addcmul_(sums.guessed * scales, prior.trust[:, None], value=-self._class_weight)
        self._level = self._targets[self._present].mean(0)
        self._vectors = self._factor.backward(self._factor.forward(moments))
        self._squared_lengths = torch.linalg.vector_norm(self._vectors, dim=1).square()

    def affine(self) -> tuple[Tensor, Tensor]:
        """The weights [classes, D] and the bias, for features as the examples have them."""
        weight = self._vectors * self._scales
        if self._aligned:
            weight *= alignment(self._squared_lengths, self._present)[:, None]
        return weight, self._level - weight @ self._centre

    def without_own_group(self, rows: Tensor) -> Tensor:
        """For rows that are whole groups, the scores [len(rows), classes] that a fit without the row's group gives.

        The group's clips are replaced by the mean of their class's other clips, so that no class loses weight or
        gains from being left alone. That is a change of low rank, and its effect follows from this fit.
        """
        scores = torch.zeros(len(rows), self._examples.classes)
        groups = self._examples.groups[rows.numpy()]
        for batch in _batches(groups):
            scores[batch] = self._downdated(rows[batch], groups[batch]).float()
        return scores

    def _downdated(self, rows: Tensor, groups: np.ndarray) -> Tensor:
        features, labels = self._examples.features.index_select(0, rows), self._examples.labels[rows]
        points = (features - self._centre).mul_(self._scales)
        prior = self._prior.scores(features) if self._prior else points.new_zeros(())
        targets = F.one_hot(labels, self._examples.classes) - prior

        # One stand-in for each class of each group.
        (own_group, own_class), stand_in = np.unique([groups, labels.numpy()], axis=1, return_inverse=True)
        members, classes = torch.from_numpy(stand_in.ravel()), torch.from_numpy(own_class)
        sizes, replaced = self._counts[classes].to(points.dtype), members.bincount()

        def with_stand_ins(values: Tensor, class_means: Tensor) -> Tensor:
            others = (class_means[classes] * sizes[:, None]).index_add_(0, members, values, alpha=-1)
            return torch.cat([values, others.div_((sizes - replaced)[:, None])])

        points, targets = with_stand_ins(points, self._means), with_stand_ins(targets, self._targets)
        changes = self._class_weight * torch.cat([-1 / sizes[members], replaced / sizes])  # of the rows' weights
        group = torch.from_numpy(np.concatenate([groups, own_group]))
        errors = targets - self._level - product(points, self._vectors)
        whitened = self._factor.forward(points)
        # How far each row moves the fit at the other rows of its group. The second term is the bias's part.
        influence = (product(whitened, whitened) + 1 / len(self._examples)) * (group[:, None] == group)
        errors = torch.linalg.solve(torch.eye(len(group)) + influence * changes, errors)
        scores = (targets - errors)[: len(rows)]
        if self._aligned:
            factors = self._alignment_after(self._factor.backward(whitened), changes[:, None] * errors, group)
            scores = self._level + (scores - self._level) * factors[: len(rows)]
        return scores + prior

    def _alignment_after(self, directions: Tensor, amounts: Tensor, group: Tensor) -> Tensor:
        """For each row, the `alignment` once its group has added `amounts.T @ directions` to the class vectors."""
        same = (group[:, None] == group).to(amounts.dtype)
        overlaps = 2 * product(directions, self._vectors) + (product(directions, directions) * same) @ amounts
        return alignment(self._squared_lengths + same @ (amounts * overlaps), self._present)


def _batches(groups: np.ndarray) -> Iterator[np.ndarray]:
    """Positions, such that no group is divided."""
    order = np.argsort(groups, kind="stable")
    batch = np.searchsorted(groups[order], groups[order]) // BATCH
    return (order[batch == number] for number in np.unique(batch))


def judged_rows(labels: np.ndarray, groups: np.ndarray, about: int | None) -> np.ndarray:
    """The rows of the groups that can be held out. With `about`, those of only so many groups of each class.

    The classes take turns, and each gives at least one group. Groups go by their numbers, which are hashes.
    """
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    own_class, own_group = csr_array((np.ones(len(labels), bool), (labels, group))).sorted_indices().nonzero()
    free = ~np.isin(np.arange(len(sizes)), own_group[np.bincount(own_class)[own_class] == 1])
    if about is not None and free.any():
        own_class, own_group = own_class[free[own_group]], own_group[free[own_group]]
        turn = np.full(len(sizes), len(sizes))
        np.minimum.at(turn, own_group, np.arange(len(own_class)) - np.searchsorted(own_class, own_class))
        enough = (np.bincount(turn, sizes).cumsum() >= about) & (np.bincount(turn).cumsum() >= LEAST_GROUPS)
        free &= turn <= (enough.argmax() if enough.any() else len(sizes))
    return np.flatnonzero(free[group])
