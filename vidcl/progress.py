"""Messages for the user, and progress with the time left: a bar on a terminal, an occasional line in a log."""

import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from itertools import islice

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 20
# Control codes, line separators, the marks that reverse text, and the bytes of a file name that is not UTF-8.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

# Markup is off because messages quote users' file and class names.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

Listener = Callable[[str, int, int], None]  # takes a title, how much is done, and of how much
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def printable(text: str, keep: str = "") -> str:
    """Spell out control characters, except those in `keep`, so that no name can steer a terminal or forge a line."""
    return _CONTROLS.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def with_causes(problem: str, causes: Mapping[str, str], limit: int = 20) -> str:
    """A message that goes on to name the first few clips at fault, each with its cause."""
    lines = [printable(f"{name}: {cause}") for name, cause in islice(causes.items(), limit)]
    more = [f"and {len(causes) - limit} more"] if len(causes) > limit else []
    return "\n  ".join([problem, *lines, *more])


def say(message: str) -> None:
    console.print(printable(message, keep="\n"))


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """In this block, this thread's progress goes to `listener` and is not shown. It may raise, to stop the work."""
    earlier = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(earlier)


@contextmanager
def tracking(title: str, total: int, done: int = 0, visible: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the count."""
    columns = TextColumn(printable(title), markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    started = logged = time.monotonic()
    count = done
    listener = _listener.get() if visible else None
    visible = visible and not listener
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(title, total=total, completed=done)

        def advance(amount: int) -> None:
            nonlocal count, logged
            count += amount
            bar.advance(task, amount)
            if listener:
                listener(title, count, total)
            now = time.monotonic()
            if visible and not console.is_terminal and now - logged > LOG_EVERY_SECONDS and count > done:
                logged = now
                left = (now - started) * max(total - count, 0) / (count - done)
                say(f"{title}: {count}/{total}, {timedelta(seconds=round(left))} left")

        yield advance
