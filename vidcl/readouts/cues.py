"""The readout of the default recipe: ridge regression on weighted cues, with the classes' names as a prior.

1. No cue is best on all footage, so the cues are weighed on the hardest split that the data has. Each class is cut in
   two where its scenes differ most, and each half must predict the other. A cue that only knows the place fails
   there, even where clips of one recording were not grouped.
2. The guess that a vision-language model makes from the names is trusted as far as it agrees with the labels, and the
   regression learns what is left. Names that mean nothing thus do no harm.

It is a function of the set of clips and names alone, so the order in which they arrive does not matter.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.readouts.base import HeldOut, Readout, class_weights
from vidcl.readouts.neighbours import column_scales
from vidcl.readouts.regression import Regression, assign_folds, selection_sample

PENALTIES = (0.1, 0.3, 1.0)
UNTESTED_PENALTY = 0.3
PAIRINGS = 4  # ways to put the halves of different classes together
EVIDENCE = 50  # a comparison of settings counts as at most this many independent clips
NAME_SHARPNESS = 20.0  # turns cosines with names into logits
NAME_ONLY_TRUST = 2.0  # of a class with no clips, which must compete with learnt ones
NAMES_FIT = 0.2  # from this trust on, the vision-language model evidently understands the footage


def _guess(features: Tensor, names: Tensor) -> Tensor:
    """Class probabilities from the names alone. The first block of features is in the space of the names."""
    return (NAME_SHARPNESS * features[:, : names.shape[1]] @ names.T).softmax(1)


def _trust(guesses: Tensor, labels: Tensor) -> Tensor:
    """For each class: the slope of the labels on the guesses, less two standard errors, from 0 to 1."""
    has_clips, weights = labels.bincount(minlength=guesses.shape[1]) > 0, class_weights(labels)[:, None]
    x, y = guesses[:, has_clips], F.one_hot(labels, len(has_clips))[:, has_clips].double()
    x, y = x - (weights * x).mean(0), y - (weights * y).mean(0)
    spread = (weights * x * x).sum() + 1e-6
    slope = (weights * x * y).sum() / spread
    error = ((weights * (y - slope * x).square()).mean() / spread).sqrt()
    return torch.where(has_clips, (slope - 2 * error).clamp(0, 1), NAME_ONLY_TRUST)


def scene_halves(scenes: Tensor, labels: Tensor, groups: np.ndarray) -> Tensor:
    """[PAIRINGS, N]: each clip's half, 0 or 1. It is -1 where the class has one scene, and so is never held out."""
    halves = torch.full((PAIRINGS, len(labels)), -1)
    for label in labels.unique():
        own = labels == label
        member = F.one_hot(torch.from_numpy(groups)[own].unique(return_inverse=True)[1]).double()
        points = member @ (member.T @ scenes[own] / member.sum(0)[:, None])  # each clip stands at its group's mean
        points = points - points.mean(0)
        direction = torch.linalg.svd(points, full_matrices=False).Vh[0]
        direction = direction * direction[direction.abs().argmax()].sign()
        along = points @ direction
        ordered, count = along.sort().values, torch.arange(1, len(along))
        if (gaps := ordered.diff() > 1e-9).any():
            # Otsu's cut, which leaves the most variance between the sides, and never falls inside a group.
            place = (ordered.cumsum(0)[:-1].square() / (count * (len(along) - count)) * gaps).argmax()
            # The direction's signs serve as coin tosses that depend on no order of clips or classes.
            halves[:, own] = ((along > ordered[place : place + 2].mean()) ^ (direction[:PAIRINGS, None] > 0)).long()
    return halves


def _held_out(rows: Tensor, targets: Tensor, labels: Tensor, folds: Tensor, penalties: tuple[float, ...]) -> Tensor:
    """[penalties, N, C]: each row's prediction by a fit that did not see its fold. Rows of fold -1 are left at 0."""
    scores = targets.new_zeros(len(penalties), *targets.shape)
    for fold in folds[folds >= 0].unique():
        held = folds == fold
        regression = Regression(rows[~held], targets[~held], labels[~held])
        for own, penalty in zip(scores, penalties, strict=True):
            weight = regression.solve(penalty)
            own[held] = rows[held] @ weight + regression.bias(weight)
    return scores


def _log_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """Balanced over classes, at the best temperature, and smoothed so that a perfect score is not infinitely sure."""
    losses = (
        F.cross_entropy(scores * s, labels, reduction="none", label_smoothing=0.01) for s in torch.logspace(0, 1.8, 13)
    )
    return (torch.stack(list(losses)) * class_weights(labels)).mean(1).min()


def _choose(examples: Examples, names_fit: bool) -> tuple[tuple[float, ...], float]:
    """The blocks' weights and the penalty: a mean of the candidates, each counted by how well it predicts.

    The names stay out of the comparison. With good names every candidate predicts well, and any might win.
    """
    blocks, sample = examples.blocks, selection_sample(examples.labels)
    features, labels = examples.features[sample].double(), examples.labels[sample].unique(return_inverse=True)[1]
    halves = scene_halves(features[:, : blocks.widths[0]], labels, examples.groups[sample.numpy()])
    tested = halves[0] >= 0
    if len(labels[tested].unique()) < 2:
        untested = blocks.named_weighting if names_fit else blocks.untested_weighting
        return untested or blocks.weightings[0], UNTESTED_PENALTY
    targets, losses = F.one_hot(labels).double(), torch.zeros(len(blocks.weightings), len(PENALTIES)).double()
    for weighting, own in zip(blocks.weightings, losses, strict=True):
        rows = (features - features.mean(0)) * column_scales(features, blocks, weighting)
        rows = torch.linalg.cholesky(rows @ rows.T + 1e-8 * torch.eye(len(rows)))  # the same products, fewer columns
        for half in halves:
            by_penalty = _held_out(rows, targets, labels, half, PENALTIES)
            own += torch.stack([_log_loss(scores[tested], labels[tested]) for scores in by_penalty]) / PAIRINGS
    belief = (-min(len(labels), EVIDENCE) * losses).flatten().softmax(0).view_as(losses)
    weights = belief.sum(1) @ torch.tensor(blocks.weightings).double()
    return tuple(weights.tolist()), float((belief.sum(0) @ torch.tensor(PENALTIES).double().log()).exp())


class Cues(Readout):
    uses_names = True
    usual_temperature = 0.1
    weight: Tensor
    bias: Tensor
    names: Tensor
    trust: Tensor

    def fit(self, examples: Examples) -> HeldOut:
        features, labels, classes = examples.features.double(), examples.labels, examples.classes
        names = torch.zeros(classes, 1) if examples.names is None else examples.names  # zeros earn no trust
        if not len(labels):
            self._keep(torch.zeros(features.shape[1], classes), torch.zeros(classes), names, torch.ones(classes))
            return HeldOut(torch.zeros(0, classes), labels)
        guesses = _guess(features, names.double())
        trust = _trust(guesses, labels)
        weighting, penalty = _choose(examples, names_fit=bool(trust[labels[0]] > NAMES_FIT))
        scales, prior = column_scales(features, examples.blocks, weighting), trust * guesses
        rows, targets = features.mul_(scales), F.one_hot(labels, classes) - prior
        regression = Regression(rows, targets, labels)
        weight = regression.solve(penalty)
        self._keep(scales[:, None] * weight, regression.bias(weight), names, trust)
        folds = torch.from_numpy(assign_folds(labels.numpy(), examples.groups))
        scores = _held_out(rows, targets, labels, folds, (penalty,))[0] + prior
        return HeldOut(scores[folds >= 0].float(), torch.where(folds >= 0)[0])

    def _keep(self, weight: Tensor, bias: Tensor, names: Tensor, trust: Tensor) -> None:
        for name, tensor in {"weight": weight.T, "bias": bias, "names": names, "trust": trust}.items():
            self.register_buffer(name, tensor.float().contiguous())

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias) + self.trust * _guess(features, self.names)
