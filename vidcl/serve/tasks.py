"""Threads for slow work, whose progress can be read and which can be stopped."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from vidcl.progress import reporting_to

T = TypeVar("T")


class Interrupted(Exception):
    """Raised inside a task, at its next report of progress."""


class Task(Generic[T]):
    future: Future[T]

    def __init__(self) -> None:
        self.progress: dict[str, str | int] | None = None
        self.is_wanted = True


class Runner:
    def __init__(self, name: str, threads: int = 1) -> None:
        self._threads = ThreadPoolExecutor(threads, f"vidcl-{name}")
        self._is_open = True
        self.progress: dict[str, str | int] | None = None  # of the task that is running

    def start(self, work: Callable[[], T]) -> Task[T]:
        task = Task[T]()

        def check() -> None:
            if not (self._is_open and task.is_wanted):
                raise Interrupted

        def listen(title: str, done: int, total: int) -> None:
            self.progress = task.progress = {"title": title, "done": done, "total": total}
            check()

        def run() -> T:
            check()
            try:
                with reporting_to(listen):
                    return work()
            finally:
                self.progress = None

        task.future = self._threads.submit(run)
        return task

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.start(work).future)

    def close(self) -> None:
        """Interrupt the work, and wait until it has ended."""
        self._is_open = False
        self._threads.shutdown(cancel_futures=True)
