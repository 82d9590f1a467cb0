"""Selectors rank the candidates of one class or task. Any prefix of a ranking is a good selection,
so the memory shrinks by truncation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

import numpy as np
import torch
import torch.nn.functional as F

from vidcl.config.schema import MemoryConfig
from vidcl.data.clips import Clips
from vidcl.features.embedding import Embedder

RESERVOIR = "reservoir"  # not a ranking: it admits clips step by step (see reservoir.py)


@dataclass
class Candidates:
    """Clips as they would be stored. Features and logits are computed when first read."""

    clips: Clips
    embedder: Embedder
    seen_classes: int
    settings: MemoryConfig

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, rows: np.ndarray) -> "Candidates":
        return Candidates(self.clips[rows], self.embedder, self.seen_classes, self.settings)

    @cached_property
    def features(self) -> torch.Tensor:
        return self.embedder.features(self.clips)

    @cached_property
    def logits(self) -> torch.Tensor:
        return self.embedder.logits(self.features)[:, : self.seen_classes]


# (candidates, about how many will be kept, random stream) -> positions in the candidates, best first
Selector = Callable[[Candidates, int, np.random.Generator], np.ndarray | torch.Tensor]


def free_energy(logits: torch.Tensor) -> torch.Tensor:
    return -logits.logsumexp(-1)


def energy_gap(logits: torch.Tensor) -> torch.Tensor:
    """ESR's minimum-versus-second-minimum: at most 0, and near 0 where the network is unsure."""
    best = logits.topk(min(2, logits.shape[1])).values
    return best[:, -1] - best[:, 0]


def herd(features: torch.Tensor, count: int, strata: np.ndarray | None = None) -> np.ndarray:
    """Repeatedly take the vector that brings the mean of those taken nearest to the mean of all.

    With `strata`, each pick comes from one of the strata that have given the fewest so far.
    """
    unit = F.normalize(features.cpu().double(), dim=1).numpy()
    strata = np.zeros(len(unit), np.int64) if strata is None else strata
    mean, norms, overlaps = unit.mean(0), (unit**2).sum(1), np.zeros(len(unit))
    alignment, turn = unit @ mean, np.zeros(len(unit))
    order = np.zeros(min(count, len(unit)), np.int64)
    for taken in range(len(order)):
        # |k mean - (sum + f)|^2, less the part that is the same for every f.
        distance = norms + 2 * overlaps - 2 * (taken + 1) * alignment
        order[taken] = pick = np.argmin(np.where(turn == turn.min(), distance, np.inf))
        overlaps += unit @ unit[pick]
        turn[strata == strata[pick]] += 1
        turn[pick] = np.inf
    return order


def herd_by_energy(features: torch.Tensor, logits: torch.Tensor, count: int, strata: int) -> np.ndarray:
    """Herding that keeps familiar and unfamiliar clips in the proportions that the class has them."""
    ranks = free_energy(logits).argsort(stable=True).argsort().cpu().numpy()
    return herd(features, count, strata=ranks * strata // len(ranks))


def per_class(rank: Callable[[Candidates, int], np.ndarray]) -> Selector:
    """Rank each class alone, then let the classes take turns."""

    def select(candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
        labels = candidates.clips.labels
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        turns = zip_longest(*(rows[rank(candidates[rows], count)] for rows in members))
        return np.array([row for turn in turns for row in turn if row is not None])

    return select


def random_order(candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(len(candidates))


@per_class
def herding(candidates: Candidates, count: int) -> np.ndarray:
    return herd(candidates.features, count)


@per_class
def energy_strata(candidates: Candidates, count: int) -> np.ndarray:
    return herd_by_energy(candidates.features, candidates.logits, count, candidates.settings.strata)


def esr(candidates: Candidates, count: int, rng: np.random.Generator) -> np.ndarray:
    """ESR as published: a random pool of count / alpha, ranked by the gap between the two lowest energies."""
    pool = rng.permutation(len(candidates))[: math.ceil(count / candidates.settings.alpha - 1e-9)]
    uncertain_first = candidates.settings.prefer == "uncertain"
    return pool[energy_gap(candidates[pool].logits).argsort(descending=uncertain_first, stable=True).cpu().numpy()]


SELECTORS: dict[str, Selector] = {
    "random": random_order,
    "herding": herding,
    "energy": energy_strata,
    "esr": esr,
}
