"""Turning SIGINT and SIGTERM into a request to stop at the next point where a checkpoint can be taken."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from vidcl.errors import Stopped

SWEEP_PID = "VIDCL_SWEEP_PID"


def end_with_sweep() -> None:
    """If a sweep started this run and is killed, end the run too, which frees its folder."""
    sweep_pid = os.environ.pop(SWEEP_PID, None)
    if not sweep_pid:
        return
    import psutil

    def watch() -> None:
        # This polls, since on Windows a thread that waits on standard input hangs the import of NumPy.
        with suppress(psutil.NoSuchProcess):
            sweep = psutil.Process(int(sweep_pid))
            while sweep.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def deferred_signals(can_wait: Callable[[], bool] = lambda: True) -> Iterator[Callable[[], int]]:
    """Yield a function that gives the signal received, or 0.

    A second Ctrl-C stops at once, and so does any signal that comes while `can_wait` gives False.
    """
    received = 0

    def note(number: int, _: object) -> None:
        nonlocal received
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received = number
        if not can_wait():
            raise Stopped(number)

    numbers = [signal.SIGINT, signal.SIGTERM] if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield lambda: received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
