"""Reservoir sampling: after n offers, each is in the memory with probability capacity / n."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Slots:
    """The memory during a task. It never changes in place, so steps can be planned ahead of training."""

    ids: np.ndarray  # positions in the task's clips
    offered: int = 0
    # The offer that led here: rows `admitted` of the batch went to the slots `written`.
    admitted: np.ndarray | None = None
    written: np.ndarray | None = None

    def offer(self, ids: np.ndarray, capacity: int, rng: np.random.Generator, eligible: np.ndarray) -> "Slots":
        """Offer the `eligible` rows of a batch."""
        rows, batch = np.flatnonzero(eligible), ids[eligible]
        free = min(capacity - len(self.ids), len(batch))
        slots = rng.integers(self.offered + np.arange(len(batch)) + 1)
        slots[:free] = len(self.ids) + np.arange(free)
        # Where two rows draw one slot, the later stays.
        written, from_end = np.unique(slots[::-1], return_index=True)
        admitted, written = (len(batch) - 1 - from_end)[written < capacity], written[written < capacity]
        ids = np.concatenate([self.ids, batch[:free]])
        ids[written] = batch[admitted]
        return Slots(ids, self.offered + len(batch), rows[admitted], written)
