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
from vidcl.readouts.base import HeldOut, Readout
from vidcl.readouts.calibration import least_log_loss
from vidcl.readouts.fitting import fit_regression, precision_for
from vidcl.readouts.guessing import Prior, guess
from vidcl.readouts.regression import Setting, held_out_scores
from vidcl.readouts.search import Sample, searched

PENALTIES = (0.1, 0.3, 1.0)
UNTESTED_PENALTY = 0.3
PAIRINGS = 4  # ways to put the halves of different classes together
EVIDENCE = 50  # a comparison of settings counts as at most this many independent clips
TEMPERATURES = torch.logspace(0, -1.8, 13).tolist()
DOUBT = 0.01  # so that a perfect score is not infinitely sure
NAMES_FIT = 0.2  # from this trust on, the vision-language model evidently understands the footage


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


def _beliefs(sample: Sample) -> Tensor:
    """[weightings, penalties]: how much each candidate counts, by how well it predicts. Empty without a test."""
    blocks, labels = sample.blocks, sample.labels
    halves = scene_halves(sample.features[:, : blocks.widths[0]].double(), labels, sample.groups)
    tested = labels[halves[0] >= 0]
    if len(tested.unique()) < 2:
        return torch.zeros(0)
    targets, losses = F.one_hot(labels).double(), torch.zeros(len(blocks.weightings), len(PENALTIES)).double()
    for weighting, products, own in zip(blocks.weightings, sample.products(), losses, strict=True):
        settings = [Setting(weighting, penalty) for penalty in PENALTIES]
        for half in halves:
            for place, scores in enumerate(held_out_scores(products, targets, labels, half, settings)):
                own[place] += least_log_loss(scores.float(), tested, TEMPERATURES, DOUBT)[1] / PAIRINGS
    return (-min(len(labels), EVIDENCE) * losses).flatten().softmax(0).view_as(losses)


def _choose(examples: Examples, names_fit: bool) -> Setting:
    """The blocks' weights and the penalty: a mean of the candidates.

    The names stay out of the comparison. With good names every candidate predicts well, and any might win.
    """
    blocks, belief = examples.blocks, searched(examples, "cues", PENALTIES, _beliefs)
    if not len(belief):
        untested = blocks.named_weighting if names_fit else blocks.untested_weighting
        return Setting(untested or blocks.weightings[0], UNTESTED_PENALTY)
    weights = belief.sum(1) @ torch.tensor(blocks.weightings).double()
    return Setting(tuple(weights.tolist()), float((belief.sum(0) @ torch.tensor(PENALTIES).double().log()).exp()))


class Cues(Readout):
    uses_names = True
    takes_half = True
    usual_temperature = 0.1
    weight: Tensor
    bias: Tensor
    names: Tensor
    trust: Tensor

    def fit(self, examples: Examples) -> HeldOut:
        features, labels, classes = examples.features, examples.labels, examples.classes
        names = torch.zeros(classes, 1) if examples.names is None else examples.names  # zeros earn no trust
        if not len(labels):
            self._keep(torch.zeros(classes, features.shape[1]), torch.zeros(classes), names, torch.ones(classes))
            return HeldOut(torch.zeros(0, classes), labels)
        prior = Prior.fitted(features, labels, names.to(precision_for(examples)))
        setting = _choose(examples, names_fit=bool(prior.trust[labels[0]] > NAMES_FIT))
        weight, bias, held_out = fit_regression(examples, setting, prior if prior.trust.any() else None)
        self._keep(weight, bias, names, prior.trust)
        return held_out

    def _keep(self, weight: Tensor, bias: Tensor, names: Tensor, trust: Tensor) -> None:
        for name, tensor in {"weight": weight, "bias": bias, "names": names, "trust": trust}.items():
            self.register_buffer(name, tensor.float().contiguous())

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features, self.weight, self.bias) + self.trust * guess(features, self.names)
