"""The sums over all clips that a large ridge regression needs. They are kept, and corrected for what has changed.

A clip counts as 1 over the size of its class, so a new clip changes the terms of its own class and no others.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np
import torch
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.features.pieces import product
from vidcl.features.workings import Workings
from vidcl.readouts.guessing import Prior, guess_stored
from vidcl.readouts.triangles import add_outer_products, zero_strips

ROWS = 1024  # of one product
MOST_CHANGED = 0.5  # with a larger share of the clips changed, the sums are made anew


@dataclass(frozen=True)
class Sums:
    """Weighted sums about `centre`, the mean of the classes' means."""

    centre: Tensor
    scatter: list[Tensor]  # of each clip's features times themselves, in strips
    guessed: Tensor | None  # [classes, D]: of each clip's guess times its features


@dataclass(frozen=True)
class _Terms:
    """Some rows of `features`, each with a weight."""

    features: Tensor
    rows: Tensor
    weights: Tensor

    def pieces(self, centre: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """The features, the same as centred columns, and their weights."""
        for start in range(0, len(self.rows), ROWS):
            features = self.features.index_select(0, self.rows[start : start + ROWS])
            columns = features.T.contiguous().to(centre.dtype).sub(centre[:, None])
            yield features, columns, self.weights[start : start + ROWS].to(centre.dtype)


def _changes(examples: Examples, weights: Tensor, workings: Workings, old_weights: Tensor) -> list[_Terms]:
    """The terms that turn a sum over the clips of `workings` into one over the examples."""
    assert examples.digests is not None
    _, old, new = np.intersect1d(workings.digests, examples.digests, return_indices=True)
    gained, lost = weights.clone(), -old_weights
    gained[new] -= old_weights[old]
    lost[old] = 0
    both = (examples.features, gained), (workings.features, lost)
    return [_Terms(features, change.nonzero()[:, 0], change[change != 0]) for features, change in both]


def _add_scatter(scatter: list[Tensor], terms: list[_Terms], centre: Tensor) -> None:
    for part in terms:
        for _, columns, weights in part.pieces(centre):
            add_outer_products(scatter, columns, weights)


def _add_guessed(guessed: Tensor, terms: list[_Terms], centre: Tensor, names: Tensor) -> Tensor:
    for part in terms:
        for features, columns, weights in part.pieces(centre):
            guessed += product(guess_stored(features, names).T * weights, columns)
    return guessed


def sums_of(examples: Examples, centre: Tensor, prior: Prior | None) -> Sums:
    """In the precision of `centre`. They start from the examples' workings, and take the place of the sums there."""
    workings, labels = examples.usable_workings(), examples.labels
    weights, kept = 1 / labels.bincount().double()[labels], workings.section("sums")
    whole = [_Terms(examples.features, torch.arange(len(labels)), weights)]
    changes = _changes(examples, weights, workings, kept["weights"]) if kept else whole
    if sum(len(part.rows) for part in changes) > MOST_CHANGED * len(labels) or kept["centre"].dtype != centre.dtype:
        kept, scatter = {}, zero_strips(len(centre), centre.dtype)
        _add_scatter(scatter, whole, centre)
    else:
        scatter = [kept[name].clone() for name in takewhile(kept.__contains__, map("strip {}".format, count()))]
        # The old terms are moved to the new centre before any is added or taken out.
        moved, total = kept["centre"] - centre, kept["weights"].sum().to(centre.dtype)
        add_outer_products(scatter, moved[:, None], total)
        _add_scatter(scatter, changes, centre)
    sums = {"centre": centre, "weights": weights} | {f"strip {n}": strip for n, strip in enumerate(scatter)}
    if prior:
        if "names" in kept and kept["names"].equal(prior.names):  # any other name changes every guess
            guessed = _add_guessed(kept["guessed"].addr(kept["guesses"], moved), changes, centre, prior.names)
        else:
            guessed = _add_guessed(centre.new_zeros(examples.classes, len(centre)), whole, centre, prior.names)
        guesses = prior.class_guesses[labels.unique()].sum(0)
        sums |= {"names": prior.names, "guessed": guessed, "guesses": guesses}
    if examples.digests is not None:
        workings.keep("sums", sums)
        workings.features, workings.digests = examples.features, examples.digests
    return Sums(centre, scatter, sums.get("guessed"))
