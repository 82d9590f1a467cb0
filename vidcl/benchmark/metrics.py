"""Each paper's metrics under its own name (docs/results.md). All values are per cent."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np


def summarise(matrix: Sequence[Sequence[float]], sizes: Sequence[int]) -> dict[str, float]:
    """`matrix[t][i]` is the accuracy on task i after task t; `sizes[i]` is the classes in task i."""
    last, past = np.array(matrix[-1]), range(len(matrix) - 1)
    drops = np.array([matrix[i][i] - last[i] for i in past])
    from_best = np.array([max(row[i] for row in matrix[i:-1]) - last[i] for i in past])

    def mean(values: np.ndarray, weights: Sequence[int] | None = None) -> float:
        return float(np.average(values, weights=weights)) if len(values) else 0.0

    return {
        "vclimb_acc": mean(last, sizes[: len(last)]),
        "vclimb_bwf": mean(drops, sizes[: len(drops)]),
        "acc": mean(last),
        "bwt": mean(-drops),
        "forgetting_rate": mean(from_best),
        "mammoth_forgetting": mean(from_best.clip(min=0)),
        "avalanche_forgetting": mean(drops),
    }


def score(correct: Sequence[Sequence[int]], totals: Sequence[int], sizes: Sequence[int]) -> dict[str, object]:
    """From `correct[t][c]`, the right answers for class c after task t, to the matrix and every metric."""
    edges = list(pairwise(accumulate(sizes, initial=0)))
    rounds = [(np.array(right), np.array(totals[: len(right)])) for right in correct]
    matrix = [
        [100 * float(right[a:b].sum() / total[a:b].sum()) for a, b in edges[: task + 1]]
        for task, (right, total) in enumerate(rounds)
    ]
    pooled = [100 * float(right.sum() / total.sum()) for right, total in rounds]
    recall = [100 * float((right[total > 0] / total[total > 0]).mean()) for right, total in rounds]
    metrics = summarise(matrix, sizes) | {
        "pooled_accuracy": pooled[-1],
        "average_incremental_accuracy": float(np.mean(pooled)),
        "mca": recall[-1],
        "amca": float(np.mean(recall)),
    }
    return {
        "final_accuracy": metrics["vclimb_acc"],
        "forgetting": metrics["vclimb_bwf"],
        "accuracy_matrix": matrix,
        "accuracy_curve": pooled,
        "metrics": metrics,
    }


def direction(metric: str) -> int:
    """1 if more of a report's metric is better, and -1 if less is."""
    words = set(re.split(r"[._]", metric))
    return -1 if words & {"forgetting", "bwf", "drift", "memory", "seconds"} else 1
