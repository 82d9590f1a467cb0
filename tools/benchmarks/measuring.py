"""Timing work, with its peak memory, and printing each figure as it comes."""

import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import psutil


@dataclass
class Timing:
    seconds: float = 0.0
    peak_bytes: int = 0


@contextmanager
def timed(process: Callable[[], psutil.Process | None] = psutil.Process) -> Iterator[Timing]:
    """The peak is of the resident memory of a process, by default this one, and its children."""
    timing, done = Timing(), threading.Event()

    def watch() -> None:
        while True:
            with suppress(psutil.Error):
                if root := process():
                    family = [root, *root.children(recursive=True)]
                    timing.peak_bytes = max(timing.peak_bytes, sum(member.memory_info().rss for member in family))
            if done.wait(0.1):
                return

    watcher = threading.Thread(target=watch)
    watcher.start()
    started = time.perf_counter()
    try:
        yield timing
    finally:
        timing.seconds = time.perf_counter() - started
        done.set()
        watcher.join()


def command(*words: object) -> list[str]:
    return [sys.executable, "-m", "vidcl", *map(str, words)]


def timed_command(*words: object) -> Timing:
    """`vidcl WORDS` as a whole process."""
    started: list[psutil.Popen] = []
    with timed(lambda: started[0] if started else None) as timing:
        started.append(psutil.Popen(command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        _, errors = started[0].communicate()
    if started[0].returncode:
        raise RuntimeError(errors)
    return timing


@dataclass
class Table:
    rows: list[dict[str, object]] = field(default_factory=list)

    def add(self, work: str, size: str, timing: Timing, note: str = "") -> None:
        self.rows.append(
            {"work": work, "size": size, "seconds": timing.seconds, "peak": timing.peak_bytes, "note": note}
        )
        print(f"| {work} | {size} | {timing.seconds:.3g} | {timing.peak_bytes / 1e6:.0f} | {note} |", flush=True)
