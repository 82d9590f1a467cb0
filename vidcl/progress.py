"""Progress with the time left: a bar on a terminal, an occasional line in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_EVERY_SECONDS = 20

# Markup is off because messages quote users' file and class names.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


@contextmanager
def tracking(title: str, total: int, done: int = 0, visible: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the count."""
    columns = TextColumn(title, markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    started = logged = time.monotonic()
    count = done
    with Progress(*columns, console=console, transient=True, disable=not (visible and console.is_terminal)) as bar:
        task = bar.add_task(title, total=total, completed=done)

        def advance(amount: int) -> None:
            nonlocal count, logged
            count += amount
            bar.advance(task, amount)
            now = time.monotonic()
            if visible and not console.is_terminal and now - logged > LOG_EVERY_SECONDS and count > done:
                logged = now
                left = (now - started) * max(total - count, 0) / (count - done)
                say(f"{title}: {count}/{total}, {timedelta(seconds=round(left))} left")

        yield advance
