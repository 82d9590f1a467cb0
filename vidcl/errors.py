"""Errors that users can act on. The commands print them without a traceback."""

import difflib
import signal
from collections.abc import Iterable, Mapping
from importlib import import_module
from types import ModuleType
from typing import TypeVar

T = TypeVar("T")
MOST_CHOICES = 60


class InputError(Exception):
    """Something the user gave cannot be used. The message names the cause."""


class DamagedError(InputError):
    """A stored file no longer holds what was written to it."""

    def __init__(self, path: object, detail: object) -> None:
        super().__init__(f"{path} is damaged ({detail}). Restore it from a copy, or make it again.")


class Stopped(Exception):
    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}. Run the same command to go on.")
        self.exit_code = 128 + number


def suggestion(name: str, known: Iterable[str]) -> str:
    choices = sorted(known)
    nearest = difflib.get_close_matches(name, choices, n=1)
    if nearest:
        return f"Did you mean '{nearest[0]}'?"
    more = f" and {len(choices) - MOST_CHOICES} more" if len(choices) > MOST_CHOICES else ""
    return f"Choose from: {', '.join(choices[:MOST_CHOICES]) or 'nothing'}{more}."


def look_up(registry: Mapping[str, T], name: str, kind: str) -> T:
    if name not in registry:
        raise InputError(f"Unknown {kind} '{name}'. {suggestion(name, registry)}")
    return registry[name]


def check_version(path: object, found: object, supported: int) -> None:
    if not isinstance(found, int) or found < 1:
        raise DamagedError(path, "it has no format version")
    if found > supported:
        raise InputError(f"{path} has format version {found}, and this vidcl reads up to {supported}. Upgrade vidcl.")


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). In the vidcl checkout: pip install \".[{extra}]\""
        ) from error
