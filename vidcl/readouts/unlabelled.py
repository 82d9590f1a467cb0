"""Fitting a closed-form readout to labelled clips and to a pool of unlabelled ones, by information maximisation.

1. The readout is fitted to the labelled clips, and scores the pool.
2. IM (Alssum et al., arXiv:2512.01818) corrects those scores, so that alike clips agree and all classes are used.
3. The clips that each class is surest of join the labelled ones under that label, and the readout is fitted again.

IM takes the classes to be equally common, and every clip to be of one of them. So it only corrects the labelled fit,
at a low weight, and a class takes only the surer part of what IM gives it, where that resembles its labelled clips.
What IM forces on a rare class, or what belongs to no class, then mostly stays out. IM also takes alike clips to share
a class. Where the labelled clips do not bear that out, the pool is not used.
"""

from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.distributions import Categorical

from vidcl.features.examples import Examples
from vidcl.features.subsets import subset
from vidcl.readouts.base import HeldOut, Readout, class_weights
from vidcl.readouts.likeness import directions
from vidcl.readouts.regression import assign_folds, selection_sample
from vidcl.seeding import stream

IM_WEIGHT = 0.3  # beside the cross-entropy of the labelled clips
STEPS, MOMENTUM, DECAY = 60, 0.8, 0.01
RANK = 256  # the correction is linear in this many main directions of the clips
SURE_SHARE, MOST_A_CLASS = 0.5, 12  # of the pool's clips that IM gives to a class, those that it takes
ENOUGH_LABELS = 30  # a class with so many labelled clips takes none
ALIKE = 0.2  # the least cosine between a clip that a class takes and one of its labelled clips
LEAST_REACH = 2 / 3  # classes that take clips gain on those that do not, so most must find some
MOST_MIXING = 0.3
DOUBTING_PAIRS = 6  # the mixing starts from so many pairs of usual likeness, since a few real pairs prove little
COMPARED_CLIPS = 1000  # of the pool, to measure the mixing
MOST_REFITTED = 1000  # with more clips, the pool changes too little to be worth ten more fits for held-out scores


@torch.no_grad()
def fit_with_unlabelled(readout: Readout, examples: Examples, unlabelled: Tensor) -> HeldOut:
    """In place of `readout.fit(examples)`. `unlabelled` is the pool's features [N, D], on the CPU.

    A held-out score comes from a fit in which the example's group had no part, not even in labelling the pool.
    """
    held_out = readout.fit(examples)
    if why_unused(examples, unlabelled):
        return held_out
    unlabelled = unlabelled.float()
    extended = _extended(readout, examples, unlabelled)
    if len(extended) <= MOST_REFITTED:
        held_out = _held_out_with_pool(readout, examples, unlabelled, held_out)
    readout.fit(extended)
    return held_out


def why_unused(examples: Examples, unlabelled: Tensor) -> str | None:
    """The reason why `fit_with_unlabelled` leaves this pool aside, as a clause for a message. None if it uses it."""
    classes, wanting = len(examples.labels.unique()), _wanting(examples)
    if classes < 2:
        return "fewer than two classes have labelled clips"
    if not len(wanting):
        return f"every class has at least {ENOUGH_LABELS} labelled clips"
    if len(unlabelled) < 2:
        return "it has fewer than two clips"
    sample = selection_sample(examples.labels)
    labelled, pool = directions([examples.features[sample], unlabelled], examples.blocks)
    labels = examples.labels[sample]
    likeness, nearest = (pool @ labelled.T).max(1)
    reached = labels[nearest[likeness > ALIKE]].bincount(minlength=examples.classes)[wanting] > 1
    if reached.sum() <= LEAST_REACH * len(wanting):
        return f"it has too few clips like those of {int((~reached).sum())} of the classes that have few labels"
    if _mixing(labelled, labels, pool) > MOST_MIXING:
        return "the labelled clips are too few or too mixed to show that clips which look alike are of one class"
    return None


def _wanting(examples: Examples) -> Tensor:
    """The classes that may take clips. One that is known by name alone has no clip to check them against."""
    classes, counts = examples.labels.unique(return_counts=True)
    return classes[counts < ENOUGH_LABELS]


def _mixing(labelled: Tensor, labels: Tensor, pool: Tensor) -> float:
    """How often clips with different labels are very alike, relative to any two clips of the pool.

    It is near 0 where clips cluster by class, and near 1 where they cluster by something else, such as the person.
    One labelled clip a class is enough to measure it.
    """
    pool = pool[:: -(-len(pool) // COMPARED_CLIPS)]
    across = _closeness(labelled, labels[:, None] < labels)
    usual = _closeness(pool, torch.ones(len(pool), len(pool), dtype=torch.bool).triu(1)).mean().clamp_min(1e-9)
    return float((across.sum() / usual + DOUBTING_PAIRS) / (len(across) + DOUBTING_PAIRS))


def _closeness(points: Tensor, pairs: Tensor) -> Tensor:
    """The cube leaves little of any pair that is not very alike."""
    return (points @ points.T)[pairs].relu().pow(3)


def _extended(readout: Readout, examples: Examples, unlabelled: Tensor) -> Examples:
    """The examples, and the pool's surest clips under the labels that IM gives them. `readout` is fitted already."""
    sample = selection_sample(examples.labels)
    features, labels = [examples.features[sample], unlabelled], examples.labels[sample]
    scores, (labelled, pool) = readout(torch.cat(features)), directions(features, examples.blocks)
    points = _main_components(torch.cat([labelled, pool]))
    guesses = _maximise_information(scores / readout.usual_temperature, points, labels).argmax(1)
    resembling = ((pool @ labelled.T > ALIKE) & (guesses[:, None] == labels)).any(1)
    rows = torch.where(_surest(guesses, scores[len(labels) :], _wanting(examples)) & resembling)[0]
    groups = np.unique(examples.groups, return_inverse=True)[1]
    return replace(
        examples,
        features=torch.cat([examples.features, unlabelled[rows]]),
        labels=torch.cat([examples.labels, guesses[rows]]),
        groups=np.concatenate([groups, groups.max() + 1 + np.arange(len(rows))]),
        mirrored=None if examples.mirrored is None else torch.cat([examples.mirrored, unlabelled[rows]]),
        digests=None,
    )


def _main_components(points: Tensor) -> Tensor:
    """A randomised range finder, with a fixed draw. It loses nothing of up to RANK points."""
    draw = stream("main components").standard_normal((points.shape[1], min(RANK, len(points))), np.float32)
    return points @ torch.linalg.qr(points.T @ (points @ torch.from_numpy(draw))).Q


def _maximise_information(logits: Tensor, points: Tensor, labels: Tensor) -> Tensor:
    """The corrected logits of the pool, whose rows follow those that have `labels`."""
    classes, weights, sizes = logits.shape[1], class_weights(labels), [len(labels), len(logits) - len(labels)]
    correction, velocity = torch.zeros(2, points.shape[1], classes)
    for _ in range(STEPS):
        with torch.enable_grad():
            labelled, pool = (logits + points @ correction.requires_grad_()).split(sizes)
            each = Categorical(logits=pool)
            information = Categorical(each.probs.mean(0)).entropy() - each.entropy().mean()
            loss = (weights * F.cross_entropy(labelled, labels, reduction="none")).mean() - IM_WEIGHT * information
            (gradient,) = torch.autograd.grad(classes * loss, correction)  # each class then moves at the same pace
        velocity = MOMENTUM * velocity + gradient + DECAY * correction
        correction = correction - velocity
    return (logits + points @ correction)[len(labels) :]


def _surest(guesses: Tensor, scores: Tensor, classes: Tensor) -> Tensor:
    """A mask of the pool. Clips are ranked by the labelled fit's `scores`, since IM is sure of them all."""
    taken = torch.zeros(len(guesses), dtype=torch.bool)
    for label in classes:
        own = torch.where(guesses == label)[0]
        ranked = own[scores[own, label].argsort(descending=True, stable=True)]
        taken[ranked[: min(int(SURE_SHARE * len(own)), MOST_A_CLASS)]] = True
    return taken


def _held_out_with_pool(readout: Readout, examples: Examples, unlabelled: Tensor, plain: HeldOut) -> HeldOut:
    """The readout's own held-out scores would flatter: the clips that an example labelled would vouch for it."""
    folds, scores = torch.from_numpy(assign_folds(examples.labels.numpy(), examples.groups)), plain.scores.clone()
    scored = folds[plain.rows]
    for fold in scored[scored >= 0].unique():
        others, held = subset(examples, folds != fold), scored == fold
        readout.fit(others)
        readout.fit(_extended(readout, others, unlabelled))
        scores[held] = readout(examples.features[plain.rows[held]])
    return HeldOut(scores, plain.rows)
