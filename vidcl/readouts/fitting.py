"""Fitting the ridge regression of a closed-form readout, with held-out scores, in the way that suits its size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.features.examples import MANY_CLIPS, Examples
from vidcl.features.pieces import ROWS
from vidcl.features.subsets import subset
from vidcl.readouts.base import HeldOut
from vidcl.readouts.guessing import Prior
from vidcl.readouts.neighbours import column_scales
from vidcl.readouts.primal import PrimalRegression, judged_rows
from vidcl.readouts.regression import DualRegression, Setting, assign_folds, held_out_scores

LARGEST_GROUP = 2500  # a larger one is held out faster by fitting again than by correcting the fit
LEAST_PENALTY = 1e-6  # for each clip. A smaller one would drown in the rounding of 32 bits.


class Fit(NamedTuple):
    weight: Tensor  # [classes, D]
    bias: Tensor
    held_out: HeldOut  # with the prior's scores added


def precision_for(examples: Examples) -> torch.dtype:
    return torch.float32 if len(examples) > MANY_CLIPS else torch.float64


def fit_regression(examples: Examples, setting: Setting, prior: Prior | None = None) -> Fit:
    """Learn the one-hot labels, less the scores of `prior`."""
    dtype = precision_for(examples) if setting.penalty >= LEAST_PENALTY * len(examples) else torch.float64
    if prior:
        prior = Prior(*(part.to(dtype) for part in (prior.names, prior.trust, prior.class_guesses)))
    scales = column_scales(examples.features, examples.blocks, setting.weighting).to(dtype)
    if len(examples) <= min(MANY_CLIPS, len(scales)):
        return _fit_dual(examples, scales, setting, prior)
    regression, labels, groups = PrimalRegression(examples, scales, setting, prior), examples.labels, examples.groups
    weight, bias = regression.affine()
    if len(examples) > MANY_CLIPS and np.unique(groups, return_counts=True)[1].max() <= LARGEST_GROUP:
        rows = torch.from_numpy(judged_rows(labels.numpy(), groups, examples.judged_clips))
        return Fit(weight.float(), bias.float(), HeldOut(regression.without_own_group(rows), rows))
    del regression
    return Fit(weight.float(), bias.float(), _refitted_folds(examples, scales, setting, prior))


def _folds(examples: Examples) -> Tensor:
    return torch.from_numpy(assign_folds(examples.labels.numpy(), examples.groups))


def _fit_dual(examples: Examples, scales: Tensor, setting: Setting, prior: Prior | None) -> Fit:
    labels, folds, rows = examples.labels, _folds(examples), examples.features * scales
    known = prior.scores(examples.features) if prior else scales.new_zeros(len(labels), 1)
    targets, mean = F.one_hot(labels, examples.classes) - known, rows.mean(0)
    products = rows.sub_(mean) @ rows.T
    regression = DualRegression(products, targets, labels)
    solution = regression.finished(regression.solve(setting.penalty), setting)
    vectors = solution.T @ rows
    weight, bias = vectors * scales, regression.bias(solution) - vectors @ mean
    del regression, rows
    (scores,) = held_out_scores(products, targets, labels, folds, [setting])
    held_out = HeldOut((scores + known[folds >= 0]).float(), torch.where(folds >= 0)[0])
    return Fit(weight.float(), bias.float(), held_out)


def _refitted_folds(examples: Examples, scales: Tensor, setting: Setting, prior: Prior | None) -> HeldOut:
    folds, scores = _folds(examples), torch.zeros(len(examples), examples.classes)
    for fold in folds[folds >= 0].unique():
        rest = replace(subset(examples, folds != fold), workings=None)
        own = replace(Prior.fitted(rest.features, rest.labels, prior.names), trust=prior.trust) if prior else None
        weight, bias = PrimalRegression(rest, scales, setting, own).affine()
        for rows in torch.where(folds == fold)[0].split(ROWS):
            features = examples.features[rows].to(scales.dtype)
            scores[rows] = (F.linear(features, weight, bias) + (prior.scores(features) if prior else 0)).float()
    return HeldOut(scores[folds >= 0], torch.where(folds >= 0)[0])
