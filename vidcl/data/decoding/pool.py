"""Decoding many files in separate processes, so that one that crashes or stalls costs only itself.

The workers are plain subprocesses: multiprocessing would import the user's script again in each,
and a forked PyAV can hang.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import LifoQueue
from typing import Self

from vidcl.data.decoding.jobs import Job, Outcome, Settings
from vidcl.data.decoding.kinds import is_image
from vidcl.errors import InputError

STALL_SECONDS = 60.0
JOBS_AHEAD, BYTES_AHEAD = 8, 256 * 2**20  # jobs for each worker, and raw frames in all
_STALLED = 1
_IMPORT_ROOT = str(Path(__file__).parents[3])


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    def __init__(self, stall_seconds: float) -> None:
        self._stall_seconds = stall_seconds
        self._process: subprocess.Popen[bytes] | None = None
        self._starting = threading.Lock()
        self._closed = False

    def start(self) -> subprocess.Popen[bytes] | None:
        """The running process. None once the worker has been killed."""
        with self._starting:
            if not (self._process or self._closed):
                self._process = self._start()
            return None if self._closed else self._process

    def run(self, job: Job, settings: Settings) -> list[Outcome]:
        cause = "it crashed the decoder"
        for _ in range(2):  # a worker killed from outside says nothing about the file
            if not (process := self.start()):
                cause = "decoding was stopped"
                break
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


class Team:
    """Decoding processes that are kept from job to job. Any thread may submit.

    A process starts when it is first needed, and one that crashed or stalled is replaced for the next job.

    Args:
        workers: how many processes, by default one for each core.
        stall_seconds: how long a decoder may go without progress before its file is given up.
    """

    def __init__(self, workers: int | None = None, stall_seconds: float = STALL_SECONDS) -> None:
        self._workers = [_Worker(stall_seconds) for _ in range(workers or min(usable_cores(), 32))]
        self._threads = ThreadPoolExecutor(len(self._workers), "vidcl-decoding")
        self._idle: LifoQueue[_Worker] = LifoQueue()  # the latest to finish has a process already
        for worker in self._workers:
            self._idle.put(worker)

    def __len__(self) -> int:
        return len(self._workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start every process now, so that the first jobs do not wait for one."""
        list(self._threads.map(_Worker.start, self._workers))

    def submit(self, job: Job, settings: Settings) -> Future[list[Outcome]]:
        """An outcome for each of the job's spans. A file that cannot be read gives causes, not an exception."""
        return self._threads.submit(self._run, job, settings)

    def close(self) -> None:
        """End the processes at once. Waiting jobs are cancelled, and running ones get a cause."""
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.reap()

    def _run(self, job: Job, settings: Settings) -> list[Outcome]:
        worker = self._idle.get()
        try:
            return worker.run(job, settings)
        finally:
            self._idle.put(worker)


def run_jobs(
    jobs: Iterable[Job], settings: Settings, workers: int | None = None, stall_seconds: float = STALL_SECONDS
) -> Generator[list[Outcome], None, None]:
    """The outcomes of each job, in order, with a bounded amount held in memory."""
    with Team(workers, stall_seconds) as team:
        pending: deque[Future[list[Outcome]]] = deque()
        sizes: deque[int] = deque()
        for job in jobs:
            pending.append(team.submit(job, settings))
            sizes.append(_raw_bytes(job, settings) if settings.lossless else 0)
            while len(pending) >= JOBS_AHEAD * len(team) or (len(pending) > len(team) and sum(sizes) > BYTES_AHEAD):
                sizes.popleft()
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _raw_bytes(job: Job, settings: Settings) -> int:
    """The size of a job's frames if they are 16:9, and as many and as large as the settings allow."""
    if not (settings.frames and settings.short_side):
        return BYTES_AHEAD
    frames = 1 if is_image(job.path) else settings.frames
    return len(job.spans) * frames * 3 * settings.short_side**2 * 16 // 9
