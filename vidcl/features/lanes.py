"""Encoding several passes side by side on a CPU.

Threads that share one operation wait for each other at its end, thousands of times a clip, and for long whenever a
decoder takes one of their cores. Threads that each have a clip of their own never wait.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

MOST_LANES = 4  # each holds a pass's activations, and runs Python under the one GIL


class Lanes:
    def __init__(self, device: torch.device) -> None:
        self._threads = torch.get_num_threads()
        # Only under OpenMP is the number of threads a setting of each thread.
        possible = device.type == "cpu" and torch.backends.openmp.is_available()
        self._threads_a_lane = -(-self._threads // MOST_LANES) if possible else self._threads
        self.count = self._threads // self._threads_a_lane
        self._pool = ThreadPoolExecutor(self.count, initializer=self._take_share)
        self._starting = threading.Lock()

    def _take_share(self) -> None:
        with self._starting:
            usual = torch.get_num_threads()  # a thread's first call also fixes its setting
            torch.set_num_threads(self._threads_a_lane)
            # That became the default of the program's future threads too, so one of those puts it back.
            restoring = threading.Thread(target=torch.set_num_threads, args=(usual,))
            restoring.start()
            restoring.join()

    def run(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Jobs too few to fill every lane run in the calling thread, with all its cores."""
        side_by_side = len(jobs) - len(jobs) % self.count if self.count > 1 else 0
        list(self._pool.map(lambda job: job(), jobs[:side_by_side]))
        for job in jobs[side_by_side:]:
            job()
