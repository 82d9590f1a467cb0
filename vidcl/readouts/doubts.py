"""How far each example's label is doubted by a readout that was fitted without that example."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vidcl.data.neighbours import components
from vidcl.features.examples import Examples
from vidcl.features.subsets import subset
from vidcl.readouts.base import HeldOut, Readout
from vidcl.readouts.calibration import fit_temperature
from vidcl.readouts.copies import find_copies

LEAST_FOR_TEMPERATURE = 20  # with fewer held-out examples, one wrong label among them would decide it


class Doubts(NamedTuple):
    """A row for each example."""

    doubt: Tensor  # the probability of all classes but the example's own
    suggested: Tensor  # the likeliest class, which may be its own
    held_out: Tensor  # whether the fit saw nothing of its recording
    copy: Tensor  # the row of a near copy, by preference one with another label; -1 if there is none
    order: Tensor  # the rows with a copy under another label, and then the others, each by falling doubt


@torch.no_grad()
def doubt_labels(readout: Readout, examples: Examples) -> Doubts:
    """`readout` is fitted, up to three times, so it must not be one that is in use."""
    labels, rows = examples.labels, torch.arange(len(examples))
    pairs = find_copies(examples.features, examples.blocks)
    examples = replace(examples, groups=_groups_joined(examples.groups, pairs))
    by_group = readout.fit(examples)
    scores, scored = _completed(readout, examples, by_group)
    temperature = readout.usual_temperature
    if examples.classes > 1 and scored.sum() >= LEAST_FOR_TEMPERATURE:
        temperature = fit_temperature(scores[scored], labels[scored])[0]
    own_log_p = (scores.double() / temperature).log_softmax(1)[rows, labels]
    copy = _copy_of_each(pairs, labels)
    contradicted = (copy >= 0) & (labels[copy] != labels)
    order = own_log_p.argsort(stable=True)
    order = torch.cat([order[contradicted[order]], order[~contradicted[order]]])
    return Doubts(1 - own_log_p.exp(), scores.argmax(1), torch.isin(rows, by_group.rows), copy, order)


def _groups_joined(groups: np.ndarray, pairs: Tensor) -> np.ndarray:
    """Copies are held out together. Otherwise each would vouch for the other's label, right or wrong."""
    ids, member = np.unique(groups, return_inverse=True)
    return components(len(ids), member[pairs.numpy()])[member]


def _completed(readout: Readout, examples: Examples, by_group: HeldOut) -> tuple[Tensor, Tensor]:
    """Scores for all examples, and a mask of those that were scored by a fit that knew their class from others."""
    scores, scored = readout(examples.features), torch.zeros(len(examples), dtype=torch.bool)
    scores[by_group.rows], scored[by_group.rows] = by_group.scores, True
    alone = examples.labels.bincount()[examples.labels] == 1
    if not (scored | alone).all():
        # A class with one recording can only be judged clip by clip.
        by_clip = readout.fit(replace(examples, groups=np.arange(len(examples))))
        lacking = ~scored[by_clip.rows]
        scores[by_clip.rows[lacking]], scored[by_clip.rows] = by_clip.scores[lacking], True
    if alone.any() and len(examples.labels[scored].unique()) > 1:
        # Nothing can speak for the only clip of a class. It is doubted if another class claims it like one of its own.
        usual = scores[scored].amax(1).quantile(0.25)
        readout.fit(subset(examples, ~alone))
        scores[alone] = readout(examples.features[alone]).scatter(1, examples.labels[alone, None], float(usual))
    return scores, scored


def _copy_of_each(pairs: Tensor, labels: Tensor) -> Tensor:
    agreeing = labels[pairs[0]] == labels[pairs[1]]
    rows, others = pairs[:, agreeing.argsort(stable=True)].numpy()
    rows, first = np.unique(rows, return_index=True)
    copy = np.full(len(labels), -1)
    copy[rows] = others[first]
    return torch.from_numpy(copy)
