"""Turning SIGINT and SIGTERM into a request to stop at the next point where a checkpoint can be taken."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

IN_SWEEP = "VIDCL_IN_SWEEP"


def end_with_sweep() -> None:
    """A sweep holds its runs' standard input open. If it is killed they end too, and free their folders."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    if os.environ.pop(IN_SWEEP, None):
        threading.Thread(target=watch, daemon=True).start()


@contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Yield a function that gives the signal received, or 0. A second Ctrl-C stops at once."""
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
