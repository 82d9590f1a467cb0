"""The guess that a vision-language model makes from the classes' names, and how far it can be trusted."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.features.pieces import ROWS, product
from vidcl.readouts.base import class_weights

NAME_SHARPNESS = 20.0  # turns cosines with names into logits
NAME_ONLY_TRUST = 2.0  # of a class with no clips, which must compete with learnt ones


def _in_space_of(names: Tensor, features: Tensor) -> Tensor:
    """Unit vectors from the first block of features, which an encoder with a text tower can compare with names."""
    return F.normalize(features[:, : names.shape[1]].to(names.dtype), dim=1)


def guess(features: Tensor, names: Tensor) -> Tensor:
    """Class probabilities from the names alone."""
    return (NAME_SHARPNESS * _in_space_of(names, features) @ names.T).softmax(1)


def guess_stored(features: Tensor, names: Tensor) -> Tensor:
    """`guess` for features on the CPU, in the precision of the names. It is faster, and cannot be exported."""
    return product(_in_space_of(names, features), NAME_SHARPNESS * names).softmax(1)


@dataclass(frozen=True)
class Prior:
    """Scores that a regression need not learn, since they are added to its own: the guess, times the trust."""

    names: Tensor
    trust: Tensor  # of each class
    class_guesses: Tensor  # [classes, classes]: the mean guess for the clips of each class

    @classmethod
    def fitted(cls, features: Tensor, labels: Tensor, names: Tensor) -> "Prior":
        """The trust is the slope of the labels on the guesses, less two standard errors, from 0 to 1."""
        counts, even = labels.bincount(minlength=len(names)), 1 / len(names)
        sums, squares = names.new_zeros(len(names), len(names)), torch.zeros(len(names), dtype=torch.float64)
        for rows, own, weights in zip(
            *(part.split(ROWS) for part in (features, labels, class_weights(labels))), strict=True
        ):
            leanings = guess_stored(rows, names).sub_(even)  # near 0, so that their variance survives rounding
            sums.index_add_(0, own, leanings)
            squares += weights.to(names.dtype) @ leanings.square_()
        means, has_clips = sums / counts.clamp_min(1)[:, None], counts > 0
        learnt, clips = means[has_clips][:, has_clips].double(), len(labels)
        # Sums over all clips of the products of the guesses and the one-hot labels, both centred.
        guess_guess = (squares[has_clips].sum() - clips * learnt.mean(0).square().sum()).clamp_min(0) + 1e-6
        guess_label = clips * (learnt.diagonal() - learnt.mean(0)).mean()
        label_label = clips * (1 - 1 / len(learnt))
        slope = guess_label / guess_guess
        residual = (label_label - slope * guess_label).clamp_min(0) / (clips * len(learnt))
        trust = (slope - 2 * (residual / guess_guess).sqrt()).clamp(0, 1)
        return cls(names, torch.where(has_clips, trust, NAME_ONLY_TRUST).to(names.dtype), means + even)

    def scores(self, features: Tensor) -> Tensor:
        return self.trust * guess_stored(features, self.names)
