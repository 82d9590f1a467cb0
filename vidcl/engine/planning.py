"""Which clips each step of a task uses. A plan depends on the seed and the step alone, never on the
network, so steps are read ahead of training and a resumed run repeats them exactly."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from vidcl.data.sampling import spread_frames
from vidcl.memory.reservoir import Slots
from vidcl.methods import Method
from vidcl.terms import Task, Term, View
from vidcl.terms.context import MAIN, Draw


@dataclass(frozen=True)
class Plan:
    position: tuple[int, int]  # epoch, and step within it
    draws: dict[str, Draw]
    slots: Slots  # the memory once this step is done


def steps_per_epoch(clips: int, batch_size: int, drop_last: bool) -> int:
    """A task smaller than one batch still takes a step."""
    return max(clips // batch_size, 1) if drop_last else math.ceil(clips / batch_size)


class Planner:
    def __init__(self, task: Task, method: Method, terms: Sequence[Term]) -> None:
        self._task, self._joined, train = task, method.pool == "joined", task.config.train
        self._views = {name: view for term in terms for name, view in term.views(task).items()}
        pool = np.arange(len(task.clips) if method.pool == "merged" else task.new_clips)
        self._pool = np.setdiff1d(pool, np.concatenate([term.held_out(task) for term in terms]))
        slots = task.memory.reservoir_slots(task.clips)
        self._capacity = slots and max(slots, len(task.memory.slots.ids))
        self.per_epoch = steps_per_epoch(len(self._pool), train.batch_size, train.drop_last)
        self.total = self.per_epoch * train.epochs_of(task.index)

    def plans(self, done: int) -> Iterator[Plan]:
        task, size = self._task, self._task.config.train.batch_size
        slots, order = task.memory.slots, None
        for epoch, step in (divmod(number, self.per_epoch) for number in range(done, self.total)):
            if order is None or step == 0:
                order = task.rng("order", epoch).permutation(self._pool)
            ids, rng = order[step * size : (step + 1) * size], task.rng("step", epoch, step)
            draws = {MAIN: self._main(ids, slots, epoch, step, rng)}
            for name, view in self._views.items():
                if view.source == "main":
                    draws[name] = self._draw(draws[MAIN].ids, draws[MAIN].current, rng, view)
                elif len(slots.ids):
                    chosen = self._from_memory(slots, name, epoch, step, rng)
                    draws[name] = self._draw(slots.ids[chosen], np.zeros(len(chosen), bool), rng, view, chosen)
            if self._capacity:
                slots = slots.offer(ids, self._capacity, rng, eligible=ids < task.new_clips)
            yield Plan((epoch, step), draws, slots)

    def _main(self, ids: np.ndarray, slots: Slots, epoch: int, step: int, rng: np.random.Generator) -> Draw:
        current = ids < self._task.new_clips
        if self._joined and len(slots.ids):
            replayed = slots.ids[self._from_memory(slots, MAIN, epoch, step, rng)]
            ids, current = np.append(ids, replayed), np.append(current, np.zeros(len(replayed), bool))
        return self._draw(ids, current, rng, View())

    def _from_memory(self, slots: Slots, name: str, epoch: int, step: int, rng: np.random.Generator) -> np.ndarray:
        """A reservoir is sampled afresh at each step; a memory that stays as it is, is cycled through."""
        held = len(slots.ids)
        size = min(self._task.replay_batch_size, held)
        if self._capacity:
            return rng.choice(held, size, replace=False)
        cycle, place = divmod(epoch * self.per_epoch + step, held // size)
        return self._task.rng("cycle", name, cycle).permutation(held)[place * size : (place + 1) * size]

    def _draw(
        self,
        ids: np.ndarray,
        current: np.ndarray,
        rng: np.random.Generator,
        view: View,
        slots: np.ndarray | None = None,
    ) -> Draw:
        clips = self._task.clips[ids]
        if view.frames:
            clips = clips.reduced([spread_frames(available, view.frames) for available in clips.frame_counts])
        return Draw(ids, self._task.embedder.feed.request(clips, rng), current, slots)
