"""Locks for file systems that have no `flock`, such as Lustre.

A lease is a file that its holder touches every few seconds. A job that was killed, on whichever host, touches it no
more, and the next writer takes it over. A suspended job can lose it too, so `check_held` stops that job when it wakes.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from vidcl.errors import InputError
from vidcl.progress import say

LEASE_SECONDS = 30.0

# Each folder that this process has leased, with the lease's file and the token that marks it as ours.
_held: dict[Path, tuple[Path, str]] = {}


@contextmanager
def leased(path: Path) -> Iterator[None]:
    """Hold the lease in the file `path`. Raises `filelock.Timeout` if its holder is alive."""
    folder = path.parent.resolve()
    check_held(folder)
    with suppress(FileNotFoundError):
        if path.stat().st_size == 0:  # a host that crashed can leave it empty, and that would never expire
            path.unlink()
    lease = filelock.SoftFileLease(
        path, lease_duration=LEASE_SECONDS, heartbeat_interval=LEASE_SECONDS / 6, is_singleton=True
    )
    try:
        lease.acquire(timeout=0)
    except filelock.Timeout:
        patience = LEASE_SECONDS * 1.2
        say(f"{path.parent} is locked. Waiting up to {patience:.0f} s to see whether its writer is alive.")
        lease.acquire(timeout=patience, poll_interval=LEASE_SECONDS / 60)
    _held[folder] = folder / path.name, str(lease.token)
    try:
        yield
    finally:
        if lease.lock_counter == 1:
            del _held[folder]
        lease.release()


def check_held(path: Path) -> None:
    """Call before changing `path`. Raises if it is in a folder whose lease has passed to another process."""
    for folder, (file, token) in list(_held.items()):
        if (path.parent.resolve() / path.name).is_relative_to(folder) and not _has_token(file, token):
            raise InputError(f"Another vidcl process took over {folder} while this one was paused, so this one stops.")


def _has_token(file: Path, token: str) -> bool:
    try:
        return token.encode() in file.read_bytes()
    except FileNotFoundError:  # the other process has come and gone
        return False
