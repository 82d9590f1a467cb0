"""Choosing the unlabelled clips whose labels would teach a model most.

A clip's need of a label comes from ESR's margin between its two lowest energies. The neediest clips are often all
alike, so each pick is the clip that best stands in for needy clips that nothing labelled or picked resembles yet.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from torch import Tensor

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.memory.selectors import energy_gap
from vidcl.readouts.likeness import directions
from vidcl.seeding import stream

MARGIN_SCALE = 0.5  # need falls by a factor of e for each such share of the pool's median margin
CANDIDATES = 2000  # each is compared with every other, and with every stored clip
CLUSTER_LIKENESS = 0.1  # the least mean cosine between two parts of a cluster
LEAST_CLUSTER = 3


class Choice(NamedTuple):
    rows: list[int]  # of the pool, the most useful first
    clusters: np.ndarray  # for each clip of the pool: its cluster, from 1 for the largest, or 0 for none


def choose_clips(
    pool: Tensor, scores: Tensor, unknown: Tensor, stored: Tensor, blocks: FeatureBlocks, count: int
) -> Choice:
    """Choose `count` clips, and cluster the unknown ones.

    Args:
        pool: the features of the unlabelled clips.
        scores: the model's scores of them.
        unknown: a mask of those that are like nothing learnt.
        stored: the features of the labelled clips, of which there may be none.
        blocks: the layout of the features.
        count: how many to choose, at most.
    """
    need = _need(scores, unknown)
    candidates = _candidates(need)
    points, labelled = directions([pool[candidates], stored], blocks)
    likeness, covered = points @ points.T, torch.zeros(len(points))
    for part in labelled.split(CANDIDATES) if len(labelled) else ():
        covered = covered.maximum((points @ part.T).amax(1))
    chosen = candidates[_cover(likeness, covered, need[candidates], count)]
    by_need = need.argsort(descending=True, stable=True)
    rows = torch.cat([chosen, by_need[~torch.isin(by_need, chosen)]])[:count]
    clusters, strange = np.zeros(len(pool), np.int64), unknown[candidates]
    clusters[candidates[strange].numpy()] = _clusters(likeness[strange][:, strange])
    return Choice(rows.tolist(), clusters)


def _need(scores: Tensor, unknown: Tensor) -> Tensor:
    """Above 0, and 1 for a tie between two classes or for an unknown clip."""
    margins = -energy_gap(scores)
    need = (-margins / (MARGIN_SCALE * margins.median()).clamp_min(1e-9)).exp()
    return need.clamp_min(1e-9).masked_fill(unknown, 1)


def _candidates(need: Tensor) -> Tensor:
    """All rows of a small pool. Of a large one, a sample by need, which no single kind of clip can fill."""
    if len(need) <= CANDIDATES:
        return torch.arange(len(need))
    chances = F.normalize(need.double(), p=1, dim=0).numpy()
    return torch.from_numpy(stream("clips to ask about").choice(len(need), CANDIDATES, replace=False, p=chances))


def _cover(likeness: Tensor, covered: Tensor, need: Tensor, count: int) -> list[int]:
    """Greedy facility location. `covered` is each clip's likeness to the nearest one that has a label."""
    likeness, covered, need = likeness.double(), covered.double(), need.double()
    gains, taken, order = need @ (likeness - covered[:, None]).relu(), torch.zeros(len(need), dtype=torch.bool), []
    for _ in range(min(count, len(need))):
        pick = int((gains * need).masked_fill(taken, -torch.inf).argmax())
        order.append(pick)
        taken[pick] = True
        # Only the clips that the pick stands in for change what the others could gain.
        nearer = likeness[pick] > covered
        before, after = covered[nearer, None], likeness[pick, nearer, None]
        gains -= need[nearer] @ (likeness[nearer].clamp(before, after) - before)
        covered = covered.maximum(likeness[pick])
    return order


def _clusters(likeness: Tensor) -> np.ndarray:
    if len(likeness) < LEAST_CLUSTER:
        return np.zeros(len(likeness), np.int64)
    tree = linkage(squareform((1 - likeness).relu().numpy(), checks=False), "average")
    found = fcluster(tree, 1 - CLUSTER_LIKENESS, "distance")
    sizes = np.bincount(found)
    places = np.argsort(-sizes, kind="stable").argsort()
    return np.where(sizes[found] >= LEAST_CLUSTER, places[found] + 1, 0)
