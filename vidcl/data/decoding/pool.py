"""Decoding many files in separate processes, so that one that crashes or stalls costs only itself.

The workers are plain subprocesses: multiprocessing would import the user's script again in each,
and a forked PyAV can hang.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from vidcl.data.decoding.jobs import Job, Outcome, Settings
from vidcl.errors import InputError

STALL_SECONDS = 60.0
_STALLED = 1
_IMPORT_ROOT = str(Path(__file__).parents[3])


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def run(self, job: Job, settings: Settings) -> list[Outcome]:
        cause = "it crashed the decoder"
        for _ in range(2):  # a worker killed from outside says nothing about the file
            if self._closed:
                break
            process = self._process = self._process or self._start()
            assert process.stdin and process.stdout
            try:
                pickle.dump((job, settings), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                self._process = None
                with suppress(OSError):
                    process.communicate()
                if process.wait() == _STALLED:
                    cause = f"it stalled the decoder for {self._stall_seconds:g} s"
                    break
        return [Outcome(cause=cause)] * len(job.spans)

    def _start(self) -> subprocess.Popen[bytes]:
        command = [sys.executable, "-P", "-m", "vidcl.data.decoding.worker", str(self._stall_seconds)]
        search = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), _IMPORT_ROOT]))
        environment = os.environ | {"PYTHONPATH": search, "OPENBLAS_NUM_THREADS": "1"}
        for _ in range(2):
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
            assert process.stdout
            with suppress(EOFError):
                pickle.load(process.stdout)
                return process
            process.communicate()
        raise InputError("A decoding process could not start; its own message is above.")

    def kill(self) -> None:
        self._closed = True
        if process := self._process:
            process.kill()

    def reap(self) -> None:
        self.kill()
        if self._process:
            with suppress(OSError):
                self._process.communicate()


def run_jobs(
    jobs: Iterable[Job], settings: Settings, workers: int | None = None, stall_seconds: float = STALL_SECONDS
) -> Generator[list[Outcome], None, None]:
    """The outcomes of each job, in order, with a bounded number held in memory."""
    team = [_Worker(stall_seconds) for _ in range(workers or min(usable_cores(), 32))]
    idle: SimpleQueue[_Worker] = SimpleQueue()
    for worker in team:
        idle.put(worker)

    def run(job: Job) -> list[Outcome]:
        worker = idle.get()
        try:
            return worker.run(job, settings)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(len(team))
    pending: deque[Future[list[Outcome]]] = deque()
    try:
        for job in jobs:
            pending.append(threads.submit(run, job))
            if len(pending) >= 8 * len(team):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for worker in team:
            worker.kill()
        threads.shutdown(cancel_futures=True)
        for worker in team:
            worker.reap()
